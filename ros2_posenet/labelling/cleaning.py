"""Finds the motion-capture samples of the vehicle that cannot be trusted."""

from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.data.labelled_set import Reason
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.labelling.flips import find_flickers, find_flips
from ros2_posenet.labelling.glitches import find_glitches
from ros2_posenet.labelling.smoothing import smooth, white_noise
from ros2_posenet.util.arrays import Array, norm

NEAREST_WITHIN_S = 0.02
_FEWEST_TO_JUDGE = 11  # Samples.


@dataclass(frozen=True, eq=False)
class VehicleTrack:
    """world_from_vehicle, and what became of each sample."""

    sound: Trajectory  # Smoothed.
    measured: Trajectory  # The same samples as they came.
    stamp_ns: Array  # Of every sample.
    reason: Array
    max_gap_s: float
    stills: bool = False  # Each pose stands alone; there is no path between them.
    noise_left: Array | float = 1.0  # The share of the noise that smoothing leaves.

    def shifted(self, by_ns: int) -> VehicleTrack:
        sound, measured = (
            replace(t, stamp_ns=t.stamp_ns + by_ns) for t in (self.sound, self.measured)
        )
        return replace(self, sound=sound, measured=measured, stamp_ns=self.stamp_ns + by_ns)

    def at(self, time_ns: Array, nearest: bool = False) -> Pose:
        if nearest or self.stills:
            return self.measured.nearest(time_ns, NEAREST_WITHIN_S)
        return self.sound.interpolate(time_ns, self.max_gap_s)

    def noise(self, nearest: bool) -> tuple[float, float] | None:
        """Return the sigmas of what `at` gives, in metres and radians, if the path shows them."""
        if self.stills or len(self.measured) < _FEWEST_TO_JUDGE:
            return None
        sigmas = white_noise(self.measured.poses)
        if nearest:  # The sample is up to half a step from its image, evenly.
            steps = self.sound.poses[1:].minus(self.sound.poses[:-1]).reshape(-1, 2, 3)
            sigmas = np.hypot(sigmas, np.median(norm(steps), 0) / np.sqrt(3 * 12))
        metres, radians = (sigmas if nearest else sigmas * self.noise_left).tolist()
        return metres, radians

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
    live = raw[reason == Reason.LABELLED]
    max_gap_s = longest_step_s(live)
    if _scattered(live.poses):
        return VehicleTrack(live, live, raw.stamp_ns, reason, max_gap_s, stills=True)

    def flips(sound: Trajectory) -> Array:
        facing = np.ones(len(sound), bool)
        if valve_xyz is not None:
            facing = (sound.poses @ vehicle_from_camera).inverse().apply(valve_xyz)[:, 2] > 0
        return find_flips(sound, max_gap_s, facing)

    # What is brief goes first, or it would pass for a lasting change of axes. Flips hide
    # glitches, and so do other glitches where they are thick.
    for find, why in (
        (find_glitches, Reason.MOCAP_GAP),
        (find_flickers, Reason.MOCAP_FLIPPED),
        (flips, Reason.MOCAP_FLIPPED),
        (find_glitches, Reason.MOCAP_GAP),
        (find_glitches, Reason.MOCAP_GAP),
    ):
        index = np.flatnonzero(reason == Reason.LABELLED)
        if len(index) >= _FEWEST_TO_JUDGE:
            reason[index[find(raw[index])]] = why
    kept = raw[reason == Reason.LABELLED]
    sound, noise_left = smooth(kept, _pieces(kept, max_gap_s))
    return VehicleTrack(sound, kept, raw.stamp_ns, reason, max_gap_s, noise_left=noise_left)


def longest_step_s(samples: Trajectory) -> float:
    """Return the longest time between two samples that is no gap."""
    period_s = float(np.median(np.diff(samples.stamp_ns))) / 1e9 if len(samples) > 1 else 0.0
    return max(2.5 * period_s, 0.05)


def _pieces(kept: Trajectory, max_gap_s: float) -> Array:
    """Number the stretches between gaps and leaps, across which nothing is smoothed."""
    if len(kept) < 2:
        return np.zeros(len(kept), int)
    seconds = np.diff(kept.stamp_ns) / 1e9
    metres = norm(np.diff(kept.poses.xyz, axis=0))
    speed = np.quantile(metres / seconds, 0.9)
    return np.r_[0, np.cumsum((metres > 0.03 + 4 * speed * seconds) | (seconds > max_gap_s))]


def _scattered(poses: Pose) -> bool:
    """Tell whether most poses are a leap from the last few, in a new direction each time."""
    if len(poses) < _FEWEST_TO_JUDGE:
        return False
    step, bend = (np.median(norm(np.diff(poses.xyz, n, axis=0))) for n in (1, 2))
    if not (bend > 0.03 and bend > 0.5 * step):
        return False
    # A tracker that flickers between two solutions leaps too, but soon leaps back.
    turns = [poses[4:].distance(poses[4 - back : -back])[1] for back in (1, 2, 3, 4)]
    return bool(np.median(np.min(turns, 0)) > 2)


def _frozen(poses: Pose) -> Array:
    """Mark samples that repeat exactly, as real ones never do. Made-up streams are let be."""
    rows = np.c_[poses.xyz, poses.rotation.reshape(-1, 9)]
    same = np.r_[False, (rows[1:] == rows[:-1]).all(1)]
    return same & (np.sum(~same) > 10)
