"""Self-calibration, on a simulated dive whose faults are known."""

from dataclasses import replace

import numpy as np
import pytest

from ros2_posenet.config.labelling import ImuFitConfig, MocapConfig
from ros2_posenet.data.bag_writer import BagWriter
from ros2_posenet.data.labelled_set import Reason
from ros2_posenet.data.tum import write_tum
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.labelling.cleaning import clean
from ros2_posenet.labelling.imu_calibration import calibrate_imu
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sensors.rig import load_rig
from ros2_posenet.sensors.transform import Transform
from ros2_posenet.sim.dive import Dive
from ros2_posenet.sim.render import Renderer, make_camera
from ros2_posenet.sim.sensors import measure_imu, measure_poses
from ros2_posenet.sim.settings import DiveSettings, Faults
from ros2_posenet.sim.tlog import write_tlog
from ros2_posenet.sim.vehicle import VEHICLE_FROM_CAMERA, VEHICLE_FROM_IMU, Path3D
from ros2_posenet.util.errors import BagError, ConfigError
from test.conftest import DIVE
from test.helpers import at, label
from test.inertial_dive import feel
from test.short_dive import write_start
from test.test_qtm import qtm_text

MOCAP_S = np.arange(-1, DIVE.seconds + 1, 0.04)
SHORT = 240  # Frames. They get the smallest map that calibration builds.


def changed(rig, **changes):
    return rig.model_dump(exclude_none=True) | changes


def median_error(data, truth):
    metres, degrees = np.nanmedian(data.camera_from_valve.distance(truth), 1)
    return 1e3 * metres, degrees


def write_plain_bag(path, camera, frames, frame_s, valve_from_vehicle, mocap_s=MOCAP_S):
    """The world is the valve frame, and the camera is on VEHICLE_FROM_CAMERA."""
    rows = measure_poses(valve_from_vehicle, np.random.default_rng(0)).row()
    with BagWriter(path) as bag:
        bag.write('/info', at(0), bag.camera_info(at(0), camera))
        for t, row in zip(mocap_s, rows, strict=True):
            bag.write('/rov', at(t), bag.pose_stamped(at(t), row))
        for t, frame in zip(frame_s, frames, strict=True):
            bag.write('/image', at(t), bag.image(at(t), frame))
    return {
        'camera': {'topic': '/image', 'info_topic': '/info'},
        'mocap': {'vehicle': {'topic': '/rov'}},
        'vehicle_from_camera': Transform.of(VEHICLE_FROM_CAMERA),
    }


def test_delays_and_mounts_are_recovered_through_gaps_and_flips(tmp_path, jpegs, truth):
    faults = Faults(
        camera_delay_s=0.163,
        imu_delay_s=0.03,
        mount_error_deg=2,
        mount_error_m=0.02,
        gaps_per_minute=4,
    )
    dive = Dive(DIVE.model_copy(update={'faults': faults}))
    dive.write(tmp_path, jpegs)
    data = label([tmp_path / 'bag'], tmp_path, dive.rig())
    rig = load_rig(tmp_path / 'set.rig.yaml')
    assert rig == data.segments[0].rig
    assert rig.camera.delay_s == pytest.approx(0.163, abs=0.002)
    assert rig.imu.delay_s == pytest.approx(0.03, abs=0.005)
    assert rig.vehicle_from_imu.pose.distance(VEHICLE_FROM_IMU)[1] < 0.5
    assert rig.template_from_valve == dive.rig().template_from_valve
    assert np.less(median_error(data, truth.poses), (3, 0.15)).all()
    assert np.nanmax(data.camera_from_valve.distance(truth.poses)[1]) < 1
    assert '163.' in (page := (tmp_path / 'set.report.html').read_text()) or '162.' in page


def test_a_right_rig_is_kept_but_an_upside_down_imu_is_not(tmp_path, jpegs, dive_set):
    given = write_start(tmp_path, jpegs, SHORT)
    rig = changed(given, vehicle_from_imu={'xyz': [0.2, 0.11, 0.09]})
    data = label([tmp_path / 'bag'], tmp_path, rig)
    assert (data.camera_from_valve.row() == dive_set.camera_from_valve[:SHORT].row()).all()
    assert (data.segments[0].camera, data.segments[0].lens_checked) == (make_camera(640), True)
    assert data.segments[0].rig.camera.intrinsics is None
    assert data.segments[0].rig.vehicle_from_imu.pose.distance(VEHICLE_FROM_IMU)[1] < 0.5


def test_an_imu_that_is_on_time_but_askew_is_corrected():
    dive = Dive(DiveSettings(seconds=60, faults=Faults(mount_error_deg=3)))
    path, imu_s = Path3D(dive.settings), np.arange(0, 60, 0.02)
    rng, stamps = np.random.default_rng(0), (imu_s * 1e9).astype(np.int64)
    samples = measure_imu(lambda t: path.valve_from_vehicle(t) @ VEHICLE_FROM_IMU, imu_s, rng)
    mocap = Trajectory(stamps, measure_poses(path.valve_from_vehicle(imu_s), rng))
    track = clean(mocap, VEHICLE_FROM_CAMERA, None, MocapConfig())
    gyro, accel = np.hsplit(samples, 2)
    result = calibrate_imu(dive.rig(), ImuSamples(stamps, gyro, accel), track, ImuFitConfig())
    assert (result.rig.imu.delay_s, result.problem) == (0, '')
    assert result.rig.vehicle_from_imu.pose.distance(VEHICLE_FROM_IMU)[1] < 0.5
    in_degrees = ImuSamples(stamps, np.degrees(gyro), accel)
    assert 'rad/s' in calibrate_imu(dive.rig(), in_degrees, track, ImuFitConfig()).problem


