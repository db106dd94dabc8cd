import csv

import cv2
import numpy as np
import pytest

from ros2_posenet.api import ValveLocator
from ros2_posenet.data.tum import read_tum
from ros2_posenet.model.valve_model import DEMO_MODEL, Model
from ros2_posenet.sensors.rig import Rig
from test.helpers import fail, succeed, write_bag
from test.videos import scenes, write_video

FRAMES = [0, 1, 2, 4, 5, 6, 7, 9, 10, 11, 12, 13]


@pytest.fixture(scope='module')
def model(tmp_path_factory):
    """The shipped model, with the rig of one that was learned from a video."""
    shipped = Model.load(DEMO_MODEL)
    mounts = {
        key: getattr(shipped.card.rig, key) for key in ('vehicle_from_camera', 'vehicle_from_imu')
    }
    card = shipped.card.model_copy(update={'rig': Rig(imu={'file': 'gone.tlog'}, **mounts)})
    folder = tmp_path_factory.mktemp('model')
    Model(card, shipped.files).save(folder)
    return folder


def test_a_turned_video_gives_poses_at_its_own_times(tmp_path, model, jpegs, truth):
    pictures = [np.rot90(cv2.imdecode(jpegs[n], cv2.IMREAD_COLOR)).copy() for n in FRAMES]
    times_ms = [round(n * 1000 / 15) for n in FRAMES]
    write_video(
        tmp_path / 'dive.MOV',
        pictures,
        times_ms,
        x264='me=dia:subme=1:bframes=0',
        prepare=lambda stream: stream.set_display_rotation(-90),
    )
    succeed('estimate_bag', 'dive.MOV', '--model', model, '-o', 'out', cwd=tmp_path)
    with (tmp_path / 'out' / 'poses.csv').open() as file:
        assert [int(row['stamp_ns']) / 1e6 for row in csv.DictReader(file)] == times_ms
    found = read_tum(tmp_path / 'out' / 'fused.tum')
    assert len(found.stamp_ns) > 6
    shown = np.array(FRAMES)[np.searchsorted(times_ms, (found.stamp_ns / 1e6).round())]
    assert found.poses.distance(truth.poses[shown])[0].max() < 0.004


def test_a_video_of_another_shape_needs_a_calibration(tmp_path, model):
    write_video(tmp_path / 'a.mp4', scenes(2))
    line = fail('estimate_bag', 'a.mp4', '--model', model, '-o', 'out', cwd=tmp_path)
    assert 'is 96x64' in line
    assert 'camera.calibration' in line


def test_a_model_without_topics_serves_a_bag_and_the_interface(tmp_path, model, jpegs):
    job = write_bag(tmp_path / 'bag'), '--model', model, '-o', tmp_path / 'out', '--no-video'
    assert 'Reading /image, /info.' in succeed('estimate_bag', *job)
    locator = ValveLocator(model, device='cpu')
    results = [locator.add_image(n * 10**9 // 15, jpegs[n].tobytes()) for n in range(6)]
    assert results[-1].camera_from_valve is not None
