"""Finds the motion-capture samples of the vehicle that cannot be trusted."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import median_filter

from ros2_posenet.core.arrays import Array, norm, spread, unit
from ros2_posenet.core.pose import Pose
from ros2_posenet.core.trajectory import Trajectory
from ros2_posenet.data.labelled_set import Reason
from ros2_posenet.labelling.smoothing import smooth

NEAREST_WITHIN_S = 0.02
_SAME_AXES_DEG = 45.0
_MOST_HIDDEN_TURN_DEG = 70.0
_NEVER_TURNED_DEG = 120.0  # From every attitude in the rest of the recording.


@dataclass(frozen=True, eq=False)
class VehicleTrack:
    """world_from_vehicle, and what became of each sample."""

    sound: Trajectory  # Smoothed.
    measured: Trajectory  # The same samples as they came.
    stamp_ns: Array  # Of every sample.
    reason: Array
    max_gap_s: float
    stills: bool = False  # Each pose stands alone; there is no path between them.

    def shifted(self, by_ns: int) -> VehicleTrack:
        sound, measured = (
            replace(t, stamp_ns=t.stamp_ns + by_ns) for t in (self.sound, self.measured)
        )
        return replace(self, sound=sound, measured=measured, stamp_ns=self.stamp_ns + by_ns)

    def at(self, time_ns: Array, nearest: bool = False) -> Pose:
        if nearest or self.stills:
            return self.measured.nearest(time_ns, NEAREST_WITHIN_S)
        return self.sound.interpolate(time_ns, self.max_gap_s)

    def why_missing(self, time_ns: Array) -> Array:
        """Return the Reason for which there would be no pose at each time."""
        after = np.searchsorted(self.stamp_ns, time_ns)
        inside = (after > 0) & (after < len(self.stamp_ns))
        after = after.clip(max=len(self.stamp_ns) - 1)
        close = np.abs(self.stamp_ns[after] - self.stamp_ns[after - 1]) <= self.max_gap_s * 1e9
        worst = np.maximum(self.reason[after], self.reason[after - 1]) * close
        return np.where(inside, np.maximum(worst, Reason.MOCAP_GAP), Reason.OUTSIDE_MOCAP)


def without_placeholders(raw: Trajectory) -> Trajectory:
    """Blank the exact origin, which drivers send for a lost body, unless the body goes there."""
    distance = norm(raw.poses.xyz)
    lost = (distance == 0) & (distance[distance > 0].min(initial=np.inf) > 0.1)
    return replace(raw, poses=raw.poses.only(~lost)) if (distance > 0).sum() > 10 else raw


def clean(raw: Trajectory, vehicle_from_camera: Pose, valve_xyz: Array | None) -> VehicleTrack:
    """Judge samples in rising order, of which some must be valid. `valve_xyz` is in the world."""
    reason = np.where(raw.poses.valid, Reason.LABELLED, Reason.MOCAP_GAP).astype(np.uint8)
    reason[_frozen(raw.poses)] = Reason.MOCAP_FROZEN
    index = np.flatnonzero(reason == Reason.LABELLED)
    live = raw[index]
    period = float(np.median(np.diff(live.stamp_ns))) / 1e9 if len(live) > 1 else 0.0
    max_gap_s = max(2.5 * period, 0.05)
    if _scattered(live.poses):
        return VehicleTrack(live, live, raw.stamp_ns, reason, max_gap_s, stills=True)
    piece, wrong = np.zeros(len(live), int), np.zeros(len(live), bool)
    if len(live) > 10:
        facing = np.ones(len(live), bool)
        if valve_xyz is not None:
            facing = (live.poses @ vehicle_from_camera).inverse().apply(valve_xyz)[:, 2] > 0
        piece, wrong = _find_flips(live, max_gap_s, facing)
        reason[index[wrong]] = Reason.MOCAP_FLIPPED
        spikes = _spikes(live.poses.xyz) & ~wrong
        reason[index[spikes]] = Reason.MOCAP_GAP
        wrong |= spikes
    kept = live[~wrong]
    return VehicleTrack(smooth(kept, piece[~wrong]), kept, raw.stamp_ns, reason, max_gap_s)


def _scattered(poses: Pose) -> bool:
    """Tell whether most poses are a leap from the last, in a new direction each time."""
    if len(poses) <= 10:
        return False
    step, bend = (np.median(norm(np.diff(poses.xyz, n, axis=0))) for n in (1, 2))
    return bool(
        bend > 0.03 and bend > 0.5 * step and np.median(poses[1:].distance(poses[:-1])[1]) > 2
    )


def _frozen(poses: Pose) -> Array:
    """Mark samples that repeat exactly, as real ones never do. Made-up streams are let be."""
    rows = np.c_[poses.xyz, poses.rotation.reshape(-1, 9)]
    same = np.r_[False, (rows[1:] == rows[:-1]).all(1)]
    return same & (np.sum(~same) > 10)


def _spikes(xyz: Array) -> Array:
    """Mark samples that stand off from their neighbours, as when a marker is mistaken."""
    off = norm(xyz - median_filter(xyz, (5, 1), mode='nearest'))
    usual_step = np.quantile(norm(np.diff(xyz, axis=0)), 0.9)
    return off > 0.004 + 1.5 * usual_step


def _find_flips(live: Trajectory, max_gap_s: float, facing: Array) -> tuple[Array, Array]:
    """Return a number for each unbroken piece, and which samples have the wrong axes.

    Across a short break, a turn that the vehicle could not have made is a change of axes. Such
    breaks link pieces into a chain, and sort them into groups with the same axes. In each chain
    the largest group wins that is upright and faces the valve as the recording mostly does.
    """
    seconds = np.diff(live.stamp_ns) / 1e9
    metres, degrees = live.poses[1:].distance(live.poses[:-1])
    speed, turn_rate = (np.quantile(step / seconds, 0.9) for step in (metres, degrees))
    possible = 8 + np.minimum(seconds, 0.3) * 3 * turn_rate + seconds * 1.5 * turn_rate
    turned = degrees > possible
    broken = turned | (metres > 0.03 + 4 * speed * seconds) | (seconds > max_gap_s)
    piece = np.r_[0, np.cumsum(broken)]
    sizes = np.bincount(piece)

    group_of, chain_of_group = [0], [0]
    known, axes = {0: Pose.identity()}, Pose.identity()
    for at in np.flatnonzero(broken):
        group = group_of[-1]
        if possible[at] > _MOST_HIDDEN_TURN_DEG and seconds[at] > max_gap_s:
            group, axes = len(chain_of_group), Pose.identity()
            known = {group: axes}
            chain_of_group.append(chain_of_group[-1] + 1)
        elif turned[at]:
            axes = axes @ live.poses[at].inverse() @ live.poses[at + 1]
            apart = {g: float(axes.distance(other)[1]) for g, other in known.items()}
            group = min(apart, key=lambda g: apart[g])
            if apart[group] > min(_SAME_AXES_DEG, degrees[at] / 2) or group == group_of[-1]:
                known[group := len(chain_of_group)] = axes
                chain_of_group.append(chain_of_group[-1])
            axes = known[group]
        group_of.append(group)

    group_at, chain = np.array(group_of)[piece], np.array(chain_of_group)
    size = np.bincount(group_at)
    faces = np.bincount(group_at, facing) / size
    main = int(np.argmax(size * np.where(faces > 0.3, 1, 1e-3)))
    # The vertical is the direction that stays put in both the world and the vehicle.
    world, _, vehicle = np.linalg.svd(live.poses.rotation[group_at == main].mean(0))
    upright = np.bincount(group_at, unit(live.poses.rotate(vehicle[0])) @ world[:, 0]) / size
    plausible = (upright > 0.3) & ((faces > 0.3) | (faces[main] < 0.7))
    usual = live.poses[group_at == main][spread(int(size[main]), 100)]
    firsts = np.unique(group_at, return_index=True)[1]
    plausible &= [usual.distance(live.poses[n])[1].min() < _NEVER_TURNED_DEG for n in firsts]
    score = size * plausible
    score[main] = len(live) + 1
    best = np.zeros(chain[-1] + 1)
    np.maximum.at(best, chain, score)
    winners = (score == best[chain]) & (score > 0)
    return piece, ~winners[group_at] | (sizes[piece] < min(3, int(sizes.max())))
