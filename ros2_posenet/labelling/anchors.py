"""Evens out a stream in which most messages waited, along the lower envelope of their arrivals.

*Anchors* are the messages that waited for nothing, such as the last of each burst. The others are
spaced evenly between them.
"""

import itertools

import numpy as np
from scipy.ndimage import grey_opening, minimum_filter1d, uniform_filter1d

from ros2_posenet.config.labelling import BurstConfig
from ros2_posenet.labelling.periods import least_waits
from ros2_posenet.util.arrays import Array

_MIN_MEAN_COUNT = 0.1  # Messages a step. A window with fewer holds only losses.


def follow_anchors(seconds: Array, periods: Array, config: BurstConfig) -> tuple[Array, Array]:
    """Return the even times and the doubtful messages."""
    queue_empty = np.diff(seconds) > config.unhurried_periods * periods
    waits = least_waits(seconds, periods, config.period)[:-1]
    on_time = queue_empty & (waits < config.late_periods * periods)
    if on_time.sum() < 2:
        return seconds, np.ones(len(seconds), bool)
    anchors = np.flatnonzero(np.r_[on_time, True])
    periods, lost_s = _find_losses(seconds[anchors], anchors, periods[on_time], config)

    even = np.empty(len(seconds))
    doubtful = np.zeros(len(seconds), bool)
    edges = [0, *(np.flatnonzero(lost_s) + 1).tolist(), len(anchors)]
    for start, stop in itertools.pairwise(edges):  # From one loss to the next.
        own = anchors[start:stop]
        own_periods = periods[max(start - 1, 0) : stop]
        envelope = _lower_envelope(seconds[own], own, own_periods, config)
        first = anchors[start - 1] + 1 if start else 0
        messages = np.arange(first, own[-1] + 1)
        before_first_s = own_periods[0] * (own[0] - messages).clip(0)
        even[messages] = np.interp(messages, own, envelope) - before_first_s
        doubtful[first : own[0] + 1] = start and abs(lost_s[start - 1]) > config.harmless_s
    return np.minimum.accumulate(even[::-1])[::-1], doubtful


def _find_losses(
    seconds: Array, anchors: Array, periods: Array, config: BurstConfig
) -> tuple[Array, Array]:
    """Return for each step between anchors a finer period, and the time that was lost there."""
    steps = np.diff(seconds)
    counts = np.diff(anchors)
    window = config.anchor_window
    averaged = config.period_windows * window + 1
    long_backlog = counts > window * np.median(counts)
    for least in (config.large_loss_periods, config.loss_periods, config.loss_periods):
        lateness = np.r_[0, np.cumsum(steps - periods * counts)]
        before = minimum_filter1d(lateness, window, mode='nearest', origin=(window - 1) // 2)
        after = minimum_filter1d(lateness, window, mode='nearest', origin=-(window // 2))
        rise = after[1:] - before[:-1]
        sudden = np.diff(after) > config.loss_step_share * least * periods
        lost = sudden & (rise > least * periods)
        # Over a long backlog, a fall means that the period changed or is not known well enough.
        lost |= long_backlog & (rise < -config.late_periods * periods)
        intact = ~(lost | np.r_[False, lost[:-1]])  # The anchor after a loss may itself be late.
        mean_count = uniform_filter1d((counts * intact).astype(float), averaged)
        mean_step = uniform_filter1d(steps * intact, averaged)
        known = mean_count > _MIN_MEAN_COUNT
        periods = np.divide(mean_step, mean_count, out=periods.copy(), where=known)
    return periods, rise * lost


def _lower_envelope(seconds: Array, anchors: Array, periods: Array, config: BurstConfig) -> Array:
    """Return for each anchor the lowest chord between two of its neighbours."""
    window = config.anchor_window
    even = seconds.copy()
    count = len(seconds)
    for back, ahead in itertools.product(range(1, min(2 * window, count)), repeat=2):
        span = back + ahead
        if span < count:
            share = (anchors[back:-ahead] - anchors[:-span]) / (anchors[span:] - anchors[:-span])
            chord = seconds[:-span] + share * (seconds[span:] - seconds[:-span])
            np.minimum(even[back:-ahead], chord, out=even[back:-ahead])
    # Where no anchor comes near the envelope, it is the rate that rose.
    clearance_s = grey_opening(seconds - even, window)
    even += (clearance_s - config.envelope_slack_periods * periods[0]).clip(0)
    # The outer anchors have no chord to lean on.
    for n in reversed(range(min(window, count - 1))):
        even[n] = min(even[n], even[n + 1] - periods[0] * (anchors[n + 1] - anchors[n]))
    for n in range(max(count - window, 1), count):
        even[n] = min(even[n], even[n - 1] + periods[-1] * (anchors[n] - anchors[n - 1]))
    return even
