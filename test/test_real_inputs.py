"""Files recorded by others. Each is read whole, or refused with its cause."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ros2_posenet.data.bags import Bag, bags_in
from ros2_posenet.data.qtm import read_qtm
from ros2_posenet.labelling.inspection import inspect_bags
from ros2_posenet.sensors.calibration_files import load_calibration
from ros2_posenet.sensors.images import Frame
from ros2_posenet.util.errors import ConfigError, DataError


def test_every_bag_yields_all_that_it_declares(real):
    counts = {}
    for path in bags_in(real / 'bags'):
        with Bag(path) as bag:
            counts[path.relative_to(real / 'bags').as_posix()] = len(
                [*bag.raw_messages(bag.topics)]
            )
        assert 'mocap:' in inspect_bags([path])
    assert len(counts) == 21
    assert counts['rosbag2/mcap/talker'] == counts['rosbag2/sqlite3/talker'] == 20
    assert counts['rosbag_js/example-bz2.bag'] == counts['rosbag_js/example.bag'] > 8000
    assert counts['rosbag_js/no-messages.bag'] == 0


@pytest.mark.parametrize('name', ['fiducials/aruco_images.bag', 'ros2bag_tools/images.bag'])
def test_real_images_decode(real, name):
    with Bag(real / 'bags' / name) as bag:
        topics = [topic for topic, info in bag.topics.items() if info.kind.endswith('Image')]
        shapes = {Frame.from_message(m.content).decode().shape for m in bag.messages(topics)}
    assert len(shapes) == 1


def test_qtm_exports(real):
    bodies = {path.stem: read_qtm(path) for path in (real / 'qtm').glob('*_6D.tsv')}
    assert list(bodies['swing_6D']) == ['Upper Leg IMU', 'Foot IMU', 'Lower Leg IMU']
    assert_allclose(
        bodies['swing_6D']['Foot IMU'].poses.xyz[0], (-1.23353369, 0.13795586, -0.49913071)
    )
    assert len(bodies['Trajectory2_6D']['Origin']) == 5019
    drone = bodies['TestHover_6D']['Drone']
    assert drone.stamp_ns[0] == 35_690_000_000
    x, y, _ = drone.poses[0].rotate((1, 0, 0))
    assert np.degrees(np.arctan2(y, x)) == pytest.approx(-8.576, abs=0.02)
    with pytest.raises(DataError, match='3D export'):
        read_qtm(real / 'qtm' / 'TestHover.tsv')


def test_calibrations(real):
    folder = real / 'calibrations'
    assert load_calibration(folder / 'bluerov2_dock/in_water/ost.yaml').fx == 1078.17559
    assert load_calibration(folder / 'bluerov2_dock/in_air/ost.yaml').width == 1920
    assert load_calibration(folder / 'bluerov_grasp/camera_info.yaml').model == 'plumb_bob'
    with pytest.raises(ConfigError, match='not valid YAML'):
        load_calibration(folder / 'bluerov_grasp/camera_info_bluerov.yaml')
