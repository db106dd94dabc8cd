"""Finds how a sensor's clock runs against the camera's, from the times of receipt.

A stream's *lag* is its time of receipt less its stamp: the link's latency, plus the offset between
the recorder's clock and the sensor's. The least lag in a block of time is free of queueing, so what
is left changes only as the clocks part. The recorder's own drift is in every stream's lag, and
cancels between two.
"""

import numpy as np
from numpy.polynomial import Chebyshev
from scipy.ndimage import median_filter

from ros2_posenet.util.arrays import Array

_BLOCKS = (8, 48)  # At least, and at most.
_MESSAGES_A_BLOCK = 4
_NEGLIGIBLE_S = 0.002
_FASTEST = 0.002  # Seconds a second. A lag that grows faster is a queue that fills.
_MISFIT = 0.05  # Of the whole drift. A step in the latency fits no curve this well.
_WANDER_DEGREE = 5
_SAME_CLOCK_S = 1.0  # A camera whose lag is within this is set to the recorder's time.


def _least_lag(time_ns: Array, received_ns: Array, centres_ns: Array) -> Array:
    """Return seconds, at each block's centre."""
    lag_s = (received_ns - time_ns) / 1e9
    width_ns = centres_ns[1] - centres_ns[0]
    block = ((received_ns - centres_ns[0]) / width_ns).round()
    order = np.lexsort((lag_s, block))
    least = order[np.unique(block[order], return_index=True)[1]]
    floor_s = median_filter(lag_s[least], 3, mode='nearest')  # A stall makes a whole block late.
    return np.interp(centres_ns - centres_ns[0], received_ns[least] - centres_ns[0], floor_s)


def _fit(time_s: Array, lag_s: Array, degree: int) -> Chebyshev | None:
    """Return a curve through the lags, if they change, smoothly, and as slowly as clocks do."""
    curve = Chebyshev.fit(time_s, lag_s, degree)
    change_s = np.ptp(curve(time_s))
    smooth = np.std(lag_s - curve(time_s)) < _MISFIT * change_s
    slow = np.abs(curve.deriv()(time_s)).max() < _FASTEST
    return curve if change_s > _NEGLIGIBLE_S and smooth and slow else None


def find_drift(
    time_ns: Array, received_ns: Array, camera_ns: Array, camera_received_ns: Array
) -> Array | None:
    """Return what to add to each time to keep pace with the camera; None if nothing."""
    first_ns = max(received_ns.min(), camera_received_ns.min())
    last_ns = min(received_ns.max(), camera_received_ns.max())
    blocks = min(min(len(time_ns), len(camera_ns)) // _MESSAGES_A_BLOCK, _BLOCKS[1])
    if blocks < _BLOCKS[0] or (last_ns - first_ns) / 1e9 * _FASTEST < _NEGLIGIBLE_S:
        return None
    centres_ns = first_ns + (last_ns - first_ns) // blocks // 2 * np.arange(1, 2 * blocks, 2)
    centres_s = (centres_ns - first_ns) / 1e9
    own = _least_lag(time_ns, received_ns, centres_ns)
    camera = _least_lag(camera_ns, camera_received_ns, centres_ns)
    if np.ptp(camera) < np.ptp(own) / 4:  # The camera keeps the recorder's pace.
        camera = np.full(blocks, np.median(camera))
        curves = [_fit(centres_s, own - camera, degree) for degree in (1, _WANDER_DEGREE)]
    else:  # Its latency follows the size of its pictures, so only a straight line is believed.
        curves = [_fit(centres_s, own - camera, 1)]
    if (curve := next(filter(None, curves), None)) is None:
        return None

    # Latency cannot be told from offset. Each clock is taken to have been right when its lag was
    # least, as just after it was set; but no latency is negative.
    latency_s = max(own.min(), 0) - max(camera.min(), 0)
    apart_s = curve(
        ((time_ns - first_ns) / 1e9 + np.median(own)).clip(0, (last_ns - first_ns) / 1e9)
    )
    if abs(camera.min()) > _SAME_CLOCK_S:
        latency_s = np.clip(0, apart_s.min(), apart_s.max())
    return ((apart_s - latency_s) * 1e9).round().astype(np.int64)
