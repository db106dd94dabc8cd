"""Stamps as drivers and links really give them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ros2_posenet.config.labelling import ClockConfig
from ros2_posenet.labelling import clocks
from test.helpers import T0
from test.test_cleaning import SECONDS, STAMPS, during

CONFIG = ClockConfig()


def repair(stamp_ns, received_ns, camera=None):
    return clocks.repair(stamp_ns, received_ns, CONFIG, camera)


def spread_ms(timeline, truth_ns):
    error = (timeline.time_ns - truth_ns) / 1e6
    return np.quantile(np.abs(error - np.median(error)), 0.95)


@pytest.mark.parametrize('lost', [slice(0), slice(1000, 1030)])
@pytest.mark.parametrize('flush_s', [0.09, 0.2, 0.33])
def test_bursts_are_evened_out(flush_s, lost):
    truth = np.delete(STAMPS, lost)
    flush_ns = round(flush_s * 1e9)
    arrived = -(-truth // flush_ns) * flush_ns + np.arange(len(truth)) % 20 * 1000
    arrived = np.maximum.accumulate(arrived)
    assert spread_ms(repair(arrived, arrived), truth) < 3


def test_jitter_on_arrival_is_evened_out():
    arrived = STAMPS + np.random.default_rng(0).exponential(6e6, len(STAMPS)).astype(np.int64)
    arrived = np.maximum.accumulate(arrived)
    assert spread_ms(repair(arrived, arrived), STAMPS) < 2.5


def test_true_stamps_with_a_changing_rate_and_lost_frames_are_left_alone():
    steps = np.repeat([40, 66, 50, 200, 40], 100) * 10**6
    stamps = np.delete(T0 + steps.cumsum(), [30, 31, 150, 420])
    timeline = repair(stamps, stamps + 10**7)
    assert (timeline.time_ns == stamps).all()
    assert not timeline.problems


def test_zero_stamps_jumps_and_other_clocks_are_mended():
    received = STAMPS + 5_000_000
    assert (repair(0 * STAMPS, received).stamp_ns == received).all()
    assert (repair(STAMPS * ~during(5, 9), received).time_ns == STAMPS).all()
    assert (repair(STAMPS + 30 * 10**9 * during(0, 20), received).time_ns == STAMPS).all()
    assert (
        repair(STAMPS - 7 * 10**12, received).moved_to(5_000_000, CONFIG).time_ns == STAMPS
    ).all()


def test_a_stall_is_spread_back_and_gaps_are_no_bursts():
    arrived = STAMPS.copy()
    arrived[700:712] = STAMPS[712] - np.arange(12, 0, -1)
    keep = ~(during(50, 52) | during(52.5, 54) | during(54.4, 56))
    assert np.abs(repair(arrived[keep], arrived[keep]).time_ns - STAMPS[keep]).max() < 1e5
    assert not repair(STAMPS[keep], STAMPS[keep]).problems


def test_jitter_with_a_changing_rate_is_not_made_worse():
    truth = T0 + (np.repeat([40, 66, 45], 300) * 10**6).cumsum()
    arrived = truth + np.random.default_rng(0).exponential(4e6, len(truth)).astype(np.int64)
    error_ms = (repair(arrived, arrived).time_ns - truth) / 1e6
    assert np.abs(error_ms).mean() < 3
    assert np.abs(error_ms).max() < 25


def to_ns(seconds):
    return T0 + (seconds * 1e9).round().astype(np.int64)


@pytest.mark.parametrize('hertz', [25, 100])
@pytest.mark.parametrize('flush_s', [0.001, 0.09, 0.37])
@pytest.mark.parametrize('dropped', [slice(0), slice(-10), slice(10, None)])
def test_stalls_among_bursts_are_spread_back_or_their_messages_not_used(hertz, flush_s, dropped):
    """A full queue drops nothing, its oldest messages, or its newest."""
    truth = np.arange(0, 60, 1 / hertz)
    arrived, kept = np.ceil(truth / flush_s) * flush_s, np.ones(len(truth), bool)
    for start, length in ((9.3, 0.9), (24.1, 2.2), (41.7, 1.4)):
        held = np.flatnonzero((arrived > start) & (arrived < start + length))
        arrived[held], kept[held[dropped]] = start + length, False
    timeline = repair(to_ns(arrived[kept]), to_ns(arrived[kept]))
    error_ms = (timeline.time_ns - to_ns(truth[kept]))[~timeline.doubtful] / 1e6
    assert np.abs(error_ms).max() < max(15, 500 / hertz)  # Half a period, beside a loss.
    assert timeline.doubtful.mean() < (0.01 if kept.all() else 0.06)


@given(st.sampled_from([10, 25, 100]), st.floats(0, 0.8), st.floats(0, 2.5), st.integers(0, 999))
def test_exact_stamps_are_left_alone_however_many_are_lost(hertz, share, spell_s, seed):
    """Messages are lost one by one, or in spells."""
    seconds = np.arange(0, 60, 1 / hertz)
    spell = (seconds // max(spell_s, 1 / hertz)).astype(int)
    stamps = to_ns(seconds[np.random.default_rng(seed).random(len(seconds))[spell] >= share])
    timeline = repair(stamps, stamps + 10**7)
    assert (timeline.time_ns == stamps).all()
    assert not timeline.doubtful.any()


@pytest.mark.parametrize('seed', range(30, 36))
def test_a_frame_rate_that_wavers_with_the_light_is_left_alone(seed):
    rng = np.random.default_rng(seed)
    periods_s = 0.05 * np.exp(rng.normal(0, 0.03, 1500).cumsum()).clip(0.6, 1.5)
    stamps = to_ns(periods_s.cumsum())[rng.random(1500) > 0.03]
    assert not repair(stamps, stamps + 10**7).problems


def test_a_backlog_that_drains_slowly_is_spread_back():
    arrived = SECONDS.copy()
    arrived[700:760] = np.linspace(SECONDS[730], SECONDS[760], 60, endpoint=False)
    assert np.abs(repair(to_ns(arrived), to_ns(arrived)).time_ns - STAMPS).max() < 1e6


def timed_against_the_camera(tracker_s, camera_s=0.0, recorder_s=0.0, latency_s=0.002):
    """Return how far off the camera's clock the poses end up. Arguments are the clocks' errors."""
    rng = np.random.default_rng(0)
    jitter_s, camera_jitter_s = rng.exponential(0.001, (2, len(SECONDS)))
    frames = to_ns(SECONDS + camera_s), to_ns(SECONDS + recorder_s + 0.15 + camera_jitter_s)
    received = to_ns(SECONDS + recorder_s + latency_s + jitter_s)
    poses = repair(to_ns(SECONDS + tracker_s), received, repair(*frames))
    return (poses.time_ns - frames[0]) / 1e9


@pytest.mark.parametrize(
    'error_s',
    [3e-4 * SECONDS, -3e-4 * SECONDS, 1e-4 * (SECONDS - 60), 0.02 * np.sin(SECONDS / 30)],
    ids=['gains', 'loses', 'crosses', 'wanders'],
)
def test_a_drifting_tracker_is_followed(error_s):
    assert np.abs(timed_against_the_camera(error_s)).max() < 0.003


def test_a_drifting_camera_is_followed():
    assert np.abs(timed_against_the_camera(0.0, camera_s=-3e-4 * SECONDS)).max() < 0.003


def test_what_only_looks_like_drift_is_left_alone():
    assert not timed_against_the_camera(0.0, recorder_s=3e-4 * SECONDS).any()
    assert not timed_against_the_camera(0.0, latency_s=0.002 + 0.04 * during(70, 120)).any()
    assert not timed_against_the_camera(0.0, latency_s=0.002 + 0.01 * SECONDS).any()
