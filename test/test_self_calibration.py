"""Wrong lenses and frozen streams, as images, through the Python interface and estimate_bag."""

import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest

from ros2_posenet.api import DEMO_MODEL, Camera, PoseNetError, ValveLocator
from ros2_posenet.geometry.covariance import expected_error
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.sensors.rig import load_rig, save_rig
from ros2_posenet.sim.dive import Dive
from ros2_posenet.sim.render import Renderer, make_camera, make_path
from ros2_posenet.sim.settings import DiveSettings, WaterSettings
from test.conftest import DIVE
from test.helpers import fail, succeed
from test.short_dive import write_start

TRUE = make_camera(640)
FRAMES = 60


def zoomed(camera, zoom):
    return replace(camera, fx=zoom * camera.fx, fy=zoom * camera.fy)


def enlarged(image, zoom):
    matrix = cv2.getRotationMatrix2D((TRUE.cx, TRUE.cy), 0, zoom)
    return cv2.warpAffine(image, matrix, (640, 360), flags=cv2.INTER_CUBIC)


@pytest.fixture(scope='module')
def images(jpegs):
    return [cv2.imdecode(jpeg, cv2.IMREAD_COLOR) for jpeg in jpegs[:FRAMES]]


class Flight:
    def __init__(self, images, with_imu=False, **options):
        dive, self.locator = Dive(DIVE), ValveLocator(DEMO_MODEL, **options)
        truth, self.results = dive.truth[: len(images)], []
        for stamp_ns, image, samples in zip(
            truth.stamp_ns, images, dive.imu().arrivals(truth.stamp_ns), strict=True
        ):
            for imu_ns, sample in samples if with_imu else ():
                self.locator.add_imu(imu_ns, sample[:3], sample[3:])
            self.results.append(self.locator.add_image(stamp_ns, image))
        poses = [result.camera_from_valve or Pose.missing() for result in self.results]
        self.metres = Pose.stack(poses).distance(truth.poses)[0]
        self.states = [result.state for result in self.results]

    def assert_never_wrong(self):
        for result, metres in zip(self.results, self.metres, strict=True):
            if result.covariance is not None:
                assert metres < min(3 * expected_error(result.covariance)[0], 0.05)


def test_a_sound_lens_stays_as_given_and_gives_a_pose_from_the_first_frame(images):
    flight = Flight(images, with_imu=True)
    assert set(flight.states) == {'tracking'}
    assert np.median(flight.metres) < 1e-4
    assert set(flight.locator.calibration.values()) == {'as given'}


@pytest.mark.parametrize('zoom', [0.7, 0.75, 0.98, 1.05, 1.3])
def test_a_wrong_focal_length_is_mended(images, zoom):
    flight = Flight(images[:25], camera=zoomed(TRUE, zoom))
    flight.assert_never_wrong()
    assert (flight.metres[10:] < 0.001).all()
    assert 'focal length 401.5 px' in flight.locator.calibration['lens']


@pytest.mark.parametrize(('zoom', 'start'), [(1 / 0.9, 0), (1.03, 0), (1.3, 0), (1.05, 20)])
def test_a_lens_that_nothing_stored_knows_is_measured_and_saved(images, tmp_path, zoom, start):
    flight = Flight([*images[:start], *(enlarged(image, zoom) for image in images[start:])])
    flight.assert_never_wrong()
    assert (flight.metres[45:] < 0.003).all()
    flight.locator.save_rig(tmp_path / 'rig.yaml')
    saved = load_rig(tmp_path / 'rig.yaml').camera.intrinsics
    assert saved.focal == pytest.approx(zoom * TRUE.focal, rel=0.003)
    assert Flight([enlarged(images[0], zoom)], rig=tmp_path / 'rig.yaml').metres[0] < 0.003


def test_rectified_images_under_the_raw_lens(images):
    maps = TRUE.view_maps(Camera(640, 360, 380, 386, 322, 178), np.eye(3))
    flight = Flight([cv2.remap(image, *maps, cv2.INTER_CUBIC) for image in images])
    flight.assert_never_wrong()
    assert (flight.metres[30:] < 0.005).all()


def test_a_rolling_shutter_is_measured_and_allowed_for():
    renderer = Renderer(DIVE.model_copy(update={'readout_s': 0.03}))
    flight = Flight([renderer.jpeg(n / 15).tobytes() for n in range(30)])
    flight.assert_never_wrong()
    assert float(flight.locator.calibration['readout'].split()[0]) == pytest.approx(30, abs=4)
    assert flight.locator.calibration['lens'] == 'as given'


def stale(image, n):
    """Return the picture with a clock on it, encoded anew."""
    marked = cv2.putText(image.copy(), f'{n:06}', (8, 24), 0, 0.7, (255, 255, 255))
    return cv2.imencode('.jpg', marked, (cv2.IMWRITE_JPEG_QUALITY, 80 + n % 9))[1].tobytes()


