"""Finds the samples in which the tracker gave the vehicle the wrong axes.

A turn that the vehicle could not have made is a change of axes. Such breaks part the samples into
*pieces*, and the pieces fall into *groups* with the same axes. A gap that could hide any turn
starts a new *chain* of groups. In each chain the largest group wins that is upright and faces the
valve as the recording mostly does.
"""

from dataclasses import dataclass, field

import numpy as np

from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.util.arrays import Array, evenly_spaced, unit

_LEAST_FLIP_DEG = 8.0
_SAME_AXES_DEG = 45.0
_MOST_HIDDEN_TURN_DEG = 70.0
_NEVER_TURNED_DEG = 120.0  # From every attitude in the rest of the recording.
_EDGE = 5  # Samples at either end of a piece, which may be a glitch that fades in or out.
_GROUPS_IN_MIND = 8  # The largest of a chain. A run of nonsense makes a group of each sample.
_SHORTEST_PIECE = 3


@dataclass(eq=False)
class _Group:
    number: int
    chain: int
    axes: Array  # Its rotation from the axes of the chain's first group.
    size: int = 0
    latest: list[int] = field(default_factory=list)  # Its last few samples.


def _degrees(first: Array, second: Array) -> Array:
    """Return the (M, N) angles between (M, 3, 3) and (N, 3, 3) rotations."""
    trace = first.reshape(-1, 9) @ second.reshape(-1, 9).T
    return np.degrees(np.arccos(((trace - 1) / 2).clip(-1, 1)))


class _Turns:
    """The turn from each sample to the next, and whether the vehicle could have made it."""

    def __init__(self, live: Trajectory) -> None:
        self.seconds = np.diff(live.stamp_ns) / 1e9
        self.degrees = live.poses[1:].distance(live.poses[:-1])[1]
        # Flips can make up most of the steps, and must not pass for the vehicle's own turning.
        own = self.degrees < _LEAST_FLIP_DEG + 5 * np.quantile(self.degrees, 0.2)
        self._rate = np.quantile((self.degrees / self.seconds)[own], 0.9)
        self.impossible = self.degrees > self.possible_deg(self.seconds)

    def possible_deg(self, seconds: Array | float) -> Array:
        """Return how far the vehicle may have turned: briefly fast, and at length less so."""
        return _LEAST_FLIP_DEG + self._rate * (3 * np.minimum(seconds, 0.3) + 1.5 * seconds)


