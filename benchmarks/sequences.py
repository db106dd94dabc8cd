"""Dives as fusion sees them: vision's results, the IMU and the truth."""

from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.store import dive
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.evaluation.replay import fuse, see_all
from ros2_posenet.evaluation.scoring import read_truth
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.limits import Limits
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.model.valve_model import Model
from ros2_posenet.util.arrays import Array, runs
from ros2_posenet_training.learned_noise.episodes import Episode

_RECOVERED_M = 0.003
_RECOVERED_DEG = 0.5
_RECOVERY_FRAMES = 9  # A blind spell counts only if the dive goes on for longer than this.


@cache
def _vision(model: Model, name: str) -> list[Fix | Rejected]:
    return see_all(LabelledSet(dive(name) / 'set.h5'), Estimator(model, device='cpu'))


class ReplaySequence:
    def __init__(self, model: Model, name: str) -> None:
        self._model = model
        folder = dive(name)
        self.data = LabelledSet(folder / 'set.h5')
        (segment,) = self.data.segments
        truth = read_truth(folder / 'truth.tum', self.data)
        imu = self.data.imu(segment)
        mount = segment.rig.camera_from_imu
        assert mount is not None
        self.episode = Episode(self.data.capture_ns, _vision(model, name), truth, imu, mount)

    def with_images(self, limits: Limits | None = None) -> Answers:
        """Return what the node would publish, which also tracks and follows corners."""
        return Answers.of(fuse(self.data, Estimator(self._model, device='cpu', limits=limits)))

    def blind_spells(self, min_frames: int) -> tuple[Array, Array]:
        """Return where each long spell without a fix starts, and where it stops."""
        spells = [
            (start, stop)
            for start, stop in runs(~Answers.of(self.episode.seen).poses.valid)
            if stop - start >= min_frames and stop + _RECOVERY_FRAMES < len(self.data)
        ]
        starts, stops = np.array(spells).T
        return starts, stops


def blinded(episode: Episode, starts: Array, frames: int) -> Episode:
    hidden = set((starts[:, None] + np.arange(frames)).ravel().tolist())
    seen = [Rejected('blackout') if n in hidden else fix for n, fix in enumerate(episode.seen)]
    return replace(episode, seen=seen)


def recoveries(poses: Pose, truth: Pose, firsts: Array) -> list[int]:
    """Return how many frames it takes, from each of `firsts`, until the pose is good again."""
    metres, degrees = poses.distance(truth)
    recovered = np.r_[(metres < _RECOVERED_M) & (degrees < _RECOVERED_DEG), True]
    return [1 + int(recovered[first:].argmax()) for first in firsts]


def median_error(errors: Array) -> Array:
    """Return the median mm and degrees of (2, N) errors. A missing pose is infinitely far off."""
    return np.median(np.nan_to_num(errors, nan=np.inf), 1) * (1e3, 1)


def rms(truth: Pose, *methods: Pose) -> Array:
    """Return each method's RMS millimetres and degrees, over the frames where all have a pose."""
    errors = np.array([poses.distance(truth) for poses in methods])
    shared = np.isfinite(errors).all((0, 1))
    return np.sqrt((errors[..., shared] ** 2).mean(2)) * (1e3, 1)