def test_a_log_is_aligned_with_the_motion_capture(tmp_path, jpegs, truth):
    given = write_start(tmp_path, jpegs, SHORT)
    path = Path3D(DIVE).valve_from_vehicle
    log = feel(path, np.arange(-20, 30, 0.04), mount=VEHICLE_FROM_IMU)
    write_tlog(tmp_path / 'a.tlog', log)
    rig = changed(given, imu={'file': tmp_path / 'a.tlog'})
    data = label([tmp_path / 'bag'], tmp_path, rig, calibrate=False)
    imu = data.imu(data.segments[0])
    time_s = (imu.stamp_ns - truth.stamp_ns[0]) / 1e9
    felt = feel(path, time_s, mount=VEHICLE_FROM_IMU)
    assert len(imu) > 400
    assert np.std(imu.gyro - felt.gyro, 0).max() < 0.004


def test_missing_intrinsics_are_estimated(tmp_path, jpegs, truth):
    given = write_start(tmp_path, jpegs, SHORT)
    data = label([tmp_path / 'bag'], tmp_path, changed(given, camera={'topic': given.camera.topic}))
    assert data.segments[0].camera.focal == pytest.approx(make_camera(640).focal, rel=0.005)
    assert load_rig(tmp_path / 'set.rig.yaml').camera.intrinsics == data.segments[0].camera
    assert np.less(median_error(data, truth.poses[:SHORT]), (3, 0.15)).all()


def test_a_mount_with_the_wrong_axes_is_named(tmp_path, jpegs):
    given = write_start(tmp_path, jpegs, SHORT)
    mount = {'xyz': [0.35, 0.12, 0.1], 'xyzw': [0, 0, 0, 1]}
    with pytest.raises(ConfigError, match=r'rpy_deg: \[90, 0, 90\]'):
        label([tmp_path / 'bag'], tmp_path, changed(given, vehicle_from_camera=mount))


@pytest.mark.parametrize(('name', 'calibrate'), [('a_6D.tsv', True), ('a.tum', False)])
def test_a_file_with_its_own_clock_is_aligned_by_motion(tmp_path, dive, truth, name, calibrate):
    seconds = np.arange(-12.345, 26, 0.01)
    poses = measure_poses(Path3D(DIVE).valve_from_vehicle(seconds), np.random.default_rng(0))
    if name.endswith('tsv'):
        (tmp_path / name).write_text(qtm_text({'rov': poses}, 100, first_frame=500))
    else:
        write_tum(tmp_path / name, Trajectory(np.arange(len(seconds)) * 10**7, poses))
    mocap = {'vehicle': {'file': tmp_path / name}}
    rig = changed(load_rig(dive / 'rig.yaml'), mocap=mocap, template_from_valve={})
    data = label([dive / 'bag'], tmp_path, rig, calibrate=calibrate)
    assert np.less(median_error(data, truth.poses), (1.5, 0.08)).all()
    assert abs(data.segments[0].rig.camera.delay_s) < 0.01  # Three sigma of the fit to the gyro.
    assert (data.reason[-50:] == Reason.OUTSIDE_MOCAP).all()


@pytest.mark.parametrize('tilt_deg', [0.7, 6])
def test_a_camera_tilted_mid_run_gets_two_calibrations(tmp_path, jpegs, truth, tilt_deg):
    turns = np.outer(np.interp(MOCAP_S, [16, 16.5], [0, np.radians(tilt_deg)]), (1, 0, 0))
    tilted = Pose(exp_rotation(turns), 0 * turns)
    vehicle = Path3D(DIVE).valve_from_camera(MOCAP_S) @ (VEHICLE_FROM_CAMERA @ tilted).inverse()
    frames = [Frame(jpeg, Layout('jpeg')) for jpeg in jpegs]
    rig = write_plain_bag(tmp_path / 'a', make_camera(640), frames, Dive(DIVE).frame_s, vehicle)
    data = label([tmp_path / 'a'], tmp_path, rig)
    assert len(data.segments) == 2
    assert data.reason[244] == Reason.CAMERA_MOVED
    assert data.camera_from_valve.valid.mean() > 0.7
    assert np.nanmax(data.camera_from_valve.distance(truth.poses)[1]) < 0.35


def test_rotation_alone_gives_the_delay_and_leaves_the_position_as_given(tmp_path):
    settings = DiveSettings(seconds=12, seed=3, width=320)
    renderer, path = Renderer(settings), Path3D(settings)

    def panning(seconds):
        return Pose(
            path.valve_from_camera(seconds).rotation, np.tile([-0.7, 0, 0], (len(seconds), 1))
        )

    frame_s, mocap_s = np.arange(180) / 15, MOCAP_S[:350]
    poses = panning(frame_s)
    frames = [
        Frame.from_bgr(renderer.picture(poses[n], t, np.zeros(2))) for n, t in enumerate(frame_s)
    ]
    vehicle = panning(mocap_s) @ VEHICLE_FROM_CAMERA.inverse()
    rig = write_plain_bag(tmp_path / 'a', renderer.camera, frames, frame_s + 0.21, vehicle, mocap_s)
    fitted = label([tmp_path / 'a'], tmp_path, rig).segments[0].rig
    assert fitted.camera.delay_s == pytest.approx(0.21, abs=0.01)
    assert fitted.vehicle_from_camera.xyz == (0.35, 0.12, 0.1)
    lens = renderer.camera
    rig['camera']['intrinsics'] = replace(lens, fx=0.75 * lens.fx, fy=0.75 * lens.fy)
    with pytest.raises(BagError, match=r'contradict the camera calibration.*too little motion'):
        label([tmp_path / 'a'], tmp_path, rig)
