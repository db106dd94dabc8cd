"""Dives as fusion sees them: vision's results, the IMU and the truth."""

import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.common import command
from benchmarks.comparison import Training
from benchmarks.store import STORE, dive
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.evaluation.replay import fuse, see_all
from ros2_posenet.evaluation.scoring import read_truth
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.model.valve_model import Model
from ros2_posenet.util.arrays import Array, runs
from ros2_posenet_training.learned_noise.episodes import Episode


def fused_model() -> Path:
    """Return the box model, with fusion trained on its held-out frames and on a dive with silt."""
    if not (path := STORE / 'models' / 'box-fused').exists():
        draft = path.with_suffix('.draft')
        shutil.copytree(Training('box', (dive('box'),), 4).model(), draft, dirs_exist_ok=True)
        command(
            'train_fusion',
            *(dive(n) / 'set.h5' for n in ('box', 'silt-practice')),
            '--model',
            draft,
        )
        draft.rename(path)
    return path


@cache
def _seen(model: Model, name: str) -> list[Fix | Rejected]:
    return see_all(LabelledSet(dive(name) / 'set.h5'), Estimator(model, device='cpu'))


class ReplaySequence:
    def __init__(self, model: Model, name: str) -> None:
        self._model = model
        self.data = LabelledSet(dive(name) / 'set.h5')
        (segment,) = self.data.segments
        truth = read_truth(dive(name) / 'truth.tum', self.data)
        assert segment.rig.camera_from_imu is not None
        imu = self.data.imu(segment)
        mount = segment.rig.camera_from_imu
        self.episode = Episode(self.data.capture_ns, _seen(model, name), truth, imu, mount)

    def with_pictures(self) -> Answers:
        """Return what the node would publish, which also tracks and follows corners."""
        return Answers.of(fuse(self.data, Estimator(self._model, device='cpu')))

    def spells(self, frames: int) -> tuple[Array, Array]:
        """Return where each spell of at least so many frames without a fix starts and ends."""
        blind = runs(~Answers.of(self.episode.seen).poses.valid)
        starts, stops = np.array(
            [(a, b) for a, b in blind if b - a >= frames and b + 9 < len(self.data)]
        ).T
        return starts, stops


def blinded(episode: Episode, starts: Array, frames: int) -> Episode:
    hidden = set((starts[:, None] + np.arange(frames)).ravel().tolist())
    seen = [Rejected('blackout') if n in hidden else fix for n, fix in enumerate(episode.seen)]
    return replace(episode, seen=seen)


def recoveries(poses: Pose, truth: Pose, firsts: Array) -> list[int]:
    """Return how many frames it takes, from each of `firsts`, to be within 3 mm and 0.5 degrees."""
    metres, degrees = poses.distance(truth)
    near = np.r_[(metres < 0.003) & (degrees < 0.5), True]
    return [1 + int(near[first:].argmax()) for first in firsts]


def rms(truth: Pose, *methods: Pose) -> Array:
    """Return each method's RMS millimetres and degrees, over the frames where all have a pose."""
    errors = np.array([poses.distance(truth) for poses in methods])
    return np.sqrt((errors[..., np.isfinite(errors).all((0, 1))] ** 2).mean(2)) * (1e3, 1)
