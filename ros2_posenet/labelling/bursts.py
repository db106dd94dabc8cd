"""Recovers a sensor's even beat from stamps that were given on arrival.

Arrival is never early, so the true times follow the earliest arrivals.
"""

import itertools

import numpy as np
from scipy.ndimage import (
    grey_opening,
    maximum_filter1d,
    median_filter,
    minimum_filter1d,
    uniform_filter1d,
)

from ros2_posenet.core.arrays import Array, runs

_WINDOW = 25  # Messages.


def even_out(time_ns: Array) -> Array | None:
    """Return the evened times; None if the stamps show neither bursts nor jitter."""
    seconds = (time_ns - time_ns[0]) / 1e9
    step = np.diff(seconds)
    if len(step) < 30 or step.min() < 0 or not (pace := _pace(seconds)).min() > 0:
        return None
    # A lost message or a new frame rate never makes a step this short.
    hurried = step < 0.3 * np.minimum(pace, np.median(pace))
    if (bursty := hurried.mean() > 0.2) or _jittery(step, pace):
        even, size = seconds.copy(), 17 if bursty else 5  # One message in so many is on time.
        for start, stop in runs(~_lost(step, pace, size)):
            even[start : stop + 1] = _lower_envelope(seconds[start : stop + 1], pace[start], size)
    elif hurried.any():
        even = _spread_stalls(seconds, pace, hurried)
    else:
        return None
    return time_ns[0] + (even * 1e9).round().astype(np.int64)


def _pace(seconds: Array) -> Array:
    """Return the usual period around each step."""
    span = min(_WINDOW, len(seconds) // 3)
    pace = median_filter((seconds[span:] - seconds[:-span]) / span, 8 * span + 1, mode='reflect')
    return np.pad(pace, (span // 2, span - 1 - span // 2), 'edge')


def _jittery(step: Array, pace: Array) -> bool:
    """Tell whether late messages are made up for by the next, which true stamps never are."""
    if np.median(np.abs(np.diff(step))) < max(1e-3, 0.03 * np.median(pace)):
        return False
    beats = step / max(np.quantile(step, 0.1), 1e-9)
    if np.quantile(np.abs(beats - beats.round()), 0.9) < 0.03:
        return False  # Exact stamps, of which some were dropped.
    excess = (step / pace - 1).clip(-1, 1)
    return bool(np.mean(excess[1:] * excess[:-1]) < -0.2 * np.mean(excess**2))


def _spread_stalls(seconds: Array, pace: Array, hurried: Array) -> Array:
    """Spread each burst back over the pause before it, where the pause has room."""
    even = seconds.copy()
    for start, stop in runs(hurried):
        room = seconds[stop] - seconds[start - 1] if start else np.inf
        period = min(pace[start], room / (stop - start + 1))
        if period > 0.7 * pace[start]:
            even[start : stop + 1] = seconds[stop] - period * np.arange(stop - start, -1, -1)
    return even


def _lost(step: Array, pace: Array, size: int) -> Array:
    """Mark the steps at which the stream falls behind and does not catch up within `size`."""
    for _ in range(2):
        behind = np.r_[0, np.cumsum(step - pace)]
        before = minimum_filter1d(behind, size, mode='nearest', origin=size // 2)[:-1]
        after = minimum_filter1d(behind, size, mode='nearest', origin=-(size // 2))[1:]
        suspect = step * ((after - before > 0.7 * pace) & (step > 1.4 * pace))
        # A loss makes the pauses around it look guilty too.
        lost = suspect > np.maximum(0.99 * maximum_filter1d(suspect, 2 * size - 1), 0)
        lost |= suspect > size * pace
        pace = uniform_filter1d(step - lost * (after - before), 6 * _WINDOW)
    return lost


def _lower_envelope(seconds: Array, period: float, size: int) -> Array:
    """Return for each message the lowest chord between two of its neighbours."""
    even, count = seconds.copy(), len(seconds)
    for back, ahead in itertools.product(range(1, 2 * size + 1), repeat=2):
        if (span := back + ahead) < count:
            chord = (ahead * seconds[:-span] + back * seconds[span:]) / span
            np.minimum(even[back:-ahead], chord, out=even[back:-ahead])
    # Where no message comes near the envelope, it is the rate that rose.
    even += (grey_opening(seconds - even, size) - period * (size / 18) ** 2).clip(0)
    for n in reversed(range(min(size, count - 1))):  # The first have no chord to lean on.
        even[n] = min(even[n], even[n + 1] - 0.9 * period)
    return even
