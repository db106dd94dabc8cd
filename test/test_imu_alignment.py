import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ros2_posenet.data.imu_log import read_imu_log
from ros2_posenet.geometry.pose import FORWARD_FROM_OPTICAL, Pose, exp_rotation
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.sensors.transform import Transform
from ros2_posenet.sim.tlog import write_tlog
from ros2_posenet.util.errors import ConfigError, DataError
from test.inertial_dive import (
    CAMERA_FROM_IMU,
    DOWN_IN_VALVE,
    Video,
    feel,
    roaming,
    to_ns,
)

PATH = roaming(3, 420)
LOG = feel(PATH, np.arange(0, 420, 0.1))
START_S = 234.567
VIDEO = Video.of(PATH, START_S, 60)


def mounted(source, camera_from_imu):
    camera = Transform.of(FORWARD_FROM_OPTICAL)
    imu = Transform.of(FORWARD_FROM_OPTICAL @ camera_from_imu)
    return Rig(imu=source, vehicle_from_camera=camera, vehicle_from_imu=imu)


def clock_errors_ms(imu, start_s):
    """Of samples of LOG, which their readings identify."""
    true_ns = dict(zip(LOG.gyro[:, 0].tolist(), LOG.stamp_ns.tolist(), strict=True))
    return (imu.stamp_ns - [true_ns[x] for x in imu.gyro[:, 0].tolist()] + to_ns(start_s)) / 1e6


def yawing(angles):
    def path(time_s):
        turns = exp_rotation(np.outer(angles(time_s), (0, 0, 1)))
        return Pose(turns, np.zeros((len(time_s), 3))) @ FORWARD_FROM_OPTICAL

    return path


def test_a_tlog_gives_the_clock_the_mount_gravity_and_the_scale(tmp_path):
    write_tlog(tmp_path / 'first', feel(roaming(4, 100), np.arange(0, 100, 0.1)))
    write_tlog(tmp_path / 'rebooted', LOG, uptime_s=3)
    path = tmp_path / 'dive.tlog'
    path.write_bytes((tmp_path / 'first').read_bytes() + (tmp_path / 'rebooted').read_bytes())
    found = VIDEO.calibrate(read_imu_log(path))

    truth = feel(PATH, found.imu.stamp_ns / 1e9 + START_S)
    assert np.std(found.imu.gyro - truth.gyro, 0).max() < 0.003
    assert_allclose(found.imu.stamp_ns[[0, -1]] / 1e9, (-2, 62), atol=0.2)
    assert np.less(found.rig.camera_from_imu.distance(CAMERA_FROM_IMU), (0.03, 0.3)).all()
    assert found.rig.vehicle_from_imu.pose.distance(Pose.identity()) == (0, 0)
    assert found.rig.camera.delay_s == found.rig.imu.delay_s == 0
    assert_allclose(found.gravity_in_valve, DOWN_IN_VALVE, atol=0.003)
    assert abs(found.scale - 1) < 2 * found.scale_sigma < 0.12
    assert not found.notes
    assert re.search(r'(9\.9|10\.[01]) .* degrees from its z axis', found.remarks[1])


