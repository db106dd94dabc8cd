"""Recovers a sensor's even beat from stamps that were given on arrival.

Arrival is never early, so the true times follow the earliest arrivals. A stream is *behind* by its
arrival time less the sum of its periods. That rises in a stall and falls back as the backlog comes
through; where messages were lost it rises for good. *Anchors* are the messages that waited for
nothing, such as the last of each burst. The others are spaced evenly between them.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import grey_opening, median_filter, minimum_filter1d, uniform_filter1d

from ros2_posenet.util.arrays import Array, runs

_LEAST_MESSAGES = 30
_TICK_S = 0.25  # How often the period is sampled.
_SPAN_TICKS = 6  # What one sample of the period spans.
_MEDIAN_TICKS = 61  # Stalls and their backlogs must fill under half of this.
_LONGEST_PAUSE_S = 2.0  # A longer one counts as this long.
_SPAN_MESSAGES = 25
_SHORTEST_PERIOD_S = 0.0015  # A shorter step may be the spacing within a burst.
_MOSTLY_SILENT = 0.4  # The share of the time in which a stream runs.
_HURRIED = 0.3  # Of a period. A lost message or a new frame rate never makes a step this short.
_UNHURRIED = 0.8  # Of a period. The step after a message that was on time is at least this long.
_NEW_RATE = 0.15  # A change of the period by this share is no error of its estimate.
_SETTLE_S = 0.75  # How well the time of such a change is known.
_BURSTY_SHARE = 0.2  # Of the steps, hurried.
_SLOWEST_CATCH_UP = 0.1  # The share by which a backlog outruns the beat, at least.
_LATE = 2.0  # Periods. A message that waited longer is no anchor.
_LOSS = 0.6  # Periods. A lasting rise of this much is a lost message.
_HARMLESS_S = 0.015  # A time that may be off by more is doubtful.
_LEAST_STALL = 4.0  # Periods.
_NEARLY = 0.15  # Of its length. Fast steps that so nearly make up for a pause are its backlog.
_REACH = 8  # Anchors. One in so many is on time.


@dataclass(frozen=True, eq=False)
class Beat:
    time_ns: Array
    doubtful: Array  # Messages next to a loss, which may be from before it or from after it.


def even_out(time_ns: Array) -> Beat | None:
    """Return None if the stamps show no bursts, jitter or stalls."""
    seconds = (time_ns - time_ns[0]) / 1e9
    step = np.diff(seconds)
    if len(step) < _LEAST_MESSAGES or step.min() < 0 or (pace := _pace(seconds)) is None:
        return None
    hurried = step < _HURRIED * np.minimum(pace, np.median(pace))
    bursty = bool(hurried.mean() > _BURSTY_SHARE)
    if bursty and _on_exact_beat(step, tolerance=0.15):  # Most messages were lost, that is all.
        return None
    if bursty or _jittery(seconds, pace):
        before, after = (
            np.interp(seconds[:-1] + shift, seconds[:-1], pace) for shift in (-_SETTLE_S, _SETTLE_S)
        )
        # Where the rate changes there is no beat to follow, only a bound.
        even = seconds - _waited(seconds, np.minimum(before, after))
        doubtful = bursty | (seconds - even > _HARMLESS_S + np.median(pace))
        for start, stop in runs(np.abs(np.log(after / before)) < _NEW_RATE):
            part = slice(start, stop + 1)
            even[part], doubtful[part] = _follow_anchors(seconds[part], pace[start:stop])
    else:
        even, doubtful = _spread_stalls(seconds, pace, hurried)
        if np.array_equal(even, seconds) and not doubtful.any():
            return None
    return Beat(time_ns[0] + (even * 1e9).round().astype(np.int64), doubtful)


def _pace(seconds: Array) -> Array | None:
    """Return the usual period around each step; None if the stamps hardly advance."""
    if (by_time := _pace_by_time(seconds)) is None:
        return None
    # A tracker that is mostly silent, but exact while it sees the body, only looks bursty.
    span = min(_SPAN_MESSAGES, len(seconds) // 3)
    by_count = median_filter((seconds[span:] - seconds[:-span]) / span, 8 * span + 1)
    by_count = np.pad(by_count, (span // 2, span - 1 - span // 2), 'edge')
    silent = (by_count > _SHORTEST_PERIOD_S) & (by_count < _MOSTLY_SILENT * by_time)
    return np.where(silent, by_count, by_time)


def _pace_by_time(seconds: Array) -> Array | None:
    """Sample the period by time, so that a burst or a backlog counts for as long as it lasts."""
    clock = np.r_[0, np.cumsum(np.diff(seconds).clip(max=_LONGEST_PAUSE_S))]
    ticks = np.arange(0, clock[-1], _TICK_S)
    latest = np.searchsorted(clock, ticks, 'right') - 1
    span = max(min(_SPAN_TICKS, len(ticks) // 2), 1)
    first = latest[:-span]
    last = latest[span:]
    if not (some := last > first).any():
        return None
    first = first[some]
    last = last[some]
    elapsed: Array = seconds[last] - seconds[first]
    count: Array = last - first
    usual = median_filter(elapsed / count, _MEDIAN_TICKS, mode='reflect')
    return np.interp(clock[:-1], ticks[:-span][some] + span * _TICK_S / 2, usual)


def _on_exact_beat(step: Array, tolerance: float) -> bool:
    """Tell whether nearly every step is a whole number of periods."""
    shortest = float(np.quantile(step, 0.1))
    if shortest < _SHORTEST_PERIOD_S:
        return False
    beats = step / np.median(step[step < 1.5 * shortest])
    return bool(np.quantile(np.abs(beats - beats.round()), 0.9) < tolerance)


def _jittery(seconds: Array, pace: Array) -> bool:
    """Tell whether late messages are made up for by the next, which true stamps never are."""
    step = np.diff(seconds)
    calm = (_waited(seconds, pace)[1:] < _LATE * pace) & (step > _HURRIED * pace)  # No stalls.
    if np.median(np.abs(np.diff(step))) < max(1e-3, 0.03 * np.median(pace)):
        return False
    if _on_exact_beat(step, tolerance=0.03):
        return False
    excess = (step / pace - 1).clip(-1, 1) * calm
    return bool(np.mean(excess[1:] * excess[:-1]) < -0.2 * np.mean(excess**2))


def _waited(seconds: Array, expected_steps: Array) -> Array:
    """Return how long each message waited, at least: the later ones came too soon after it."""
    behind = seconds - np.r_[0, np.cumsum(expected_steps * (1 - _SLOWEST_CATCH_UP))]
    return behind - np.minimum.accumulate(behind[::-1])[::-1]


def _drains(step: Array, start: int, stop: int, period: float) -> bool:
    """Tell a backlog that drains slowly from a lost message or a frame rate that wavers."""
    if not start or stop == len(step) or step[start - 1] < _LEAST_STALL * period:
        return False
    around = np.r_[step[: start - 1][-_REACH:], step[stop:][:_REACH]] / period
    # Where many messages are lost the pace is too slow, and exact stamps seem to catch up.
    on_beat = abs(np.median(around) - 1) < _NEW_RATE and np.abs(around - 1).max() < 1
    return bool(on_beat and step[start:stop].mean() < _UNHURRIED * period)


def _spread_stalls(seconds: Array, pace: Array, hurried: Array) -> tuple[Array, Array]:
    """In a stream that is otherwise on time, spread each backlog over the pause before it."""
    even = seconds.copy()
    doubtful = np.zeros(len(seconds), bool)
    step = np.diff(seconds)
    for start, stop in runs(_waited(seconds, pace) > 0):
        period = pace[start]
        count = stop - start
        rushed = hurried[start:stop].any()
        paused = not start or step[start - 1] > 1.5 * period
        if not (paused and (rushed or _drains(step, start, stop, period))):
            continue
        # The message at `stop` may have come with the backlog, and so be up to a period late.
        spare = (seconds[stop] - seconds[start - 1]) / period - (count + 1) if start else np.inf
        whole = -_LOSS < spare < 1
        if whole or (rushed and spare > 0):
            following = seconds[stop + 1] if stop + 1 < len(seconds) else np.inf
            end = np.clip(following - period, seconds[stop] - period, seconds[stop])
            period = (end - seconds[start - 1]) / (count + 1) if whole else period
            even[start : stop + 1] = end - period * np.arange(count, -1, -1)
            doubtful[start : stop + 1] = bool(start) and period * round(spare) > _HARMLESS_S
        else:
            doubtful[start : stop + 1] = rushed or abs(spare) < _NEARLY * count
    return even, doubtful


def _follow_anchors(seconds: Array, pace: Array) -> tuple[Array, Array]:
    """Even out a stream in which most messages waited."""
    doubtful = np.zeros(len(seconds), bool)
    queue_empty = np.diff(seconds) > _UNHURRIED * pace
    prompt = queue_empty & (_waited(seconds, pace)[:-1] < _LATE * pace)
    if prompt.sum() < 2:
        return seconds, ~doubtful
    number = np.flatnonzero(np.r_[prompt, True])
    period = pace[prompt]
    period, slipped_s = _find_losses(seconds[number], number, period)

    even = np.empty(len(seconds))
    edges = [0, *(np.flatnonzero(slipped_s) + 1).tolist(), len(number)]
    for start, stop in itertools.pairwise(edges):
        anchors = number[start:stop]
        beat = period[max(start - 1, 0) : stop]
        envelope = _lower_envelope(seconds[anchors], anchors, beat[0], beat[-1])
        first = number[start - 1] + 1 if start else 0
        messages = np.arange(first, anchors[-1] + 1)
        leading = beat[0] * (anchors[0] - messages).clip(0)
        even[messages] = np.interp(messages, anchors, envelope) - leading
        doubtful[first : anchors[0] + 1] = start and abs(slipped_s[start - 1]) > _HARMLESS_S
    return np.minimum.accumulate(even[::-1])[::-1], doubtful


def _find_losses(seconds: Array, number: Array, period: Array) -> tuple[Array, Array]:
    """Return for each step between anchors a finer period, and the time that slipped there."""
    step = np.diff(seconds)
    count = np.diff(number)
    for least in (4 * _LOSS, _LOSS, _LOSS):  # Large losses first, as they would spoil the period.
        behind = np.r_[0, np.cumsum(step - period * count)]
        before = minimum_filter1d(behind, _REACH, mode='nearest', origin=(_REACH - 1) // 2)
        after = minimum_filter1d(behind, _REACH, mode='nearest', origin=-(_REACH // 2))
        rise = after[1:] - before[:-1]
        lost = (rise > least * period) & (np.diff(after) > 0.25 * least * period)
        # Over a long backlog, a fall means that the period changed or is not known well enough.
        lost |= (rise < -_LATE * period) & (count > _REACH * np.median(count))
        whole = ~(lost | np.r_[False, lost[:-1]])  # The anchor after a loss may itself be late.
        kept = uniform_filter1d(count * whole * 1.0, 4 * _REACH + 1)
        summed = uniform_filter1d(step * whole, 4 * _REACH + 1)
        period = np.divide(summed, kept, out=period.copy(), where=kept > 0.1)
    return period, rise * lost


def _lower_envelope(
    seconds: Array, number: Array, first_period: float, last_period: float
) -> Array:
    """Return for each anchor the lowest chord between two of its neighbours."""
    even = seconds.copy()
    count = len(seconds)
    for back, ahead in itertools.product(range(1, min(2 * _REACH, count)), repeat=2):
        if (span := back + ahead) < count:
            share = (number[back:-ahead] - number[:-span]) / (number[span:] - number[:-span])
            chord = seconds[:-span] + share * (seconds[span:] - seconds[:-span])
            np.minimum(even[back:-ahead], chord, out=even[back:-ahead])
    # Where no anchor comes near the envelope, it is the rate that rose.
    even += (grey_opening(seconds - even, _REACH) - 0.25 * first_period).clip(0)
    # The outer ones have no chord to lean on.
    for n in reversed(range(min(_REACH, count - 1))):
        even[n] = min(even[n], even[n + 1] - first_period * (number[n + 1] - number[n]))
    for n in range(max(count - _REACH, 1), count):
        even[n] = min(even[n], even[n - 1] + last_period * (number[n] - number[n - 1]))
    return even
