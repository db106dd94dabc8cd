"""Delays, mounts and units that are not as the rig says. The fixes are the truth plus noise."""

import numpy as np
import pytest

from benchmarks import real_imu
from ros2_posenet.config.fusion import FilterNoise
from ros2_posenet.config.model import ModelConfig
from ros2_posenet.estimation.inertial import Inertial
from ros2_posenet.geometry.covariance import expected_error
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.limits import Limits
from ros2_posenet.localization.motion import Motion
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.self_calibration.imu_calibrator import DISAGREE, STILL_GYRO
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.sensors.transform import Transform
from ros2_posenet.sim.sensors import measure_imu
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.sim.vehicle import Path3D
from test.test_filter import MOUNT, NOISE, WORLD_FROM_VALVE

SIGMA = np.repeat([1e-4, 2e-4], 3)
FRAME_S, IMU_S = np.arange(0, 9, 1 / 15), np.arange(-1, 10, 0.02)
PATH = Path3D(DiveSettings(seconds=10, seed=7)).valve_from_camera
DEGREES = 180 / np.pi


def rig_of(camera_from_imu):
    return Rig.model_validate(
        {
            'camera': {'topic': '/image'},
            'imu': {'topic': '/imu'},
            'vehicle_from_camera': Transform.of(Pose.identity()),
            'vehicle_from_imu': Transform.of(camera_from_imu),
        }
    )


def feed(inertial, stamps, fixes, imu_ns, samples):
    """Return the results, and the times that they are stamped with."""
    motion, results, times = Motion(), [], []
    arrivals = ImuSamples(imu_ns, *np.hsplit(samples, 2)).arrivals(stamps)
    for stamp_ns, seen, arrived in zip(stamps.tolist(), fixes, arrivals, strict=True):
        for sample in arrived:
            inertial.add_sample(*sample)
        inertial.prepare()
        if isinstance(seen, Fix):
            motion.add(stamp_ns, seen)
        results.append(inertial.add_frame(stamp_ns, seen, motion, None))
        times.append(stamp_ns / 1e9 - inertial.camera_delay_s)
    return Answers.of(results), np.array(times)


class Flight:
    """The last second is blind."""

    def __init__(self, late_s=0.0, mount=MOUNT, change=lambda imu: imu, path=PATH, limits=None):
        rng = np.random.default_rng(0)
        samples = change(measure_imu(lambda t: WORLD_FROM_VALVE @ path(t) @ MOUNT, IMU_S, rng))
        noisy = path(FRAME_S).inverse().plus(rng.normal(0, SIGMA, (len(FRAME_S), 6)))
        fixes = [Fix(noisy[n], np.diag(SIGMA**2)) for n in range(120)] + [Rejected('silt')] * 15
        self.inertial = Inertial(rig_of(mount), NOISE, None, limits or Limits(), ModelConfig())
        stamps, imu_ns = ((1e9 * s).round().astype(int) for s in (FRAME_S + late_s, IMU_S))
        self.answers, times = feed(self.inertial, stamps, fixes, imu_ns, samples)
        self.metres = self.answers.poses.distance(path(times).inverse())[0]
        self.claims = np.array([expected_error(each)[0] for each in self.answers.covariance])
        self.delays_s = self.inertial.camera_delay_s, self.inertial.imu_delay_s
        self.found = self.inertial.calibrator.in_use

    def assert_mended(self, from_frame=75, coasted=8):
        assert (self.metres[from_frame:120] < 0.001).all()
        assert (self.metres[120 : 120 + coasted] < 0.008).all()  # It coasts again.
        assert not (self.metres[1:] > 0.05).any()
        assert (self.metres > 3 * self.claims)[10:].sum() <= 4  # A delay shows only in a turn.
        assert not self.inertial.vision_only


def test_a_sound_rig_stays_as_given_and_loses_no_pose():
    flight = Flight()
    assert flight.found is flight.inertial.calibrator.given
    assert flight.answers.poses.valid.all()
    flight.assert_mended(0)


@pytest.mark.parametrize('seed', range(4))
def test_gaps_in_the_imu_leave_a_sound_rig_as_given(seed):
    path = Path3D(DiveSettings(seconds=10, seed=seed)).valve_from_camera
    silent = ((IMU_S % 3) > 2)[:, None]
    flight = Flight(path=path, change=lambda imu: np.where(silent, np.nan, imu))
    assert flight.found is flight.inertial.calibrator.given


def test_a_vehicle_at_rest_keeps_its_rig_and_its_poses():
    flight = Flight(path=lambda t: PATH(0 * t))
    assert flight.found is flight.inertial.calibrator.given
    assert flight.answers.poses.valid[:125].all()


@pytest.mark.parametrize('late_s', [0.02, 0.12, 0.5])
def test_the_cameras_delay_is_found(late_s):
    flight = Flight(late_s)
    assert flight.delays_s == pytest.approx((late_s, 0), abs=0.005)
    flight.assert_mended()


def test_stamps_that_jitter_cost_few_poses_and_are_owned_up_to():
    flight = Flight(np.random.default_rng(0).uniform(-0.015, 0.015, len(FRAME_S)))
    assert flight.answers.poses.valid[:120].mean() > 0.95
    assert (flight.metres[:120] > 3 * flight.claims[:120]).sum() <= 2


def test_an_imu_that_stamps_late_leaves_the_images_stamps_alone():
    assert Flight(-0.08).delays_s == pytest.approx((0, 0.08), abs=0.004)