@pytest.mark.parametrize('with_imu', [False, True])
def test_a_frozen_stream_is_never_tracking_and_a_thawed_one_is(images, with_imu):
    frozen = [stale(images[24], n) for n in range(25)]
    flight = Flight([*images[:25], *frozen, *images[50:]], with_imu)
    flight.assert_never_wrong()
    assert set(flight.states[25:35]) == {'coasting' if with_imu else 'lost'}
    assert {result.reason for result in flight.results[25:50]} == {
        'the camera sends the same picture again and again'
    }
    assert set(flight.states[52:]) == {'tracking'}


def test_a_stream_that_was_frozen_from_the_start_is_caught_by_the_gyro(images):
    flight = Flight([stale(images[0], n) for n in range(40)], with_imu=True)
    assert set(flight.states[20:]) == {'lost'}


def test_a_vehicle_at_rest_is_not_frozen(images):
    rng, locator = np.random.default_rng(0), ValveLocator(DEMO_MODEL)
    for n in range(160):
        gyro, accel = rng.normal([[0.01, -0.05, 0], [0, 0, 9.81]], [[0.002], [0.03]])
        locator.add_imu(n * 20_000_000, gyro, accel)
        if n % 4 == 3:
            noisy = (images[0] + rng.normal(0, 2, (360, 640, 1))).clip(0, 255).astype(np.uint8)
            assert locator.add_image(n * 20_000_000, noisy).state == 'tracking'


def test_the_error_limit_is_a_parameter(images):
    assert set(Flight(images[:3], max_error_m=1e-5).states) == {'lost'}
    with pytest.raises(PoseNetError, match='did you mean max_error_m'):
        ValveLocator(DEMO_MODEL, max_error=0.01)


def test_saving_keeps_a_file_of_the_users_and_does_not_pin_a_sound_lens(images, tmp_path):
    locator = Flight(images[:10]).locator
    (tmp_path / 'mine.yaml').write_text('mine')
    with pytest.raises(PoseNetError, match='already exists'):
        locator.save_rig(tmp_path / 'mine.yaml')
    assert (tmp_path / 'mine.yaml').read_text() == 'mine'
    for _ in range(2):
        locator.save_rig(tmp_path / 'rig.yaml')
    assert load_rig(tmp_path / 'rig.yaml').camera.intrinsics is None


def test_estimate_bag_tells_what_it_corrected_and_writes_the_rig(jpegs, truth, tmp_path):
    true = write_start(tmp_path, jpegs, 180)
    camera = true.camera.model_copy(update={'intrinsics': zoomed(TRUE, 0.75), 'delay_s': 0.1})
    tilted = true.vehicle_from_camera.pose.plus(np.radians([0, 0, 0, 0, 10, 0]))
    wrong = {'camera': camera, 'vehicle_from_camera': true.vehicle_from_camera.of(tilted)}
    save_rig(tmp_path / 'wrong.yaml', true.model_copy(update=wrong))
    job = 'estimate_bag', tmp_path / 'bag', '--model', DEMO_MODEL, '-o', tmp_path / 'out'
    printed = succeed(*job, '--rig', tmp_path / 'wrong.yaml', '--no-video')
    assert all(f'Corrected the {name}' in printed for name in ('lens', 'delay', 'mount'))
    found = load_rig(tmp_path / 'out' / 'calibrated_rig.yaml')
    assert found.camera.intrinsics.focal == pytest.approx(TRUE.focal, rel=0.001)
    assert found.camera.delay_s - found.imu.delay_s == pytest.approx(0, abs=0.004)
    metres, degrees = found.vehicle_from_camera.pose.distance(true.vehicle_from_camera.pose)
    assert (metres < 0.001, degrees < 1.5) == (True, True)
    with (tmp_path / 'out' / 'poses.csv').open() as file:
        rows = [row for row in csv.DictReader(file) if row['x']]
    assert (np.diff([int(row['capture_ns']) for row in rows]) > 0).all()
    assert abs(int(rows[-1]['capture_ns']) - truth.stamp_ns[179]) < 4e6
    assert 'max_coast_s' in fail(*job, '--max-coast-s', -1).replace('-', '_')


@pytest.mark.parametrize('zoom', [1.04, 1.07, 1.1])
def test_a_far_panel_without_its_surroundings_cannot_hide_a_zoom(zoom):
    settings = DiveSettings(seed=2013, nearest_m=1.8, farthest_m=3, water=WaterSettings(murk=2))
    valve_from_camera = make_path(settings).valve_from_camera(np.zeros(1))[0]
    image = Renderer(settings).picture(valve_from_camera, 0, np.zeros(2))
    result = ValveLocator(DEMO_MODEL).add_image(0, enlarged(image, zoom))
    if result.camera_from_valve is None:
        assert 'lens' in result.reason
    else:
        assert result.camera_from_valve.distance(valve_from_camera.inverse())[0] < 0.02
