"""Runs every method on the same frames."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import store
from benchmarks.peers import Marker, SiftMap
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.evaluation.metrics import summarise
from ros2_posenet.evaluation.scoring import read_truth
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.limits import Limits
from ros2_posenet.mapping.frames import Frames
from ros2_posenet.model.valve_model import Model
from ros2_posenet.util.arrays import Array, evenly_spaced, norm
from ros2_posenet.util.threads import thread_map

OURS = 'landmarks'
POSENETS = ('googlenet', 'resnet')
SIFT = 'SIFT'
MARKER = 'marker'
Score = dict[str, Any]


@dataclass(frozen=True)
class Training:
    name: str
    folders: tuple[Path, ...]
    minutes: float
    options: tuple[str, ...] = ()
    limits: Limits = field(default_factory=Limits)

    def model(self, arch: str = OURS) -> Path:
        limits = (
            '--max-error-m',
            self.limits.max_error_m,
            '--max-error-deg',
            self.limits.max_error_deg,
        )
        return store.model(
            self.name, list(self.folders), arch, self.minutes, *self.options, *limits
        )


@cache
def _sift_map(training: Training) -> SiftMap:
    """Map the very frames that our model was made from."""
    card = Model.load(training.model()).card
    sets = [LabelledSet(f / 'set.h5') for f in training.folders]
    frames = Frames.of(sets)
    seen = [card.saw(data.stamp_ns, data.frame)[data.camera_from_valve.valid] for data in sets]
    return SiftMap.build(frames[np.concatenate(seen)].views())


class Comparison:
    """The frames of one dive that a training left out."""

    def __init__(self, training: Training, folder: Path, max_range_m: float = np.inf) -> None:
        self._training = training
        self._folder = folder
        self.data = data = LabelledSet(folder / 'set.h5')
        truth = read_truth(folder / 'truth.tum', data)
        seen = Model.load(training.model()).card.saw(data.stamp_ns, data.frame)
        self.index = np.flatnonzero(~seen & (norm(truth.xyz) <= max_range_m))
        self.truth = truth[self.index]
        self._key = f'{training.name}-{folder.name}-{max_range_m:g}'

    def answers(self, arch: str = OURS) -> Answers:
        """A PoseNet gives its raw answer, as in the thesis."""
        model = Model.load(self._training.model(arch))
        data = self.data
        model = model if arch == OURS else model.raw()
        estimator = Estimator(model, device='cpu', limits=self._training.limits)
        results = thread_map(
            lambda n: estimator.see(data.frame(n), data.segment_of(n).camera), self.index.tolist()
        )
        with threadpool_limits(1):
            return Answers.of(list(results))

    def _run(
        self, locate: Callable[[Array, Camera], Pose], data: LabelledSet, index: Array
    ) -> Pose:
        poses = thread_map(
            lambda n: locate(data.frame(n).decode(), data.segment_of(n).camera), index
        )
        with threadpool_limits(1):
            return Pose.stack(list(poses))

    def _marker(self) -> Pose:
        """Run the way of refining corners that does best on this very dive."""
        data = LabelledSet(store.dive(self._folder.name, True) / 'set.h5')
        some = evenly_spaced(len(self.index), 80)

        def cost(refinement: str) -> float:
            poses = self._run(Marker(refinement).locate, data, self.index[some])
            return float(np.log(np.nan_to_num(poses.distance(self.truth[some]), nan=90)).mean())

        return self._run(Marker(min(Marker.REFINEMENTS, key=cost)).locate, data, self.index)

    def peer(self, method: str) -> Pose:
        """Return another method's poses, which are kept from run to run."""
        path = store.STORE / 'poses' / f'{self._key}-{method}.npy'
        if not path.exists():
            if method == SIFT:
                poses = self._run(_sift_map(self._training).locate, self.data, self.index)
            else:
                poses = self._marker() if method == MARKER else self.answers(method).poses
            path.parent.mkdir(exist_ok=True)
            np.save(path, poses.row())
        return Pose.from_row(np.load(path))

    def score(self, method: str) -> Score:
        if method == OURS:
            answers = self.answers()
            return score(answers.poses, self.truth, answers.covariance)
        return score(self.peer(method), self.truth)


def score(poses: Pose, truth: Pose, covariance: Array | None = None) -> Score:
    """Add to the usual summary one over the frames with a pose, which flatters a method."""
    found = poses.valid
    return summarise(poses, truth, covariance) | {
        'when_found': summarise(poses[found], truth[found])
    }