@pytest.mark.parametrize('jump_s', [0.015, 2 / 15, 0.3])
def test_a_delay_that_jumps_is_followed(jump_s):
    flight = Flight(jump_s * (FRAME_S > 2.5))
    assert flight.found.delay_s == pytest.approx(jump_s, abs=0.005)
    flight.assert_mended(90)


@pytest.mark.parametrize('degrees', [(10, 0, 0), (0, 0, -30), (180, 0, 0)])
def test_a_wrong_mount_is_found_with_or_without_a_delay(degrees):
    turn = exp_rotation(np.radians(degrees))
    given = Pose(turn @ MOUNT.rotation, MOUNT.xyz if 180 in degrees else turn @ MOUNT.xyz)
    flight = Flight(0.1 * (10 in degrees), mount=given)
    metres, off = flight.inertial.fusion.camera_from_imu.distance(MOUNT)
    assert (metres < 0.004, off < 1.2) == (True, True)
    flight.assert_mended(coasted=3)  # Either may have been turned, so the lever arm is in doubt.


@pytest.mark.parametrize(('gyro', 'accel'), [(DEGREES, 1), (1, -1), (DEGREES, -1 / 9.81), (2, 1)])
def test_other_units_are_found(gyro, accel):
    flight = Flight(change=lambda imu: imu * np.repeat([gyro, accel], 3))
    assert flight.found.gyro_scale == pytest.approx(1 / gyro, rel=0.01)
    assert flight.inertial.fusion.accel_sign.sign == np.sign(accel)
    flight.assert_mended()


def test_left_handed_axes_are_found_and_never_mislead():
    flight = Flight(change=lambda imu: -imu)
    assert flight.found.gyro_scale == -1
    flight.assert_mended()


def test_a_mount_that_is_too_little_off_for_the_gyro_to_show_is_learned_by_the_filter():
    turn = exp_rotation(np.radians([0.8, 0, -0.8]))
    flight = Flight(mount=Pose(MOUNT.rotation @ turn.T, MOUNT.xyz))
    fusion = flight.inertial.fusion
    learned = fusion.camera_from_imu.rotation @ exp_rotation(fusion.state.misalignment)
    assert Pose(learned, MOUNT.xyz).distance(MOUNT)[1] < 0.5
    assert not (flight.metres > 3 * flight.claims)[120:].any()


@pytest.mark.parametrize('gains', [(DEGREES, 1), (1, -1), (1, 1 / 9.81)])
def test_units_that_change_while_coasting_end_the_coasting(gains):
    later = (IMU_S > 8.2)[:, None]
    flight = Flight(change=lambda imu: imu * np.where(later, np.repeat(gains, 3), 1))
    assert flight.answers.poses.valid[:123].all()
    assert np.nanmax(flight.metres) < 0.005


def test_an_imu_that_sticks_while_coasting_ends_the_coasting():
    flight = Flight(change=lambda imu: imu[np.minimum(np.arange(len(imu)), 455)])
    assert not flight.answers.poses.valid[127:].any()


def test_a_dead_gyro_is_named_and_leaves_vision():
    flight = Flight(change=lambda imu: imu * (0, 0, 0, 1, 1, 1))
    assert flight.inertial.vision_only == STILL_GYRO
    assert flight.answers.poses.valid.tolist()[15:] == [True] * 105 + [False] * 15


def test_where_it_cannot_tell_which_is_wrong_nothing_is_published():
    flight = Flight(change=lambda imu: imu[::-1])  # As another vehicle's, or seconds late.
    assert set(flight.answers.reasons[75:120]) == {DISAGREE}


def test_a_vehicle_that_is_shoved_and_then_rests_gets_its_poses_and_its_imu_back():
    def path(time_s):
        return PATH(0 * time_s).plus(np.outer(time_s > 2, [0, 0.05, 0, 0, 0, 0]))

    flight = Flight(path=path, change=lambda imu: np.where(np.abs(imu) > 20, 0, imu))
    assert flight.found is flight.inertial.calibrator.given
    assert (flight.metres[60:125] < 0.005).all()


def test_the_coasting_limit_is_kept():
    for seconds, frames in ((0, 0), (0.3, 4)):
        assert Flight(limits=Limits(max_coast_s=seconds)).answers.poses.valid.sum() == 120 + frames


@pytest.mark.parametrize(('late_s', 'degrees'), [(0, 0), (0.2, 10)])
def test_real_imus_are_aligned(real, late_s, degrees):
    turn = Pose(exp_rotation(np.radians([degrees, 0, 0])), np.zeros(3))
    for name, episode in real_imu.episodes(real):
        part, imu = slice(len(episode.seen) // 2, len(episode.seen) // 2 + 120), episode.imu
        stamps = episode.time_ns[part] + round(1e9 * late_s)
        imu = imu[imu.stamp_ns > stamps[0] - 10**9]
        inertial = Inertial(
            rig_of(turn @ episode.camera_from_imu), FilterNoise(), None, Limits(), ModelConfig()
        )
        truth = episode.labels[part]
        fixes = [
            Fix(truth[n], 1e-6 * np.eye(6)) if valid else Rejected('gap')
            for n, valid in enumerate(truth.valid)
        ]
        feed(inertial, stamps, fixes, imu.stamp_ns, np.c_[imu.gyro, imu.accel])
        assert inertial.calibrator.in_use.delay_s == pytest.approx(late_s, abs=0.015), name
        assert inertial.fusion.camera_from_imu.distance(episode.camera_from_imu)[1] < 2.5, name
        assert not inertial.vision_only, name
