"""Finds the samples in which the tracker gave the vehicle the wrong axes.

A turn that the vehicle could not have made is a change of axes. Such breaks part the samples into
*runs*, and the runs fall into *groups* with the same axes. A gap that could hide any turn starts a
new *chain* of groups. In each chain the largest group wins that is upright and faces the valve as
the recording mostly does.
"""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from ros2_posenet.config.labelling import FlipConfig
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.labelling.inliers import high_value, inlier_bound
from ros2_posenet.util.arrays import Array, evenly_spaced, unit

_FACING_AWAY_WEIGHT = 1e-3  # Such a group is the main one only if there is hardly another.


def find_flickers(live: Trajectory, config: FlipConfig) -> Array:
    """Mark the samples that stand alone, or nearly so, beside an impossible turn."""
    turns = _Turns(live, config)
    holes = turns.seconds > config.hole_periods * np.median(turns.seconds)
    run_of = np.r_[0, np.cumsum(turns.impossible | holes)]
    beside_a_flip = np.r_[False, turns.impossible] | np.r_[turns.impossible, False]
    run_is_beside = np.bincount(run_of, beside_a_flip) > 0
    return _too_short(run_of, config) & run_is_beside[run_of]


def find_flips(live: Trajectory, max_gap_s: float, facing: Array, config: FlipConfig) -> Array:
    """Mark the samples with the wrong axes. `facing` marks those that look towards the valve."""
    grouper = _Grouper(live, config)
    run_of, group_of_run = grouper.group_runs(max_gap_s)
    group_of = group_of_run[run_of]
    chain_of_group = np.array([group.chain for group in grouper.groups])
    sizes = np.bincount(group_of)
    facing_shares = np.bincount(group_of, facing) / sizes
    faces = facing_shares > config.min_facing_share
    main = int(np.argmax(sizes * np.where(faces, 1, _FACING_AWAY_WEIGHT)))

    plausible = _like_the_main_group(live.poses, group_of, main, config)
    if facing_shares[main] >= config.usual_facing_share:
        plausible &= faces
    scores = sizes * plausible
    scores[main] = len(live) + 1
    best_of_chain = np.zeros(chain_of_group[-1] + 1)
    np.maximum.at(best_of_chain, chain_of_group, scores)
    winners = (scores == best_of_chain[chain_of_group]) & (scores > 0)
    return ~winners[group_of] | _too_short(run_of, config)


def _angles_deg(first: Array, second: Array) -> Array:
    """Return the (M, N) angles between (M, 3, 3) and (N, 3, 3) rotations."""
    trace = first.reshape(-1, 9) @ second.reshape(-1, 9).T
    return np.degrees(np.arccos(((trace - 1) / 2).clip(-1, 1)))


def _too_short(run_of: Array, config: FlipConfig) -> Array:
    lengths = np.bincount(run_of)
    return lengths[run_of] < min(config.min_run_samples, int(lengths.max()))


def _like_the_main_group(poses: Pose, group_of: Array, main: int, config: FlipConfig) -> Array:
    """Tell which groups are upright, and start at an attitude near one of the main group's."""
    usual = poses[group_of == main].rotation
    # The vertical is the direction that stays put in both the world and the vehicle.
    in_world, _, in_vehicle = np.linalg.svd(usual.mean(0))
    uprightness = unit(poses.rotate(in_vehicle[0])) @ in_world[:, 0]
    upright = np.bincount(group_of, uprightness) / np.bincount(group_of) > config.min_uprightness
    firsts = poses.rotation[np.unique(group_of, return_index=True)[1]]
    compared = usual[evenly_spaced(len(usual), config.usual_attitudes)]
    return upright & (_angles_deg(firsts, compared).min(1) < config.unseen_attitude_deg)


