"""Motion capture and clocks as labs really record them."""

import numpy as np
import pytest

from ros2_posenet.core.pose import Pose, exp_rotation
from ros2_posenet.core.trajectory import Trajectory
from ros2_posenet.data.labelled_set import Reason
from ros2_posenet.labelling.cleaning import clean, without_placeholders
from ros2_posenet.labelling.clocks import repair
from ros2_posenet.labelling.template import find_stands, template_at
from ros2_posenet.sim.sensors import lose_tracking, measure_poses
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.sim.vehicle import VEHICLE_FROM_CAMERA, Path3D
from test.helpers import T0

SECONDS = np.arange(0, 120, 0.04)
STAMPS = T0 + (SECONDS * 1e9).round().astype(np.int64)


def dive(seed=0):
    truth = Path3D(DiveSettings(seconds=120, seed=seed)).valve_from_vehicle(SECONDS)
    return truth, measure_poses(truth, np.random.default_rng(seed))


def track_of(poses):
    return clean(without_placeholders(Trajectory(STAMPS, poses)), VEHICLE_FROM_CAMERA, np.zeros(3))


def during(start, end):
    return (start <= SECONDS) & (end > SECONDS)


@pytest.mark.parametrize('seed', range(12))
def test_no_flip_survives_and_sound_samples_do(seed):
    truth, measured = dive(seed)
    poses, sound = lose_tracking(measured, SECONDS, 10, np.random.default_rng(seed))
    found = track_of(poses).at(STAMPS)
    assert np.nanmax(found.distance(truth)[1]) < 1
    assert found.valid[sound].mean() > 0.99


@pytest.mark.parametrize('axis', range(3))
@pytest.mark.parametrize(
    ('gap', 'flipped'), [((0, 0), (0, 20)), ((40, 55), (55, 90)), ((99, 100), (100, 120))]
)
def test_flips_at_either_end_and_after_a_long_gap_are_found(axis, gap, flipped):
    _, poses = dive()
    poses.rotation[during(*flipped)] @= exp_rotation(np.pi * np.eye(3)[axis])
    track = track_of(poses.only(~during(*gap)))
    assert (track.at(STAMPS).valid == ~(during(*flipped) | during(*gap))).all()
    assert track.why_missing(STAMPS[during(*flipped)][5:6]) == Reason.MOCAP_FLIPPED


def test_frozen_zero_and_stray_poses_give_no_label():
    truth, poses = dive()
    poses.xyz[500:540], poses.rotation[500:540] = poses.xyz[499], poses.rotation[499]
    poses.xyz[900:920], poses.rotation[900:920] = 0, np.eye(3)
    poses.xyz[1500] += 0.025
    track = track_of(poses)
    found = track.at(STAMPS)
    assert np.flatnonzero(~found.valid).tolist() == [*range(500, 540), *range(900, 920)]
    assert track.why_missing(STAMPS[[520, 910]]).tolist() == [Reason.MOCAP_FROZEN, Reason.MOCAP_GAP]
    assert np.nanmax(found.distance(truth)[0]) < 0.004


def test_smoothing_halves_noise_and_leaves_exact_poses_alone():
    truth, measured = dive()
    before, after = (
        np.median(p.distance(truth), 1) for p in (measured, track_of(measured).at(STAMPS))
    )
    assert (after < 0.55 * before).all()
    assert np.abs(track_of(truth).at(STAMPS).minus(truth)).max() < 1e-9


def test_the_template_ignores_flips_and_is_followed_when_moved():
    stood = Pose.from_row([1, 2, 3, 0, 0.6, 0, 0.8])
    truth = Pose.stack([stood] * len(SECONDS))
    truth.xyz[:, 0] += np.interp(SECONDS, [70.3, 71.5], [0, 0.012])
    measured = measure_poses(truth, np.random.default_rng(0))
    measured.rotation[during(10, 30)] @= exp_rotation(np.array([np.pi, 0, 0]))
    stands = find_stands(Trajectory(STAMPS, measured))
    found = template_at(stands, STAMPS)
    assert len(stands) == 2
    assert found.valid[~during(68, 74)].all()
    assert (np.nanmax(found.distance(truth), 1) < (3e-4, 0.02)).all()


@pytest.mark.parametrize(
    ('knots', 'moves'), [([30, 30.01, 60, 60.01], False), ([30, 32, 60, 62], True)]
)
def test_a_template_that_jumps_away_and_back_never_moved_but_one_that_is_pushed_did(knots, moves):
    still = Pose.stack([Pose.from_row([1, 2, 3, 0, 0.6, 0, 0.8])] * len(SECONDS))
    seen = still.plus(np.outer(np.interp(SECONDS, knots, [0, 0.1, 0.1, 0]), np.eye(6)[1]))
    stands = find_stands(Trajectory(STAMPS, measure_poses(seen, np.random.default_rng(0))))
    found = template_at(stands, STAMPS)
    assert np.nanmax(found.distance(seen if moves else still)[0]) < 3e-4
    assert found.valid.mean() > (0.9 if moves else 0.9999)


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
    assert (repair(STAMPS - 7 * 10**12, received, 5_000_000).time_ns == STAMPS).all()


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
