"""The two real sequences: the first 70% trains, and the rest is scored."""

from pathlib import Path

import numpy as np

from benchmarks import real_data, sift
from benchmarks.cache import cached, source
from benchmarks.common import Targets, label
from benchmarks.comparison import OURS, SIFT, Comparison, Score, Training, hold_medians, score
from benchmarks.store import STORE, makers
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.limits import Limits
from ros2_posenet.mapping.build import build_map
from ros2_posenet.mapping.frames import Frames
from ros2_posenet.model.valve_map import Region
from ros2_posenet.sensors.images import to_grey
from ros2_posenet.util.arrays import evenly_spaced, norm

_BOARD_MINUTES = 3
_KITCHEN_STEPS = 1200
# A hand carries the board over the desk. Left to itself, SIFT follows the desk's richer texture.
_BOARD_OUTLINE = Region(np.array([0.16, 0.1, 0]), 0.2)
# The kitchen's labels are centimetres off, which the usual limits refuse.
_KITCHEN_LIMITS = Limits(max_error_m=0.3, max_error_deg=5)
# The pairs of scored frames whose epipolar error judges the poses.
_PAIRED_FRAMES = 60
_PAIR_GAPS = range(4, 16, 2)
_MIN_PAIR_MATCHES = 50
_MIN_BASELINE_M = 0.1


def folders(name: str, sequence: real_data.Sequence) -> tuple[Path, Path]:
    """Return the labelled parts to train on and to score on."""
    train, test = sequence.split()
    return _labelled(f'{name}-train', train), _labelled(f'{name}-test', test)


def _labelled(name: str, sequence: real_data.Sequence) -> Path:
    options = ['--no-calibrate']  # The given poses are the truth that is scored against.

    def make(folder: Path) -> None:
        sequence.write(folder)
        label(folder, *options)

    inputs = repr(sequence.camera), sequence.camera_from_world.row().tolist(), options
    files = [*makers(), *source('benchmarks/real_data.py'), *sequence.images]
    return cached(STORE / 'dives' / name, inputs, files, make)


def _label_floor(train: Path, test: Path) -> tuple[float, float]:
    """Return the mm and degrees from the labels to the poses that best fit all the images."""
    views = Frames.of([LabelledSet(folder / 'set.h5') for folder in (train, test)]).views()
    reconstruction = build_map(views)
    labels = views.camera_from_valve[reconstruction.keyframes].inverse()
    metres, degrees = np.median(labels.distance(reconstruction.bundle.valve_from_camera), 1)
    return 1e3 * metres, degrees


def _jitter_deg(poses: Pose) -> float:
    """Return the median size of a sequence's white noise in rotation, from third differences."""
    rotation_steps = poses[1:].minus(poses[:-1])[:, 3:]
    third_differences = np.diff(rotation_steps, 2, 0)
    noise_gain = norm(np.array([1.0, 3, 3, 1]))
    return float(np.degrees(np.nanmedian(norm(third_differences))) / noise_gain)


def _epipolar_px(comparison: Comparison, methods: dict[str, Pose]) -> dict[str, float]:
    """Return the median epipolar error of SIFT matches between scored frames, under each's poses.

    Those frames and matches played no part in either map.
    """
    found = np.flatnonzero(np.all([poses.valid for poses in methods.values()], 0))
    found = found[evenly_spaced(len(found), _PAIRED_FRAMES)]
    camera = comparison.data.segments[0].camera
    frames = map(comparison.data.frame, comparison.index[found].tolist())
    features = [sift.detect(to_grey(frame.decode()), camera) for frame in frames]
    pairs = [(a, a + gap) for gap in _PAIR_GAPS for a in range(len(found) - gap)]

    def motion(poses: Pose, a: int, b: int) -> Pose:
        return poses[found[b]] @ poses[found[a]].inverse()

    errors: dict[str, list[float]] = {name: [] for name in methods}
    for a, b in pairs:
        i, j = sift.match(features[a], features[b])
        baseline_m = norm(motion(comparison.truth, a, b).xyz)
        if len(i) < _MIN_PAIR_MATCHES or baseline_m <= _MIN_BASELINE_M:
            continue
        for name, poses in methods.items():
            each = sift.epipolar_error(
                features[a].rays[i], features[b].rays[j], motion(poses, a, b)
            )
            errors[name].append(float(np.median(each)))
    return {name: camera.focal * float(np.median(each)) for name, each in errors.items()}


def _hold(targets: Targets, name: str, ours: Score, mm: float, deg: float) -> None:
    hold_medians(targets, name, ours, mm, deg)
    targets.at_least(f'{name}: with a pose, %', 100 * ours['found'] / ours['frames'], 90)


def board(targets: Targets, real: Path) -> dict[str, Score]:
    train, test = folders('board', real_data.board(real))
    training = Training('board', (train,), _BOARD_MINUTES, outline=_BOARD_OUTLINE)
    comparison = Comparison(training, test)
    methods = {OURS: comparison.answers().poses, SIFT: comparison.peer(SIFT)}
    scores = {method: score(poses, comparison.truth) for method, poses in methods.items()}
    _hold(targets, 'board', scores[OURS], mm=0.2, deg=0.06)
    for name, poses in (methods | {'its labels': comparison.truth}).items():
        targets.note(f'board: jitter of {name}, deg', _jitter_deg(poses))
    return {f'board: {method}': each for method, each in scores.items()}


def kitchen(targets: Targets, real: Path) -> dict[str, Score]:
    """Score the camera's position, as is usual for 7-Scenes."""
    train, test = folders('kitchen', real_data.kitchen(real))
    options = ('--steps', str(_KITCHEN_STEPS))  # They take the place of the minutes.
    training = Training('kitchen', (train,), 1, options, _KITCHEN_LIMITS)
    comparison = Comparison(training, test)
    methods = {OURS: comparison.answers().poses, SIFT: comparison.peer(SIFT)}
    truth = comparison.truth.inverse()
    scores = {method: score(poses.inverse(), truth) for method, poses in methods.items()}
    _hold(targets, 'kitchen', scores[OURS], mm=30, deg=1.5)
    floor_mm, floor_deg = _label_floor(train, test)
    targets.note('kitchen: its labels from a fit to all its images, mm', floor_mm)
    targets.note('kitchen: its labels from a fit to all its images, deg', floor_deg)
    for name, px in _epipolar_px(comparison, methods | {'its labels': comparison.truth}).items():
        targets.note(f'kitchen: epipolar error under {name}, px', px)
    return {f'kitchen: {method}': each for method, each in scores.items()}
