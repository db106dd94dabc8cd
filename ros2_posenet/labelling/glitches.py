"""Finds the samples in which a marker was mistaken: the pose leaves its path, and returns.

A step's *surprise* is what the velocity around it does not explain. The sum of the surprises is how
far the pose has strayed. A running median of that follows a lasting change, but not a glitch.
"""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.util.arrays import Array, norm

_LEAST_M = 0.004
_LEAST_RAD = np.radians(1.0)
_FLIP_RAD = np.radians(30.0)  # Larger turns do not add up as vectors. They are left to flips.py.
_VELOCITY_WINDOW = 11  # Samples.
_SPIKE_WINDOWS = (5, 11)
_EXCURSION_WINDOWS = (21, 81, 321, 1281, 5121)
_LONG = 100  # Samples. Two small jumps so far apart may cancel by chance.
_CLEAR = 2.0  # Times the least jump.
_SHORTEST_SHARE = 0.04  # Of a window. Errors add up from jump to jump, so short ones need less.


def find_glitches(live: Trajectory) -> Array:
    """Mark the samples that stand off from the path, in position or in attitude."""
    steps = live.poses[1:].minus(live.poses[:-1])
    seconds = np.diff(live.stamp_ns)[:, None] / 1e9
    judged = norm(steps[:, 3:]) < _FLIP_RAD
    wrong = np.zeros(len(live), bool)
    if judged.sum() < _VELOCITY_WINDOW:
        return wrong
    moved = steps[judged]
    elapsed = seconds[judged]
    velocity = _running_median(moved / elapsed, _VELOCITY_WINDOW)
    expected = velocity * elapsed
    surprise = np.zeros_like(steps)
    surprise[judged] = moved - expected
    period_s = np.median(seconds)
    periods = np.maximum(seconds[:, 0] / period_s, 1)
    for axes, least in ((slice(0, 3), _LEAST_M), (slice(3, 6), _LEAST_RAD)):
        size = norm(surprise[:, axes])
        # Glitches can make up many of the steps, and must not pass for the usual noise.
        noise = np.quantile(size[size < least + 5 * np.quantile(size[judged], 0.2)], 0.9)
        # A median lags where the velocity turns, and across a gap the velocity changes unseen.
        bend = np.quantile(norm(np.diff(velocity[:, axes], axis=0)), 0.9) * period_s
        limit = least + 2 * noise * np.sqrt(periods) + bend * (_VELOCITY_WINDOW / 2 + periods**2)
        abrupt = _near_a_kink(steps[:, axes] / periods[:, None], limit.min() / 2) | (periods >= 2)
        jumps = abrupt & (size > limit)
        counted = abrupt & (jumps | (periods < 2))
        wrong |= _spikes(surprise[:, axes] * counted[:, None], limit.min())
        wrong |= _excursions(surprise[:, axes], jumps, _CLEAR * limit.min())
    return wrong


def _running_median(values: Array, window: int) -> Array:
    return np.stack([median_filter(column, window, mode='mirror') for column in values.T], 1)


def _near_a_kink(steps: Array, limit: float) -> Array:
    """Mark the steps around one that is unlike both its neighbours. A real jolt builds up."""
    kink = norm(steps - _running_median(steps, 3)) > limit
    return maximum_filter1d(kink, _VELOCITY_WINDOW)


def _strayed(surprise: Array, window: int) -> Array:
    path = np.r_[np.zeros((1, 3)), np.cumsum(surprise, 0)]
    # Beyond its ends a recording holds still, so that a jump with no way back is no glitch.
    padded = np.pad(path, ((window, window), (0, 0)), 'edge')
    return norm(path - _running_median(padded, window)[window:-window])


def _spikes(surprise: Array, limit: float) -> Array:
    """Mark short glitches, of any shape."""
    return np.max([_strayed(surprise, window) for window in _SPIKE_WINDOWS], 0) > limit


def _excursions(surprise: Array, jumps: Array, clear: float) -> Array:
    """Mark longer glitches, which begin and end with a jump. Long ones need `clear` jumps."""
    stretch = np.r_[0, np.cumsum(jumps)]
    wrong = np.zeros(len(stretch), bool)
    if jumps.sum() < 2:
        return wrong
    length = np.bincount(stretch)
    entry = surprise[jumps][:-1]
    leave = surprise[jumps][1:]
    smaller_jump = np.r_[np.inf, np.minimum(norm(entry), norm(leave)), np.inf]
    returns = np.r_[False, norm(entry + leave) < smaller_jump[1:-1] / 2, False]
    suspect = (returns & ((smaller_jump > clear) | (length < _LONG))) | (length < _VELOCITY_WINDOW)
    for window in _EXCURSION_WINDOWS:
        strayed = _strayed(surprise * jumps[:, None], window) > smaller_jump[stretch] / 2
        wrong |= strayed & (suspect & (length >= int(_SHORTEST_SHARE * window)))[stretch]
    return wrong