class _Sorter:
    """Puts the pieces into groups, one after the other."""

    def __init__(self, live: Trajectory, max_gap_s: float) -> None:
        self._rotation = live.poses.rotation
        self._time_s = (live.stamp_ns - live.stamp_ns[0]) / 1e9
        self._max_gap_s = max_gap_s
        self._turns = _Turns(live)
        self.groups: list[_Group] = []
        self._in_mind: list[_Group] = []

    def sort(self) -> tuple[Array, Array]:
        """Return each sample's piece, and each piece's group."""
        possible = self._turns.possible_deg(self._turns.seconds)
        turned = self._turns.impossible
        gap = self._turns.seconds > self._max_gap_s
        starts = [0, *(np.flatnonzero(turned | gap) + 1).tolist()]
        group = self._start_chain()
        numbers = []
        for start, stop in zip(starts, [*starts[1:], len(self._time_s)], strict=True):
            if start and gap[start - 1] and possible[start - 1] > _MOST_HIDDEN_TURN_DEG:
                group = self._start_chain()
            elif start and turned[start - 1]:
                group = self._continued(start, stop) or self._by_axes(group, start)
            group.size += stop - start
            group.latest = [*group.latest, *range(max(start, stop - _EDGE), stop)][-_EDGE:]
            numbers.append(group.number)
        return np.r_[0, np.cumsum(turned | gap)], np.array(numbers)

    def _start_chain(self) -> _Group:
        self._in_mind = []
        return self._add(self.groups[-1].chain + 1 if self.groups else 0, np.eye(3))

    def _add(self, chain: int, axes: Array) -> _Group:
        self.groups.append(group := _Group(len(self.groups), chain, axes))
        self._in_mind.sort(key=lambda other: -other.size)
        self._in_mind[_GROUPS_IN_MIND:] = [group]
        return group

    def _continued(self, start: int, stop: int) -> _Group | None:
        """Return the largest group whose own motion a piece carries on, whatever came between."""
        head = self._rotation[start : min(stop, start + _EDGE)]
        for group in sorted(self._in_mind, key=lambda group: -group.size):
            possible = self._turns.possible_deg(
                self._time_s[start] - self._time_s[group.latest[-1]]
            )
            apart = _degrees(self._rotation[group.latest], head).min()
            if (
                apart < min(possible, self._turns.degrees[start - 1] / 2)
                and possible < _SAME_AXES_DEG
            ):
                return group
        return None

    def _by_axes(self, before: _Group, start: int) -> _Group:
        """Return the group with the axes that the turn before a piece leads to, or a new one."""
        axes = before.axes @ self._rotation[start - 1].T @ self._rotation[start]
        apart = _degrees(np.array([group.axes for group in self._in_mind]), axes)[:, 0]
        nearest = self._in_mind[int(apart.argmin())]
        same = apart.min() < min(_SAME_AXES_DEG, self._turns.degrees[start - 1] / 2)
        return nearest if same and nearest is not before else self._add(before.chain, axes)


def _too_short(piece: Array) -> Array:
    lengths = np.bincount(piece)
    return lengths[piece] < min(_SHORTEST_PIECE, int(lengths.max()))


def find_flickers(live: Trajectory) -> Array:
    """Mark the samples that stand alone, or nearly so, beside an impossible turn."""
    turns = _Turns(live)
    after_a_hole = turns.seconds > 1.5 * np.median(turns.seconds)
    piece = np.r_[0, np.cumsum(turns.impossible | after_a_hole)]
    beside = np.r_[False, turns.impossible] | np.r_[turns.impossible, False]
    return _too_short(piece) & (np.bincount(piece, beside) > 0)[piece]


def find_flips(live: Trajectory, max_gap_s: float, facing: Array) -> Array:
    """Mark the samples with the wrong axes. `facing` marks those that look towards the valve."""
    sorter = _Sorter(live, max_gap_s)
    piece, group_of_piece = sorter.sort()
    group_at = group_of_piece[piece]
    chain = np.array([group.chain for group in sorter.groups])
    size = np.bincount(group_at)
    faces = np.bincount(group_at, facing) / size
    main = int(np.argmax(size * np.where(faces > 0.3, 1, 1e-3)))
    usual = live.poses[group_at == main]
    plausible = _like_the_main_group(live.poses, usual, group_at)
    plausible &= (faces > 0.3) | (faces[main] < 0.7)
    score = size * plausible
    score[main] = len(live) + 1
    best = np.zeros(chain[-1] + 1)
    np.maximum.at(best, chain, score)
    winners = (score == best[chain]) & (score > 0)
    return ~winners[group_at] | _too_short(piece)


def _like_the_main_group(poses: Pose, usual: Pose, group_at: Array) -> Array:
    """Tell which groups are upright, and start at an attitude near one of the usual ones."""
    # The vertical is the direction that stays put in both the world and the vehicle.
    world, _, vehicle = np.linalg.svd(usual.rotation.mean(0))
    uprightness = unit(poses.rotate(vehicle[0])) @ world[:, 0]
    upright = np.bincount(group_at, uprightness) / np.bincount(group_at) > 0.3
    firsts = poses.rotation[np.unique(group_at, return_index=True)[1]]
    turned = _degrees(firsts, usual.rotation[evenly_spaced(len(usual), 100)]).min(1)
    return upright & (turned < _NEVER_TURNED_DEG)
