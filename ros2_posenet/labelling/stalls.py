"""In a stream that is otherwise on time, spreads each backlog over the pause before it."""

import numpy as np

from ros2_posenet.config.labelling import BurstConfig
from ros2_posenet.labelling.periods import least_waits
from ros2_posenet.util.arrays import Array, runs


def spread_stalls(
    seconds: Array, periods: Array, hurried: Array, config: BurstConfig
) -> tuple[Array, Array]:
    """Return the even times and the doubtful messages. `hurried` marks the very short steps."""
    even = seconds.copy()
    doubtful = np.zeros(len(seconds), bool)
    steps = np.diff(seconds)
    for start, stop in runs(least_waits(seconds, periods, config.period) > 0):
        period = periods[start]
        count = stop - start
        in_a_burst = hurried[start:stop].any()
        paused = not start or steps[start - 1] > config.pause_periods * period
        if not (paused and (in_a_burst or _drains(steps, start, stop, period, config))):
            continue
        # The message at `stop` may have come with the backlog, and so be up to a period late.
        backlog = slice(start, stop + 1)
        elapsed_s = seconds[stop] - seconds[start - 1] if start else np.inf
        spare_periods = elapsed_s / period - (count + 1)
        none_lost = -config.loss_periods < spare_periods < 1
        if not (none_lost or (in_a_burst and spare_periods > 0)):
            doubtful[backlog] = in_a_burst or abs(spare_periods) < config.backlog_share * count
            continue
        following_s = seconds[stop + 1] if stop + 1 < len(seconds) else np.inf
        end_s = np.clip(following_s - period, seconds[stop] - period, seconds[stop])
        if none_lost:
            period = (end_s - seconds[start - 1]) / (count + 1)
        even[backlog] = end_s - period * np.arange(count, -1, -1)
        doubtful[backlog] = bool(start) and period * round(spare_periods) > config.harmless_s
    return even, doubtful


def _drains(steps: Array, start: int, stop: int, period: float, config: BurstConfig) -> bool:
    """Tell a backlog that drains slowly from a lost message or a frame rate that wavers."""
    if not start or stop == len(steps) or steps[start - 1] < config.min_stall_periods * period:
        return False
    before = steps[: start - 1][-config.anchor_window :]
    after = steps[stop:][: config.anchor_window]
    deviations = np.r_[before, after] / period - 1
    # Where many messages are lost the period is overestimated, and exact stamps seem to catch up.
    regular = abs(np.median(deviations)) < config.rate_change and np.abs(deviations).max() < 1
    return bool(regular and steps[start:stop].mean() < config.unhurried_periods * period)
