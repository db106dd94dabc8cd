"""The mapping stage, from plain arrays."""

import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from ros2_posenet.config.localization import DEFAULT_LOCALIZATION
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.mapping.build import MappingError, build_map
from ros2_posenet.mapping.map_file import CalibratedMap
from ros2_posenet.mapping.matching import refine_views
from ros2_posenet.mapping.merging import old_place_holds
from ros2_posenet.mapping.stage import MappingInput, map_valve
from ros2_posenet.mapping.views import Views
from ros2_posenet.sensors.images import to_grey
from ros2_posenet.sim.render import make_camera
from ros2_posenet.util.errors import DataError
from test.small_map import TINY

FRAMES = 150
CAMERA = make_camera(640)
UNMAPPED = np.arange(1, FRAMES, 10)
MAPPED = np.setdiff1d(np.arange(FRAMES), UNMAPPED)
FROM_ARRAYS = """
import sys
from pathlib import Path
import numpy as np
from ros2_posenet.config.mapping import MappingConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.mapping.stage import MappingInput, map_valve
from ros2_posenet.mapping.views import Views

arrays = dict(np.load('arrays.npz'))
images = arrays['images']
poses = Pose.from_row(arrays['poses'])
views = Views(lambda n: images[n], [{camera!r}] * len(images), poses, arrays['time_s'])
print(map_valve(MappingInput(views), Path('map.npz'), MappingConfig.model_validate({config})))
assert not {{'torch', 'h5py', 'ros2_posenet.labelling', 'ros2_posenet_training'}} & set(sys.modules)
"""


@pytest.fixture(scope='module')
def exact(dive_set, truth):
    images = [to_grey(dive_set.frame(n).decode()) for n in range(FRAMES)]
    time_s = np.arange(FRAMES) / 15
    return Views(images.__getitem__, [CAMERA] * FRAMES, truth.poses[:FRAMES], time_s)


@pytest.fixture(scope='module')
def noisy(exact):
    """Each pose is off by 2 mm and 0.11 degrees an axis."""
    noise = np.random.default_rng(0).normal(0, 2e-3, (FRAMES, 6))
    poses = exact.camera_from_valve.inverse().plus(noise).inverse()
    return replace(exact, camera_from_valve=poses)


@pytest.fixture(scope='module')
def map_path(noisy, tmp_path_factory):
    """The map that a process without torch makes."""
    folder = tmp_path_factory.mktemp('map')
    views = noisy[MAPPED]
    images = [views.grey(n) for n in range(len(views))]
    poses = views.camera_from_valve.row()
    np.savez(folder / 'arrays.npz', images=images, poses=poses, time_s=views.time_s)
    code = FROM_ARRAYS.format(camera=CAMERA, config=TINY.model_dump())
    result = subprocess.run(
        [sys.executable, '-c', code], cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return folder / result.stdout.strip()


def locate(calibrated, views):
    return refine_views(views, calibrated.valve_map, DEFAULT_LOCALIZATION)


def test_noisy_poses_give_a_far_better_map_whose_uncertainty_holds(map_path, exact, noisy):
    calibrated = CalibratedMap.load(map_path)
    assert calibrated.config == TINY
    assert not calibrated.valve_map.region.centre.any()
    answers = locate(calibrated, noisy[UNMAPPED])
    truth = exact.camera_from_valve[UNMAPPED]
    metres, degrees = answers.poses.distance(truth)
    assert metres.max() < 0.0015
    assert degrees.max() < 0.15
    uncertainty = calibrated.uncertainty
    for n, error in enumerate(answers.poses.minus(truth)):
        covariance = uncertainty.random_covariance(answers.covariance[n])
        covariance += uncertainty.systematic_covariance(truth[n])
        assert 0.3 < error @ np.linalg.solve(covariance, error) < 22.5


def test_a_panel_metres_from_the_origin_gives_the_same_map(map_path, noisy, tmp_path):
    centre = np.array([2.0, -3.0, 1.5])
    panel_from_valve = Pose(np.eye(3), -centre)
    poses = noisy.camera_from_valve @ panel_from_valve
    views = replace(noisy, camera_from_valve=poses, centre=centre)
    far = CalibratedMap.load(map_valve(MappingInput(views[MAPPED]), tmp_path / 'map.npz', TINY))
    near = CalibratedMap.load(map_path)
    assert far.valve_map.region.centre == pytest.approx(centre)
    assert far.valve_map.region.radius_m == pytest.approx(near.valve_map.region.radius_m, rel=0.05)
    assert len(far.valve_map.landmarks) == len(near.valve_map.landmarks)
    by_far = locate(far, views[UNMAPPED]).poses @ panel_from_valve.inverse()
    by_near = locate(near, noisy[UNMAPPED]).poses
    assert np.less(np.max(by_far.distance(by_near), 1), (1e-4, 0.02)).all()
    # The panel is placed as well as before, but a small turn of it moves the origin far.
    metres, radians = far.uncertainty.valve
    assert radians == pytest.approx(near.uncertainty.valve[1], rel=0.1)
    assert metres > 0.5 * radians * np.linalg.norm(centre)


def test_a_damaged_map_and_a_newer_one_are_refused(map_path, tmp_path):
    path = tmp_path / 'map.npz'
    path.write_bytes(map_path.read_bytes()[:-100])
    with pytest.raises(DataError, match='not a whole map'):
        CalibratedMap.load(path)
    with zipfile.ZipFile(path, 'w') as archive:
        archive.writestr('about.json', '{"format_version": 99}')
    with pytest.raises(DataError, match='newer ros2_posenet'):
        CalibratedMap.load(path)


def test_mapping_says_why_it_cannot(exact):
    grey = exact.grey(0)
    at_rest = Pose.stack([exact.camera_from_valve[0]] * FRAMES)
    with pytest.raises(MappingError, match='Too little parallax'):
        build_map(replace(exact, grey=lambda _: grey, camera_from_valve=at_rest), config=TINY)
    with pytest.raises(MappingError, match='too little texture'):
        build_map(replace(exact, grey=lambda _: 0 * grey), config=TINY)


def test_a_surer_old_map_keeps_its_place_unless_the_valve_was_measured_anew(truth):
    sure = (3e-5, 3e-5)
    rough = (1e-4, 1e-4)
    near = truth.poses.plus(np.array([1e-4, 0, 0, 0, 0, 0]))
    moved = truth.poses.plus(np.array([2e-3, 0, 0, 0, 0, 0]))
    assert old_place_holds(truth.poses, near, sure, rough)
    assert not old_place_holds(truth.poses, near, rough, sure)
    assert not old_place_holds(truth.poses, moved, sure, rough)
