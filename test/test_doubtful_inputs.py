"""Calibrations and IMUs that are not what they seem. A wrong pose is worse than none."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from ros2_posenet.data.bag_writer import BagWriter
from ros2_posenet.data.tum import read_tum
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.estimation.inertial import NO_GRAVITY
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.localization.results import Rejected
from ros2_posenet.model.valve_model import DEMO_MODEL, Model
from ros2_posenet.sensors.images import Frame
from ros2_posenet.sensors.rig import load_rig, save_rig
from test.helpers import fail, succeed


def write_bag(path, topic, frames, stamps, camera, projection=None):
    with BagWriter(path) as bag:
        for frame, stamp_ns in zip(frames, stamps.tolist(), strict=False):
            info = bag.camera_info(stamp_ns, camera)
            if projection:
                info = replace(info, p=np.c_[projection.matrix, np.zeros(3)].ravel())
            bag.write('/camera/camera_info', stamp_ns, info)
            bag.write(topic, stamp_ns, bag.image(stamp_ns, frame))
    return 'estimate_bag', path, '--model', DEMO_MODEL, '-o', path.parent / 'poses', '--no-video'


def assert_right(folder, truth):
    found = read_tum(folder / 'poses' / 'fused.tum')
    assert found.poses.distance(truth.poses[:4])[0].max() < 0.002


def test_the_rig_files_calibration_wins_over_camera_info(dive, dive_set, truth, tmp_path):
    true, rig = dive_set.segments[0].camera, load_rig(dive / 'rig.yaml')
    in_air = replace(true, fx=0.75 * true.fx, fy=0.75 * true.fy)
    frames = [dive_set.frame(n) for n in range(4)]
    job = write_bag(tmp_path / 'bag', rig.camera.topic, frames, truth.stamp_ns, in_air)
    source = rig.camera.model_copy(update={'intrinsics': true})
    save_rig(tmp_path / 'rig.yaml', rig.model_copy(update={'camera': source}))
    succeed(*job, '--rig', tmp_path / 'rig.yaml')
    assert_right(tmp_path, truth)


def test_rectified_images_take_p_and_never_the_raw_lens(dive_set, truth, tmp_path):
    raw, ideal = dive_set.segments[0].camera, Camera(640, 360, 380, 381, 322, 178)
    maps = raw.view_maps(ideal, np.eye(3))
    images = (cv2.remap(dive_set.frame(n).decode(), *maps, cv2.INTER_CUBIC) for n in range(4))
    frames = map(Frame.from_bgr, images)
    job = write_bag(tmp_path / 'bag', '/camera/image_rect', frames, truth.stamp_ns, raw, ideal)
    assert 'rectified' in fail(*job, '--info-topic', 'none')
    succeed(*job)
    assert_right(tmp_path, truth)


@pytest.fixture(scope='module')
def fixes(dive_set):
    estimator = Estimator(Model.load(DEMO_MODEL))
    return [estimator.see(dive_set.frame(n)) for n in range(45)]


def fly(dive_set, seen, accel_scale=1.0):
    estimator, stamps = Estimator(Model.load(DEMO_MODEL)), dive_set.stamp_ns[: len(seen)]
    estimates = []
    for n, samples in enumerate(dive_set.imu(dive_set.segments[0]).arrivals(stamps)):
        for stamp_ns, sample in samples:
            estimator.add_imu(stamp_ns, sample * np.repeat([1, accel_scale], 3))
        estimates.append(estimator.add_measurement(int(stamps[n]), seen[n]))
    return estimator, estimates


@pytest.mark.parametrize('scale', [1 / 9.81, 1000 / 9.81])
def test_an_accelerometer_in_g_or_mg_coasts_as_one_in_si_units(dive_set, fixes, scale):
    seen = [*fixes, *[Rejected('hidden')] * 10]
    ours, usual = (fly(dive_set, seen, each)[1][-1] for each in (scale, 1.0))
    assert ours.state == 'coasting'
    assert ours.fused.camera_from_valve.distance(usual.fused.camera_from_valve)[0] < 1e-6


@pytest.mark.parametrize('scale', [0.0, 3.28])
def test_an_accelerometer_without_gravity_is_not_coasted_on(dive_set, fixes, scale):
    estimator, estimates = fly(dive_set, [*fixes, Rejected('hidden')], scale)
    assert [estimate.state for estimate in estimates] == ['tracking'] * len(fixes) + ['lost']
    assert estimator.vision_only == NO_GRAVITY


def test_a_refused_fix_does_not_read_as_tracking(dive_set, truth, fixes):
    leap = fixes[-1].camera_from_valve.plus(np.array([0.015, 0, 0, 0, 0, 0]))
    _, (*_, last) = fly(dive_set, [*fixes[:-1], replace(fixes[-1], camera_from_valve=leap)])
    assert (last.state, 'IMU' in last.reason) == ('coasting', True)
    assert last.fused.camera_from_valve.distance(truth.poses[len(fixes) - 1])[0] < 0.003