def test_a_drifting_clock_is_followed_and_a_cut_is_left_out():
    video = Video.of(PATH, 10, 400, rate_hz=5)
    time_ns = video.time_ns - to_ns(0.9) * (video.time_ns > 360e9)
    fast = replace(LOG, stamp_ns=LOG.stamp_ns + LOG.stamp_ns // 2500 + 10**18)
    found = replace(video, time_ns=time_ns).calibrate(fast)
    assert found.alignment.drift == pytest.approx(4e-4, abs=2e-5)
    assert np.abs(clock_errors_ms(found.imu, 10)).max() < 3
    assert 355 < found.imu.stamp_ns[found.imu.stamp_ns < 398e9].max() / 1e9 < 365
    assert 'cut in the video' in found.notes[0]


def test_a_log_that_begins_during_a_video_with_gaps_and_wrong_poses():
    wrong = np.zeros((len(VIDEO.time_ns), 6))
    wrong[::70] = 0.3
    poses = VIDEO.valve_from_camera.plus(wrong).only(np.abs(VIDEO.time_ns - 40e9) > 3e9)
    found = replace(VIDEO, valve_from_camera=poses).calibrate(LOG[2500:])
    assert np.abs(clock_errors_ms(found.imu, START_S)).max() < 5
    assert not found.notes


@pytest.mark.parametrize(
    ('video', 'cause'),
    [
        (Video.of(roaming(5, 30), 0, 30), 'nowhere turns'),
        (Video.of(PATH, START_S, 3), 'do not share 5 s'),
        (Video.of(yawing(np.zeros_like), 0, 30), 'hardly turns'),
    ],
)
def test_a_log_without_a_match_names_the_cause(video, cause):
    with pytest.raises(DataError, match=f'dive.tlog cannot be aligned with dive.mp4: .*{cause}'):
        video.calibrate(LOG)


def test_repeated_motion_is_ambiguous():
    path = yawing(lambda t: 0.3 * np.sin(t) + 0.1 * np.sin(2 * t + 1))
    with pytest.raises(DataError, match='repetitive'):
        Video.of(path, 20, 30).calibrate(feel(path, np.arange(0, 90, 0.1)))


def test_yaw_alone_gives_the_tilt_and_assumes_the_rest():
    path = yawing(lambda t: PATH(t).xyz[:, 1])
    found = Video.of(path, 50, 60).calibrate(feel(path, np.arange(0, 150, 0.1)))
    assert found.alignment.offset_s == pytest.approx(50, abs=0.01)
    assert found.rig.camera_from_imu.distance(CAMERA_FROM_IMU)[1] < 1
    assert 'one axis only' in found.notes[0]
    assert found.scale is None


def test_a_topic_keeps_its_clock_and_the_camera_gets_the_delay():
    topic = LOG[2300:3000]
    rig = mounted({'topic': 'imu', 'delay_s': 0.01}, CAMERA_FROM_IMU)
    found = replace(VIDEO, time_ns=VIDEO.time_ns + to_ns(START_S + 0.15)).calibrate(topic, rig)
    assert found.rig.camera.delay_s == pytest.approx(0.16, abs=0.003)
    assert_allclose(clock_errors_ms(found.imu, 0), -10, atol=0.01)
    assert found.rig.model_copy(update={'camera': rig.camera}) == rig
    assert [each.verdict for each in found.findings][:2] == [
        'corrected',
        'kept: the recording agrees',
    ]


@pytest.mark.parametrize('known', [False, True])
def test_a_topic_without_a_match_is_kept_only_if_its_mount_is_known(known):
    rig = mounted({'topic': 'imu'}, CAMERA_FROM_IMU) if known else Rig(imu={'topic': 'imu'})
    found = VIDEO.calibrate(LOG[:600], rig)
    assert bool(found.rig.imu) == bool(found.imu) == known
    assert '/imu cannot be calibrated' in found.notes[0]


def test_a_mount_given_in_the_autopilots_axes_is_corrected():
    rig = mounted({'file': 'a.BIN'}, CAMERA_FROM_IMU @ Pose.from_row([0, 0, 0, 1, 0, 0, 0]))
    found = VIDEO.calibrate(LOG, rig)
    assert found.rig.vehicle_from_camera == rig.vehicle_from_camera
    assert np.less(found.rig.camera_from_imu.distance(CAMERA_FROM_IMU), (1e-6, 0.3)).all()
    assert 'turned 180 degrees' in found.notes[0]


@pytest.mark.parametrize(
    ('factor', 'said'),
    [(100, 'centimetres'), (1 / 0.0254, 'inches'), (0.7, r'0\.[67]'), (1.4, '1.[34]')],
)
def test_a_survey_of_the_wrong_scale_is_refused(factor, said):
    with pytest.raises(ConfigError, match=said):
        VIDEO.scaled(factor).calibrate(LOG[2300:3000])


@pytest.mark.parametrize('seed', range(4))
def test_noisy_poses_raise_no_false_alarm(seed):
    video = Video.of(PATH, 100 * seed, 30, seed, noise=(0.005 * 2**seed, 0.1))
    assert not video.calibrate(LOG).notes


def test_no_imu_and_no_gravity():
    assert VIDEO.calibrate(ImuSamples.empty(), Rig()).rig == Rig()
    found = VIDEO.calibrate(replace(LOG, accel=LOG.accel / 9.81))
    assert found.gravity_in_valve is found.scale is None
    assert 'm/s^2' in found.notes[0]