class _Turns:
    """The turn from each sample to the next, and whether the vehicle could have made it."""

    def __init__(self, live: Trajectory, config: FlipConfig) -> None:
        self._config = config
        self.seconds = np.diff(live.stamp_ns) / 1e9
        self.degrees = live.poses[1:].distance(live.poses[:-1])[1]
        real = self.degrees < inlier_bound(self.degrees, config.min_flip_deg)
        self._rate_deg_s = high_value((self.degrees / self.seconds)[real])
        self.impossible = self.degrees > self.possible_deg(self.seconds)

    def possible_deg(self, seconds: Array | float) -> Array:
        """Return how far the vehicle may have turned: briefly fast, and at length less so."""
        config = self._config
        brief = config.brief_rate_multiple * np.minimum(seconds, config.brief_s)
        sustained = config.sustained_rate_multiple * seconds
        return config.min_flip_deg + self._rate_deg_s * (brief + sustained)


@dataclass(eq=False)
class _Group:
    number: int
    chain: int
    axes: Array  # Its rotation from the axes of the chain's first group.
    size: int = 0
    latest: list[int] = field(default_factory=list)  # Its last few samples.


class _Grouper:
    """Puts the runs into groups, one after the other."""

    def __init__(self, live: Trajectory, config: FlipConfig) -> None:
        self._config = config
        self._rotation = live.poses.rotation
        self._time_s = (live.stamp_ns - live.stamp_ns[0]) / 1e9
        self._turns = _Turns(live, config)
        self.groups: list[_Group] = []
        self._candidates: list[_Group] = []

    def group_runs(self, max_gap_s: float) -> tuple[Array, Array]:
        """Return each sample's run, and each run's group."""
        turns = self._turns
        edge = self._config.edge_samples
        gaps = turns.seconds > max_gap_s
        blind = gaps & (turns.possible_deg(turns.seconds) > self._config.max_hidden_turn_deg)
        breaks = turns.impossible | gaps
        edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(self._time_s)]
        group = self._start_chain()
        numbers = []
        for start, stop in pairwise(edges):
            if start and blind[start - 1]:
                group = self._start_chain()
            elif start and turns.impossible[start - 1]:
                group = self._continued(start, stop) or self._by_axes(group, start)
            group.size += stop - start
            group.latest = [*group.latest, *range(max(start, stop - edge), stop)][-edge:]
            numbers.append(group.number)
        return np.r_[0, np.cumsum(breaks)], np.array(numbers)

    def _start_chain(self) -> _Group:
        self._candidates = []
        chain = self.groups[-1].chain + 1 if self.groups else 0
        return self._add(chain, np.eye(3))

    def _add(self, chain: int, axes: Array) -> _Group:
        group = _Group(len(self.groups), chain, axes)
        self.groups.append(group)
        self._candidates = [*self._largest_first()[: self._config.max_candidates], group]
        return group

    def _largest_first(self) -> list[_Group]:
        return sorted(self._candidates, key=lambda group: -group.size)

    def _continued(self, start: int, stop: int) -> _Group | None:
        """Return the largest group whose own motion a run carries on, whatever came between."""
        head = self._rotation[start : min(stop, start + self._config.edge_samples)]
        half_flip_deg = self._turns.degrees[start - 1] / 2
        for group in self._largest_first():
            elapsed_s = self._time_s[start] - self._time_s[group.latest[-1]]
            possible_deg = self._turns.possible_deg(elapsed_s)
            apart_deg = _angles_deg(self._rotation[group.latest], head).min()
            recent = possible_deg < self._config.same_axes_deg
            if recent and apart_deg < min(possible_deg, half_flip_deg):
                return group
        return None

    def _by_axes(self, before: _Group, start: int) -> _Group:
        """Return the group with the axes that the turn before a run leads to, or a new one."""
        axes = before.axes @ self._rotation[start - 1].T @ self._rotation[start]
        apart_deg = _angles_deg(np.array([group.axes for group in self._candidates]), axes)[:, 0]
        nearest = self._candidates[int(apart_deg.argmin())]
        half_flip_deg = self._turns.degrees[start - 1] / 2
        same = apart_deg.min() < min(self._config.same_axes_deg, half_flip_deg)
        return nearest if same and nearest is not before else self._add(before.chain, axes)
