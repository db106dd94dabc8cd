"""Runs every method on the same frames."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import sift, store
from benchmarks.cache import cached, source
from benchmarks.common import Targets
from benchmarks.peers import Marker
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.evaluation.metrics import summarise
from ros2_posenet.evaluation.scoring import read_truth
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.limits import Limits
from ros2_posenet.mapping.frames import Frames
from ros2_posenet.model.valve_map import Region
from ros2_posenet.model.valve_model import DEMO_MODEL, Model
from ros2_posenet.sensors.images import to_grey
from ros2_posenet.util.arrays import Array, evenly_spaced, norm
from ros2_posenet.util.threads import thread_map

OURS = 'landmarks'
POSENETS = ('googlenet', 'resnet')
SIFT = 'SIFT'
MARKER = 'marker'
MAX_WRONG_SHARE = 0.001  # Of our poses.
Score = dict[str, Any]
_PEERS = ('benchmarks/comparison.py', 'benchmarks/peers.py', 'benchmarks/sift.py')
_MARKER_TRIAL_FRAMES = 80
_MISSING_POSE_ERROR = 90  # In metres and in degrees.


@dataclass(frozen=True)
class Training:
    """What every method learns from. The folders are the store's."""

    name: str
    folders: tuple[Path, ...]
    minutes: float
    options: tuple[str, ...] = ()
    limits: Limits = field(default_factory=Limits)
    shipped: bool = False
    """Take the shipped model as ours. It was trained on the dive 'box'."""
    outline: Region | None = None
    """Holds the target and nothing else. Only SIFT is told it, and maps nothing outside."""

    def model(self, arch: str = OURS) -> Path:
        if self.shipped and arch == OURS:
            return DEMO_MODEL
        return store.trained(
            f'{self.name}-{arch}',
            'train_posenet',
            [folder / 'set.h5' for folder in self.folders],
            *('--arch', arch),
            *('--minutes', float(self.minutes)),
            *('--max-error-m', self.limits.max_error_m),
            *('--max-error-deg', self.limits.max_error_deg),
            *self.options,
        )

    def saw(self, data: LabelledSet) -> Array:
        """Tell which frames our model was trained on."""
        card = Model.load(self.model()).card
        if not self.shipped:
            return card.saw(data.stamp_ns, data.frame, data.recording)
        # Its frames were rendered elsewhere, and may differ in a bit. A seed's stamps are its own.
        stamp_ns = data.stamp_ns
        inside = [
            (span.first_ns <= stamp_ns) & (stamp_ns <= span.last_ns) for span in card.trained_on
        ]
        return np.any(inside, 0)


@cache
def _sift_map(training: Training) -> sift.SiftMap:
    """Map the very frames that our model was made from."""
    sets = [LabelledSet(folder / 'set.h5') for folder in training.folders]
    trained_on = [training.saw(data)[data.camera_from_valve.valid] for data in sets]
    views = Frames.of(sets)[np.concatenate(trained_on)].views()
    if training.outline:
        return sift.SiftMap.build(views, training.outline, surroundings=False)
    return sift.SiftMap.build(views, Model.load(training.model()).read_map().region)


def _locate_all(locate: Callable[[Array, Camera], Pose], data: LabelledSet, index: Array) -> Pose:
    poses = thread_map(lambda n: locate(data.frame(n).decode(), data.segment_of(n).camera), index)
    with threadpool_limits(1):
        return Pose.stack(list(poses))


class Comparison:
    """The frames of one dive that a training left out."""

    def __init__(self, training: Training, folder: Path, max_range_m: float = np.inf) -> None:
        self._training = training
        self._folder = folder
        self.data = LabelledSet(folder / 'set.h5')
        truth = read_truth(folder / 'truth.tum', self.data)
        self.index = np.flatnonzero(~training.saw(self.data) & (norm(truth.xyz) <= max_range_m))
        self.truth = truth[self.index]

    def answers(self, arch: str = OURS) -> Answers:
        """A PoseNet gives its raw answer, as in the thesis."""
        model = Model.load(self._training.model(arch))
        if arch != OURS:
            model = model.raw()
        estimator = Estimator(model, device='cpu', limits=self._training.limits)
        data = self.data
        results = thread_map(
            lambda n: estimator.see(data.frame(n), data.segment_of(n).camera), self.index.tolist()
        )
        with threadpool_limits(1):
            return Answers.of(list(results))

    def peer(self, method: str) -> Pose:
        """Return another method's poses, which are kept from run to run."""
        training = self._training
        inputs = {
            'trained_on': training.folders,
            'outline': training.outline.row().tolist() if training.outline else None,
            'limits': training.limits,
            'scored_on': self._folder,
            'frames': self.index.tolist(),
        }
        # A card has the checksums of its model's files.
        card = training.model(method if method in POSENETS else OURS) / 'model.json'
        path = cached(
            store.STORE / 'poses' / f'{training.name}-{method}.npy',
            inputs,
            [*store.makers(), *source(*_PEERS), card],
            lambda draft: np.save(draft, self._run_peer(method).row()),
        )
        return Pose.from_row(np.load(path))

    def score(self, method: str) -> Score:
        if method == OURS:
            answers = self.answers()
            return score(answers.poses, self.truth, answers.covariance)
        return score(self.peer(method), self.truth)

    def _run_peer(self, method: str) -> Pose:
        if method == SIFT:
            return self._run_sift()
        if method == MARKER:
            return self._run_marker()
        return self.answers(method).poses

    def _run_sift(self) -> Pose:
        sift_map = _sift_map(self._training)

        def locate(bgr: Array, camera: Camera) -> Pose:
            return sift_map.locate(sift.detect(to_grey(bgr), camera), camera)

        return _locate_all(locate, self.data, self.index)

    def _run_marker(self) -> Pose:
        """Run the way of refining corners that does best on this very dive."""
        data = LabelledSet(store.with_marker(self._folder) / 'set.h5')
        trial = evenly_spaced(len(self.index), _MARKER_TRIAL_FRAMES)

        def cost(refinement: str) -> float:
            poses = _locate_all(Marker(refinement).locate, data, self.index[trial])
            errors = np.nan_to_num(poses.distance(self.truth[trial]), nan=_MISSING_POSE_ERROR)
            return float(np.log(errors).mean())

        best = min(Marker.REFINEMENTS, key=cost)
        return _locate_all(Marker(best).locate, data, self.index)


def score(poses: Pose, truth: Pose, covariance: Array | None = None) -> Score:
    """Add to the usual summary one over the frames with a pose, which flatters a method."""
    found = poses.valid
    return summarise(poses, truth, covariance) | {
        'when_found': summarise(poses[found], truth[found])
    }


def hold_medians(targets: Targets, name: str, ours: Score, mm: float, deg: float) -> None:
    targets.at_most(f'{name}: median mm', ours['position_mm']['median'], mm)
    targets.at_most(f'{name}: median deg', ours['rotation_deg']['median'], deg)
