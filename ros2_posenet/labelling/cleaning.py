"""Finds the motion-capture samples of the vehicle that cannot be trusted."""

from dataclasses import replace

import numpy as np

from ros2_posenet.config.labelling import MocapConfig
from ros2_posenet.data.labelled_set import Reason
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.labelling.flips import find_flickers, find_flips
from ros2_posenet.labelling.glitches import find_glitches
from ros2_posenet.labelling.smoothing import smooth
from ros2_posenet.labelling.vehicle_track import VehicleTrack
from ros2_posenet.util.arrays import Array, norm


def clean(
    raw: Trajectory, vehicle_from_camera: Pose, valve_xyz: Array | None, config: MocapConfig
) -> VehicleTrack:
    """Judge and smooth the samples, of which some must be valid. `valve_xyz` is in the world."""
    reason = np.where(raw.poses.valid, Reason.LABELLED, Reason.MOCAP_GAP).astype(np.uint8)
    reason[_frozen(raw.poses, config)] = Reason.MOCAP_FROZEN
    live = raw[reason == Reason.LABELLED]
    max_gap_s = longest_step_s(live, config)
    if _are_stills(live.poses, config):
        return VehicleTrack(live, live, raw.stamp_ns, reason, max_gap_s, stills=True)

    def glitches(samples: Trajectory) -> Array:
        return find_glitches(samples, config.glitches)

    def flickers(samples: Trajectory) -> Array:
        return find_flickers(samples, config.flips)

    def flips(samples: Trajectory) -> Array:
        facing = np.ones(len(samples), bool)
        if valve_xyz is not None:
            camera_from_world = (samples.poses @ vehicle_from_camera).inverse()
            facing = camera_from_world.apply(valve_xyz)[:, 2] > 0
        return find_flips(samples, max_gap_s, facing, config.flips)

    # What is brief goes first, or it would pass for a permanent change of axes. Flips hide
    # glitches, and so do other glitches where they are thick.
    for find, why in (
        (glitches, Reason.MOCAP_GAP),
        (flickers, Reason.MOCAP_FLIPPED),
        (flips, Reason.MOCAP_FLIPPED),
        (glitches, Reason.MOCAP_GAP),
        (glitches, Reason.MOCAP_GAP),
    ):
        index = np.flatnonzero(reason == Reason.LABELLED)
        if len(index) >= config.min_samples:
            reason[index[find(raw[index])]] = why
    kept = raw[reason == Reason.LABELLED]
    if len(kept) < config.min_samples:
        return VehicleTrack(kept, kept, raw.stamp_ns, reason, max_gap_s)
    smoothed, noise_gain = smooth(kept, max_gap_s, config.smoothing)
    return VehicleTrack(smoothed, kept, raw.stamp_ns, reason, max_gap_s, noise_gain=noise_gain)


def without_placeholders(raw: Trajectory, config: MocapConfig) -> Trajectory:
    """Blank the exact origin, which drivers send for a lost body, unless the body goes there."""
    distance_m = norm(raw.poses.xyz)
    elsewhere_m = distance_m[distance_m > 0]
    if len(elsewhere_m) < config.min_samples or elsewhere_m.min() <= config.placeholder_m:
        return raw
    return replace(raw, poses=raw.poses.only(distance_m != 0))


def longest_step_s(samples: Trajectory, config: MocapConfig) -> float:
    """Return the longest time between two samples that is no gap."""
    period_s = float(np.median(np.diff(samples.stamp_ns))) / 1e9 if len(samples) > 1 else 0.0
    return max(config.gap_periods * period_s, config.min_gap_s)


def _are_stills(poses: Pose, config: MocapConfig) -> bool:
    """Tell whether most poses are a leap from the last few, in a new direction each time."""
    if len(poses) < config.min_samples:
        return False
    step_m = np.median(norm(np.diff(poses.xyz, axis=0)))
    second_difference_m = np.median(norm(np.diff(poses.xyz, 2, axis=0)))
    if second_difference_m <= max(config.stills_leap_m, config.stills_leap_share * step_m):
        return False
    # A tracker that flickers between two solutions leaps too, but soon leaps back.
    first = config.stills_lookback
    turns_deg = [
        poses[first:].distance(poses[first - back : -back])[1] for back in range(1, first + 1)
    ]
    return bool(np.median(np.min(turns_deg, 0)) > config.stills_turn_deg)


def _frozen(poses: Pose, config: MocapConfig) -> Array:
    """Mark samples that repeat exactly, as real ones never do. Made-up streams are let be."""
    rows = np.c_[poses.xyz, poses.rotation.reshape(-1, 9)]
    repeats = np.r_[False, (rows[1:] == rows[:-1]).all(1)]
    return repeats & (np.sum(~repeats) >= config.min_samples)
