"""The two real sequences: the first 70% trains, and the rest is scored."""

from pathlib import Path

import numpy as np

from benchmarks import real_data
from benchmarks.common import Targets, label
from benchmarks.comparison import OURS, SIFT, Comparison, Score, Training, score
from benchmarks.peers import epipolar_error, match, sift
from benchmarks.store import STORE
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.limits import Limits
from ros2_posenet.mapping.build import build_map
from ros2_posenet.mapping.frames import Frames
from ros2_posenet.sensors.images import to_grey
from ros2_posenet.util.arrays import evenly_spaced, norm

# The kitchen's labels are centimetres off, which the usual limits refuse.
_LIMITS = {'board': Limits(), 'kitchen': Limits(max_error_m=0.3, max_error_deg=5)}


def folders(name: str, sequence: real_data.Sequence) -> tuple[Path, Path]:
    train, test = (STORE / 'dives' / f'{name}-{part}' for part in ('train', 'test'))
    for part, folder in zip(sequence.split(), (train, test), strict=True):
        if not (folder / 'set.h5').exists():
            part.write(folder)
            label(folder, '--no-calibrate')  # The given poses are the truth that is scored against.
    return train, test


def _label_floor(train: Path, test: Path) -> tuple[float, float]:
    """Return the mm and degrees from the labels to the poses that best fit all the images."""
    views = Frames.of([LabelledSet(folder / 'set.h5') for folder in (train, test)]).views()
    survey = build_map(views)
    labels = views.camera_from_valve[survey.keyframes].inverse()
    metres, degrees = np.median(labels.distance(survey.bundle.valve_from_camera), 1)
    return 1e3 * metres, degrees


def _jitter_deg(poses: Pose) -> float:
    """Return the median size of a sequence's white noise in rotation, from third differences."""
    return float(
        np.degrees(np.nanmedian(norm(np.diff(poses[1:].minus(poses[:-1])[:, 3:], 2, 0)))) / 20**0.5
    )


def _epipolar_px(contest: Comparison, ours: Pose) -> tuple[float, float]:
    """Return how far SIFT matches between scored frames miss, under the labels and under our poses.

    Those frames and matches played no part in the map, so they judge both alike.
    """
    found = np.flatnonzero(ours.valid)
    camera = contest.data.segments[0].camera
    found = found[evenly_spaced(len(found), 60)]
    frames = map(contest.data.frame, contest.index[found].tolist())
    features = [sift(to_grey(frame.decode()), camera) for frame in frames]
    medians = []
    for a in range(len(found)):
        for b in range(a + 4, min(a + 16, len(found)), 2):
            i, j = match(features[a][1], features[b][1])
            motions = [p[found[b]] @ p[found[a]].inverse() for p in (contest.truth, ours)]
            if len(i) >= 50 and norm(motions[0].xyz) > 0.1:
                rays = features[a][0][i], features[b][0][j]
                medians.append([np.median(epipolar_error(*rays, motion)) for motion in motions])
    labels_px, ours_px = camera.focal * np.median(medians, 0)
    return labels_px, ours_px


def run(targets: Targets, real: Path, minutes: float) -> dict[str, Score]:
    rows = {}
    for name, limits in (('board', (0.2, 0.06)), ('kitchen', (30, 1.5))):
        train, test = folders(name, getattr(real_data, name)(real))
        contest = Comparison(Training(name, (train,), minutes, limits=_LIMITS[name]), test)
        answers = {OURS: contest.answers().poses, SIFT: contest.peer(SIFT)}
        for method, poses in answers.items():
            pair = (
                (poses, contest.truth)
                if name == 'board'
                else (poses.inverse(), contest.truth.inverse())
            )
            rows[f'{name}: {method}'] = score(*pair)  # The kitchen by the camera's position.
        ours = rows[f'{name}: {OURS}']
        targets.at_most(f'{name}: median mm', ours['position_mm']['median'], limits[0])
        targets.at_most(f'{name}: median deg', ours['rotation_deg']['median'], limits[1])
        targets.at_least(f'{name}: with a pose, %', 100 * ours['found'] / ours['frames'], 90)
        if name == 'board':
            targets.note('board: jitter of its labels, deg', _jitter_deg(contest.truth))
            targets.note('board: jitter of our poses, deg', _jitter_deg(answers[OURS]))
            continue
        for unit, floor in zip(('mm', 'deg'), _label_floor(train, test), strict=True):
            targets.note(f'{name}: its labels from a fit to all its images, {unit}', floor)
        for whose, miss in zip(
            ('its labels', 'our poses'), _epipolar_px(contest, answers[OURS]), strict=True
        ):
            targets.note(f'{name}: matches miss under {whose}, px', miss)
    return rows
