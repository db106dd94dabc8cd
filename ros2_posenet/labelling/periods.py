"""The local period of a stream whose stamps may be bursty, and how long its messages waited."""

import numpy as np
from scipy.ndimage import median_filter

from ros2_posenet.config.labelling import PeriodConfig
from ros2_posenet.util.arrays import Array


def local_periods(seconds: Array, config: PeriodConfig) -> Array | None:
    """Return the usual period around each step; None if the stamps hardly advance."""
    by_time = _periods_by_time(seconds, config)
    if by_time is None:
        return None
    # A tracker that is mostly silent, but exact while it sees the body, only looks bursty.
    by_count = _periods_by_count(seconds, config)
    silent = (by_count > config.min_period_s) & (by_count < config.silent_duty * by_time)
    return np.where(silent, by_count, by_time)


def _periods_by_count(seconds: Array, config: PeriodConfig) -> Array:
    span = min(config.span_messages, len(seconds) // 3)
    samples = (seconds[span:] - seconds[:-span]) / span
    usual = median_filter(samples, config.median_spans * span + 1)
    return np.pad(usual, (span // 2, span - 1 - span // 2), 'edge')


def _periods_by_time(seconds: Array, config: PeriodConfig) -> Array | None:
    """Sample the period by time, so that a burst or a backlog counts for as long as it lasts."""
    clock = np.r_[0, np.cumsum(np.diff(seconds).clip(max=config.max_pause_s))]
    ticks = np.arange(0, clock[-1], config.tick_s)
    latest = np.searchsorted(clock, ticks, 'right') - 1
    span = max(min(config.span_ticks, len(ticks) // 2), 1)
    advancing = latest[span:] > latest[:-span]
    if not advancing.any():
        return None
    first = latest[:-span][advancing]
    last = latest[span:][advancing]
    elapsed: Array = seconds[last] - seconds[first]
    count: Array = last - first
    usual = median_filter(elapsed / count, config.median_ticks, mode='reflect')
    centres = ticks[:-span][advancing] + span * config.tick_s / 2
    return np.interp(clock[:-1], centres, usual)


def least_waits(seconds: Array, periods: Array, config: PeriodConfig) -> Array:
    """Return how long each message waited, at least: the later ones came too soon after it."""
    lateness = seconds - np.r_[0, np.cumsum(periods * (1 - config.min_catch_up))]
    return lateness - np.minimum.accumulate(lateness[::-1])[::-1]
