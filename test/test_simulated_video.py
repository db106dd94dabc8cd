"""Glossy paint, the printed tag, and a dive as a pilot has it."""

import cv2
import numpy as np
import pytest

from benchmarks.video.footage import Footage
from ros2_posenet.geometry.pose import FORWARD_FROM_OPTICAL, Pose
from ros2_posenet.sensors.rig import load_rig
from ros2_posenet.sim.render import Renderer, make_camera
from ros2_posenet.sim.scene import PANEL_X, TAG_DICTIONARY, TAG_ID
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.errors import ConfigError
from ros2_posenet.util.settings import validate
from test.helpers import succeed

GLOSSY = {'mount': 'plate', 'paint': 'glossy', 'tag': True}


@pytest.fixture(scope='module')
def renderer():
    path = {'nearest_m': 0.5, 'farthest_m': 0.5, 'look_away_s': 3, 'seed': 3}
    water = {'daylight': 0, 'murk': 0}
    return Renderer(DiveSettings(scene=GLOSSY, water=water, readout_s=0.066, **path))


def square_on(renderer, xyz):
    valve_from_camera = Pose(FORWARD_FROM_OPTICAL.rotation, np.array(xyz))
    return renderer.picture(valve_from_camera, 0, np.zeros(2)), valve_from_camera.inverse()


@pytest.mark.parametrize('y', [-0.05, 0.05])
def test_highlights_lie_halfway_between_the_camera_and_each_lamp(renderer, y):
    image, camera_from_valve = square_on(renderer, (-0.5, y, -0.17))
    blue = cv2.blur(image[..., 0], (5, 5))  # Yellow paint has next to none of its own.
    for lamp_y in (-0.15, 0.15):
        mirror = camera_from_valve.apply((PANEL_X, y + lamp_y / 2, -0.13))
        u, v = renderer.camera.project(mirror).round().astype(int)
        assert blue[v, u] > 250
        assert blue[v + 60, u] < 225


def test_the_tag_is_upright_and_where_the_manual_says(renderer):
    image, camera_from_valve = square_on(renderer, (-0.4, 0.1, 0.22))
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(TAG_DICTIONARY))
    (corners,), ids, _ = detector.detectMarkers(image)
    clockwise = [
        (0.034, -0.02, 0.08),
        (0.034, 0.06, 0.08),
        (0.034, 0.06, 0.16),
        (0.034, -0.02, 0.16),
    ]
    assert ids.item() == TAG_ID
    assert (
        np.abs(corners[0] - renderer.camera.project(camera_from_valve.apply(clockwise))).max() < 2
    )


def test_a_click_follows_the_rolling_shutter_and_needs_a_clear_view(renderer):
    corner = np.array([0.034, -0.02, 0.16])
    turning_s = np.array([6.7])
    grey = cv2.imdecode(renderer.jpeg(turning_s[0]), cv2.IMREAD_GRAYSCALE)
    (pixel,) = renderer.pixels_of(corner, turning_s)
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(TAG_DICTIONARY))
    (corners,), _, _ = detector.detectMarkers(grey)
    assert np.abs(corners[0, 3] - pixel).max() < 1.5  # A global shutter would be 5 px off.
    assert np.isnan(renderer.pixels_of(corner, np.array([9.0]))).all()  # Turned away.
    assert np.isnan(renderer.pixels_of(np.r_[0.08, corner[1:]], turning_s)).all()  # In the plate.


def test_a_pilot_gets_a_video_a_log_and_four_clicked_bolts(tmp_path):
    options = '--scene.mount plate --scene.paint glossy --nearest-m 1.2 --seconds 1 --width 320'
    succeed('simulate_dive', '-o', tmp_path, '--video', '--overlay', *options.split())
    footage = Footage(tmp_path)
    rig = load_rig(tmp_path / 'rig.yaml')
    assert rig.mocap is rig.camera.calibration is None
    assert rig.imu.file.stat().st_size > 1000
    assert footage.camera == make_camera(320)
    assert footage.truth.valid.sum() == len(footage) == 15  # The truth has the video's stamps.
    errors_px = [
        footage.camera.project(footage.truth[frame].apply(point.xyz)) - pixel
        for point in rig.survey.points
        for frame, pixel in point.pixels.items()
    ]
    assert len(errors_px) == 16
    assert 0.3 < np.std(errors_px) < 0.7
    (picture,) = footage.pictures(np.array([14]))
    assert picture[:14, :90].min(2).max() > 200  # The clock.


@pytest.mark.parametrize(
    ('given', 'advice'),
    [
        ({'overlay': True}, 'add video'),
        ({'video': True, 'stills': 9}, 'leave out stills'),
        ({'video': True, 'faults': {'imu_delay_s': 0.1}}, 'leave out faults'),
        ({'scene': {'tag': True, 'mount': 'stick'}}, 'needs a panel'),
        ({'scene': {'paint': 'glossy', 'wear': 2}}, 'leave out wear'),
    ],
)
def test_options_that_would_be_ignored_are_refused(given, advice):
    with pytest.raises(ConfigError, match=advice):
        validate(DiveSettings, given, 'The dive')
