"""Recovers a sensor's regular times from stamps that were given on arrival.

Arrival is never early, so the true times follow the earliest arrivals. A stream's *lateness* is its
arrival time less the sum of its periods. That rises in a stall and falls back as the backlog comes
through; where messages were lost it rises for good.

This module tells which kind of stream it is. One in which most messages waited goes to anchors.py,
and one that is on time but for its stalls goes to stalls.py.
"""

from dataclasses import dataclass

import numpy as np

from ros2_posenet.config.labelling import BurstConfig
from ros2_posenet.labelling.anchors import follow_anchors
from ros2_posenet.labelling.periods import least_waits, local_periods
from ros2_posenet.labelling.stalls import spread_stalls
from ros2_posenet.util.arrays import Array, runs


@dataclass(frozen=True, eq=False)
class EvenTimes:
    time_ns: Array
    doubtful: Array  # Messages next to a loss, which may be from before it or from after it.


def even_out(time_ns: Array, config: BurstConfig) -> EvenTimes | None:
    """Return None if the stamps show no bursts, jitter or stalls."""
    seconds = (time_ns - time_ns[0]) / 1e9
    steps = np.diff(seconds)
    if len(steps) < config.min_messages or steps.min() < 0:
        return None
    periods = local_periods(seconds, config.period)
    if periods is None:
        return None
    hurried = steps < config.hurried_periods * np.minimum(periods, np.median(periods))
    bursty = bool(hurried.mean() > config.bursty_share)
    if bursty and _on_grid(steps, config.bursty_grid_periods, config):
        return None  # Most messages were lost, that is all.
    if bursty or _jittery(seconds, periods, config):
        even, doubtful = _even_out_each_rate(seconds, periods, bursty, config)
    else:
        even, doubtful = spread_stalls(seconds, periods, hurried, config)
        if np.array_equal(even, seconds) and not doubtful.any():
            return None
    return EvenTimes(time_ns[0] + (even * 1e9).round().astype(np.int64), doubtful)


def _even_out_each_rate(
    seconds: Array, periods: Array, bursty: bool, config: BurstConfig
) -> tuple[Array, Array]:
    """Return the even times and the doubtful messages, by the anchors of each steady rate."""
    starts = seconds[:-1]
    before = np.interp(starts - config.rate_change_s, starts, periods)
    after = np.interp(starts + config.rate_change_s, starts, periods)
    # Where the rate changes there is no period to follow, only a bound.
    even = seconds - least_waits(seconds, np.minimum(before, after), config.period)
    doubtful = bursty | (seconds - even > config.harmless_s + np.median(periods))
    steady = np.abs(np.log(after / before)) < config.rate_change
    for start, stop in runs(steady):
        part = slice(start, stop + 1)
        even[part], doubtful[part] = follow_anchors(seconds[part], periods[start:stop], config)
    return even, doubtful


def _on_grid(steps: Array, tolerance: float, config: BurstConfig) -> bool:
    """Tell whether nearly every step is a whole number of periods."""
    shortest = float(np.quantile(steps, 1 - config.grid_quantile))
    if shortest < config.period.min_period_s:
        return False
    period = np.median(steps[steps < config.pause_periods * shortest])
    if not period:  # Repeated stamps.
        return False
    multiples = steps / period
    off_grid = np.abs(multiples - multiples.round())
    return bool(np.quantile(off_grid, config.grid_quantile) < tolerance)


def _jittery(seconds: Array, periods: Array, config: BurstConfig) -> bool:
    """Tell whether late messages are made up for by the next, which true stamps never are."""
    steps = np.diff(seconds)
    jitter_s = np.median(np.abs(np.diff(steps)))
    if jitter_s < max(config.min_jitter_s, config.min_jitter_periods * np.median(periods)):
        return False
    if _on_grid(steps, config.jittery_grid_periods, config):
        return False
    waits = least_waits(seconds, periods, config.period)[1:]
    stalled = (waits >= config.late_periods * periods) | (steps <= config.hurried_periods * periods)
    excess = (steps / periods - 1).clip(-1, 1) * ~stalled
    autocovariance = np.mean(excess[1:] * excess[:-1])
    return bool(autocovariance < config.jitter_correlation * np.mean(excess**2))
