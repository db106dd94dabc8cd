"""Finds the samples in which a marker was mistaken: the pose leaves its path, and returns.

A step's *innovation* is what the velocity around it does not explain. The sum of the innovations is
how far the pose has strayed. A running median of that follows a permanent change, but not a glitch.
"""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from ros2_posenet.config.labelling import GlitchConfig
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.labelling.inliers import high_value, inlier_bound
from ros2_posenet.util.arrays import Array, norm

_POSITION = slice(0, 3)
_ROTATION = slice(3, 6)


def find_glitches(live: Trajectory, config: GlitchConfig) -> Array:
    """Mark the samples that stand off from the path, in position or in attitude."""
    steps = live.poses[1:].minus(live.poses[:-1])
    seconds = np.diff(live.stamp_ns) / 1e9
    judged = norm(steps[:, _ROTATION]) < np.radians(config.max_turn_deg)
    if judged.sum() < config.velocity_window:
        return np.zeros(len(live), bool)
    min_jump_rad = np.radians(config.min_jump_deg)
    in_position = _glitches(steps[:, _POSITION], seconds, judged, config.min_jump_m, config)
    in_rotation = _glitches(steps[:, _ROTATION], seconds, judged, min_jump_rad, config)
    return in_position | in_rotation


def _glitches(
    steps: Array, seconds: Array, judged: Array, min_jump: float, config: GlitchConfig
) -> Array:
    """For (N, 3) steps, in the unit of `min_jump`."""
    elapsed_s = seconds[judged, None]
    velocity = _running_median(steps[judged] / elapsed_s, config.velocity_window)
    innovations = np.zeros_like(steps)
    innovations[judged] = steps[judged] - velocity * elapsed_s
    sizes = norm(innovations)
    period_s = np.median(seconds)
    periods = np.maximum(seconds / period_s, 1)
    across_gap = periods >= 2

    noise = high_value(sizes[sizes < inlier_bound(sizes[judged], min_jump)])
    # A median lags where the velocity turns, and across a gap the velocity changes unseen.
    curvature = high_value(norm(np.diff(velocity, axis=0))) * period_s
    noise_allowance = config.noise_multiple * noise * np.sqrt(periods)
    motion_allowance = curvature * (config.velocity_window / 2 + periods**2)
    thresholds = min_jump + noise_allowance + motion_allowance
    threshold = thresholds.min()

    abrupt = _near_a_kink(steps / periods[:, None], threshold / 2, config) | across_gap
    jumps = abrupt & (sizes > thresholds)
    counted = abrupt & (jumps | ~across_gap)
    spikes = _spikes(innovations * counted[:, None], threshold, config)
    return spikes | _excursions(innovations, jumps, threshold, config)


def _running_median(values: Array, window: int) -> Array:
    return np.stack([median_filter(column, window, mode='mirror') for column in values.T], 1)


def _near_a_kink(steps: Array, threshold: float, config: GlitchConfig) -> Array:
    """Mark the steps around one that is unlike both its neighbours. A real jolt builds up."""
    kinks = norm(steps - _running_median(steps, 3)) > threshold
    return maximum_filter1d(kinks, config.velocity_window)


def _deviations(innovations: Array, window: int) -> Array:
    """Return how far each sample has strayed from the running median."""
    path = np.r_[np.zeros((1, 3)), np.cumsum(innovations, 0)]
    # Beyond its ends a recording holds still, so that a jump with no way back is no glitch.
    padded = np.pad(path, ((window, window), (0, 0)), 'edge')
    return norm(path - _running_median(padded, window)[window:-window])


def _spikes(innovations: Array, threshold: float, config: GlitchConfig) -> Array:
    """Mark short glitches, of any shape."""
    deviations = [_deviations(innovations, window) for window in config.spike_windows]
    return np.max(deviations, 0) > threshold


def _excursions(innovations: Array, jumps: Array, threshold: float, config: GlitchConfig) -> Array:
    """Mark longer glitches, which begin and end with a jump."""
    run_of = np.r_[0, np.cumsum(jumps)]
    wrong = np.zeros(len(run_of), bool)
    if jumps.sum() < 2:
        return wrong
    lengths = np.bincount(run_of)
    jump_in = innovations[jumps][:-1]
    jump_out = innovations[jumps][1:]
    smaller_jump = np.r_[np.inf, np.minimum(norm(jump_in), norm(jump_out)), np.inf]
    returns = np.r_[False, norm(jump_in + jump_out) < smaller_jump[1:-1] / 2, False]
    no_chance = (smaller_jump > config.clear_multiple * threshold) | (lengths < config.long_samples)
    suspect = (returns & no_chance) | (lengths < config.velocity_window)
    only_jumps = innovations * jumps[:, None]
    for window in config.excursion_windows:
        strayed = _deviations(only_jumps, window) > smaller_jump[run_of] / 2
        long_enough = lengths >= int(config.min_window_share * window)
        wrong |= strayed & (suspect & long_enough)[run_of]
    return wrong
