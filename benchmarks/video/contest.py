"""COLMAP at the best of several settings, and ours on the frames that it was given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from benchmarks.common import Targets
from benchmarks.video import colmap
from benchmarks.video.footage import Footage
from benchmarks.video.ours import Labels
from benchmarks.video.real import BOARD_CORNERS
from benchmarks.video.scores import after_fit, path_after_fit, percent
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.reporting.page import as_text
from ros2_posenet.sim.overlay import BAND_SHARE
from ros2_posenet.util.arrays import Array, evenly_spaced, norm

_STEPS = (1, 2, 3, 4, 6, 8, 16, 32, 64)  # Between frames that are matched in sequence.
_LOOPS = 8  # For each frame.
_MOST_EXHAUSTIVE = 60  # Frames, where there is no truth to choose loops by.
_BOARD_OUTLINE = BOARD_CORNERS * (1, 1.3, 1.5)
_TARGET_RATIO = 0.5


@dataclass(frozen=True)
class Search:
    """The settings to try. Every combination runs."""

    frames: Sequence[int] = (100, 200)
    features: Sequence[colmap.Features] = ('usual', 'faint')
    mappers: Sequence[colmap.Mapper] = ('incremental', 'global')


def choose_pairs(truth: Pose) -> Array:
    """Return neighbours in time, and loops between the nearest true viewpoints.

    Those stand in for a vocabulary tree, which could do no better, and cost COLMAP no time.
    """
    count = len(truth)
    pairs = {(a, a + step) for step in _STEPS for a in range(count - step)}
    cameras = truth.inverse()
    views = np.c_[cameras.xyz / np.median(norm(cameras.xyz)), cameras.rotation[:, :, 2]]
    for a, view in enumerate(views):
        nearest = norm(views - view).argsort().tolist()
        loops = [b for b in nearest if b != a and abs(b - a) not in _STEPS][:_LOOPS]
        pairs |= {(min(a, b), max(a, b)) for b in loops}
    return np.array(sorted(pairs))


def _outlines(name: str, footage: Footage, frames: Array) -> list[Array | None]:
    """Return the masks to try, for what we find by ourselves: an overlay, or a board that moves."""
    camera = footage.camera
    if name == 'glossy' and camera:
        top, bottom = camera.height * np.array([BAND_SHARE, 1 - BAND_SHARE])
        between = [(0, top), (camera.width, top), (camera.width, bottom), (0, bottom)]
        return [np.array([between] * len(frames), np.int32)]
    if name == 'board' and camera and footage.truth is not None:
        corners = [camera.project(footage.truth[n].apply(_BOARD_OUTLINE)) for n in frames]
        return [None, np.array([each[[0, 1, 3, 2]] for each in corners], np.int32)]
    return [None]


def _problems(
    name: str, footage: Footage, calibrated: bool, counts: Sequence[int]
) -> Iterator[colmap.Problem]:
    if (truth := footage.truth) is None:
        frames = evenly_spaced(len(footage), _MOST_EXHAUSTIVE)
        pairs = np.array(list(combinations(range(len(frames)), 2)))
        yield colmap.Problem(footage, frames, calibrated, pairs)
        return
    known = np.flatnonzero(truth.valid)
    for count in sorted({min(count, len(known)) for count in counts}):
        frames = known[evenly_spaced(len(known), count)]
        for outlines in _outlines(name, footage, frames):
            yield colmap.Problem(footage, frames, calibrated, choose_pairs(truth[frames]), outlines)


@dataclass(frozen=True, eq=False)
class Entry:
    """One method on some frames."""

    method: str
    footage: Footage
    frames: Array
    poses: Pose
    seconds: float

    @property
    def errors(self) -> tuple[float, ...]:
        """The valve's mm and degrees, and then the camera's, each after its own Sim(3) fit."""
        if self.footage.truth is None:
            return ()
        truth = self.footage.truth[self.frames]
        valve, path = after_fit(self.poses, truth), path_after_fit(self.poses, truth)
        return valve.mm, valve.deg, path.mm, path.deg

    @property
    def rank(self) -> tuple[float, ...]:
        return float(np.prod(self.errors[:2])), -percent(self.poses.valid), self.seconds

    def row(self) -> list[object]:
        figures = percent(self.poses.valid), self.seconds, *self.errors
        return [self.method, len(self.frames), *(f'{each:.4g}' for each in figures)]


def best_of_colmap(name: str, footage: Footage, calibrated: bool, search: Search) -> Entry:
    """Print every setting's figures, and return the most accurate, as judged by the truth."""
    problems = _problems(name, footage, calibrated, search.frames)
    entries = [
        Entry(result.setting, footage, problem.frames, result.camera_from_map, result.seconds)
        for problem, features, mapper in product(problems, search.features, search.mappers)
        for result in colmap.solve(problem, features, mapper)
    ]
    rows = [entry.row() for entry in entries]
    titles = ('frames', 'placed, %', 's', 'valve mm', 'valve deg', 'camera mm', 'camera deg')
    print(as_text([[f'{name}: COLMAP', *titles][: len(rows[0])], *rows]), flush=True)
    return min(entries, key=lambda entry: entry.rank)


def compare(targets: Targets, name: str, peer: Entry, labels: Labels, hold: bool) -> None:
    """Our time is that of all of label_bags, on every frame of the recording."""
    ours = Entry('ours', peer.footage, peer.frames, labels.poses[peer.frames], labels.cost.seconds)
    targets.note(f"{name}: frames at COLMAP's best ({peer.method})", len(peer.frames))
    titles = ('s', 'valve mm', 'valve deg', 'camera mm', 'camera deg')
    targets.note('    placed by COLMAP, %', percent(peer.poses.valid))
    targets.note('    placed by us, %', percent(ours.poses.valid))
    figures = zip(titles, (peer.seconds, *peer.errors), (ours.seconds, *ours.errors), strict=False)
    for title, theirs, own in figures:
        targets.note(f'    COLMAP, {title}', theirs)
        if hold:
            targets.at_most(f'    ours, {title}', own, _TARGET_RATIO * theirs)
        else:
            targets.note(f'    ours, {title}', own)
