"""Finds how a sensor's clock runs against the camera's, from the times of receipt.

A stream's *lag* is its time of receipt less its stamp: the link's latency, plus the offset between
the recorder's clock and the sensor's. The least lag in a block of time is free of queueing, so what
is left changes only as the clocks part. The recorder's own drift is in every stream's lag, and
cancels between two.
"""

import numpy as np
from numpy.polynomial import Chebyshev
from scipy.ndimage import median_filter

from ros2_posenet.config.labelling import ClockConfig, DriftConfig
from ros2_posenet.util.arrays import Array


def find_drift(
    time_ns: Array,
    received_ns: Array,
    camera_ns: Array,
    camera_received_ns: Array,
    clocks: ClockConfig,
) -> Array | None:
    """Return what to add to each time to keep pace with the camera; None if nothing."""
    config = clocks.drift
    first_ns = max(received_ns.min(), camera_received_ns.min())
    last_ns = min(received_ns.max(), camera_received_ns.max())
    overlap_s = (last_ns - first_ns) / 1e9
    messages = min(len(time_ns), len(camera_ns))
    blocks = min(messages // config.messages_per_block, config.max_blocks)
    if blocks < config.min_blocks or overlap_s * config.max_rate < config.negligible_s:
        return None
    half_block_ns = (last_ns - first_ns) // blocks // 2
    centres_ns = first_ns + half_block_ns * np.arange(1, 2 * blocks, 2)
    centres_s = (centres_ns - first_ns) / 1e9
    lag_s = _least_lags(time_ns, received_ns, centres_ns)
    camera_lag_s = _least_lags(camera_ns, camera_received_ns, centres_ns)

    # A camera's latency follows the size of its pictures, so then only a line is believed.
    degrees = [1]
    if np.ptp(camera_lag_s) < config.steady_camera_share * np.ptp(lag_s):
        camera_lag_s = np.full(blocks, np.median(camera_lag_s))
        degrees.append(config.wander_degree)
    curves = (_fit_drift(centres_s, lag_s - camera_lag_s, degree, config) for degree in degrees)
    curve = next(filter(None, curves), None)
    if curve is None:
        return None

    received_s = (time_ns - first_ns) / 1e9 + np.median(lag_s)
    relative_lag_s = curve(received_s.clip(0, overlap_s))
    # Latency cannot be told from offset. Each clock is taken to have been right when its lag was
    # least, as just after it was set; but no latency is negative.
    latency_s = max(lag_s.min(), 0) - max(camera_lag_s.min(), 0)
    if abs(camera_lag_s.min()) > clocks.other_clock_s:
        latency_s = np.clip(0, relative_lag_s.min(), relative_lag_s.max())
    return ((relative_lag_s - latency_s) * 1e9).round().astype(np.int64)


def _least_lags(time_ns: Array, received_ns: Array, centres_ns: Array) -> Array:
    """Return seconds, at each block's centre."""
    lag_s = (received_ns - time_ns) / 1e9
    width_ns = centres_ns[1] - centres_ns[0]
    block = ((received_ns - centres_ns[0]) / width_ns).round()
    order = np.lexsort((lag_s, block))
    least = order[np.unique(block[order], return_index=True)[1]]
    floor_s = median_filter(lag_s[least], 3, mode='nearest')  # A stall makes a whole block late.
    return np.interp(centres_ns - centres_ns[0], received_ns[least] - centres_ns[0], floor_s)


def _fit_drift(time_s: Array, lag_s: Array, degree: int, config: DriftConfig) -> Chebyshev | None:
    """Return a curve through the lags, if they change, smoothly, and as slowly as clocks do."""
    curve = Chebyshev.fit(time_s, lag_s, degree)
    fitted_s = curve(time_s)
    change_s = np.ptp(fitted_s)
    smooth = np.std(lag_s - fitted_s) < config.max_residual_share * change_s
    slow = np.abs(curve.deriv()(time_s)).max() < config.max_rate
    return curve if change_s > config.negligible_s and smooth and slow else None
