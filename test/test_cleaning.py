"""Motion capture as labs really record it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ros2_posenet.config.labelling import MocapConfig
from ros2_posenet.data.labelled_set import Reason
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.labelling.cleaning import clean, without_placeholders
from ros2_posenet.labelling.template import find_static_intervals, template_at
from ros2_posenet.sim.sensors import lose_tracking, measure_poses
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.sim.vehicle import VEHICLE_FROM_CAMERA, Path3D
from ros2_posenet.util.arrays import unit
from test.helpers import T0

CONFIG = MocapConfig()
SECONDS = np.arange(0, 120, 0.04)
STAMPS = T0 + (SECONDS * 1e9).round().astype(np.int64)


def dive(seed=0):
    truth = Path3D(DiveSettings(seconds=120, seed=seed)).valve_from_vehicle(SECONDS)
    return truth, measure_poses(truth, np.random.default_rng(seed))


def track_of(poses):
    raw = without_placeholders(Trajectory(STAMPS, poses), CONFIG)
    return clean(raw, VEHICLE_FROM_CAMERA, np.zeros(3), CONFIG)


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


def measured_at(hertz, seed):
    seconds = np.arange(0, 20, 1 / hertz)
    truth = Path3D(DiveSettings(seconds=20, seed=seed)).valve_from_vehicle(seconds)
    stamps = T0 + (seconds * 1e9).round().astype(np.int64)
    return stamps, truth, measure_poses(truth, np.random.default_rng(seed))


def mistake(poses, where, degrees, metres, rng, count=1):
    """Give the body other axes in these samples: the same in all, or `count` different ones."""
    turn, shift = unit(rng.normal(size=(2, count, 3)))
    wrong = poses[where] @ Pose(exp_rotation(turn * np.radians(degrees)), shift * metres)
    poses.rotation[where], poses.xyz[where] = wrong.rotation, wrong.xyz


def judged(stamps, truth, poses):
    """Return which samples were kept, having checked that they are right."""
    track = clean(Trajectory(stamps, poses), VEHICLE_FROM_CAMERA, np.zeros(3), CONFIG)
    assert (np.nanmax(track.at(stamps).distance(truth), 1) < (0.006, 1)).all()
    return track.reason == Reason.LABELLED


@pytest.mark.parametrize('hertz', [25, 100])
@pytest.mark.parametrize(
    ('share', 'degrees', 'metres', 'least'),
    [(0.08, 180, 0, 0.95), (0.08, 20, 0, 0.9), (0.08, 0, 0.05, 0.9), (0.35, 90, 0.1, 0.5)],
)
def test_a_tracker_that_flickers_between_two_solutions(hertz, share, degrees, metres, least):
    stamps, truth, poses = measured_at(hertz, seed=20)
    rng = np.random.default_rng(20)
    mistake(poses, wrong := rng.random(len(stamps)) < share, degrees, metres, rng)
    assert judged(stamps, truth, poses)[~wrong].mean() > least


@settings(max_examples=40)
@given(st.integers(1, 4), st.floats(5, 180), st.booleans(), st.integers(0, 99))
def test_a_short_glitch_costs_only_itself(length, degrees, steady, seed):
    stamps, truth, poses = measured_at(25, seed)
    glitch, rng = slice(200, 200 + length), np.random.default_rng(seed)
    mistake(poses, glitch, degrees, 0.01, rng, 1 if steady else length)
    assert (~judged(stamps, truth, poses)).sum() <= length + 2


def test_a_mistaken_marker_is_found_however_long_it_lasts():
    stamps, truth, poses = measured_at(25, seed=21)
    mistake(poses, slice(200, 320), 0, 0.05, np.random.default_rng(21))
    assert np.flatnonzero(~judged(stamps, truth, poses)).tolist() == [*range(200, 320)]


def test_a_real_jolt_is_no_glitch():
    stamps, truth, _ = measured_at(25, seed=22)
    after = (np.arange(len(stamps)) - 250) / 3
    jolted = truth.plus(np.outer(after * np.exp(-(after**2) / 2), [0.03, 0, 0, 0, 0, 0.06]))
    assert judged(stamps, jolted, jolted).all()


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
    intervals = find_static_intervals(Trajectory(STAMPS, measured), CONFIG.template)
    found = template_at(intervals, STAMPS)
    assert len(intervals) == 2
    assert found.valid[~during(68, 74)].all()
    assert (np.nanmax(found.distance(truth), 1) < (3e-4, 0.02)).all()


@pytest.mark.parametrize(
    ('knots', 'moves'), [([30, 30.01, 60, 60.01], False), ([30, 32, 60, 62], True)]
)
def test_a_template_that_jumps_away_and_back_never_moved_but_one_that_is_pushed_did(knots, moves):
    still = Pose.stack([Pose.from_row([1, 2, 3, 0, 0.6, 0, 0.8])] * len(SECONDS))
    seen = still.plus(np.outer(np.interp(SECONDS, knots, [0, 0.1, 0.1, 0]), np.eye(6)[1]))
    measured = measure_poses(seen, np.random.default_rng(0))
    intervals = find_static_intervals(Trajectory(STAMPS, measured), CONFIG.template)
    found = template_at(intervals, STAMPS)
    assert np.nanmax(found.distance(seen if moves else still)[0]) < 3e-4
    assert found.valid.mean() > (0.9 if moves else 0.9999)
