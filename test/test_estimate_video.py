import csv

import cv2
import numpy as np
import pytest

from ros2_posenet.api import ValveLocator
from ros2_posenet.data.tum import read_tum
from ros2_posenet.evaluation.bag_log import aligned_log
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.model.valve_model import DEMO_MODEL, Model
from ros2_posenet.sensors.rig import Rig
from test.helpers import fail, succeed, write_bag
from test.inertial_dive import CAMERA_FROM_IMU, Video, feel, roaming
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


def test_a_log_comes_onto_the_videos_clock_and_gives_the_mount():
    path = roaming(1, 60)
    imu = feel(path, np.arange(0, 60, 0.02))
    video = Video.of(path, start_s=17.3, seconds=25)
    track = Trajectory(video.time_ns, video.valve_from_camera)
    given = Rig(camera={'delay_s': 0.2}, imu={'file': 'dive.tlog', 'delay_s': 0.05})
    aligned, rig = aligned_log(track, imu, given, 'dive.mp4')
    # What was felt at 30 s is in the picture stamped 12.7 s, and the IMU is 0.15 s less late.
    (sample,) = np.flatnonzero((aligned.gyro == imu.gyro[1500]).all(1))
    assert aligned.stamp_ns[sample] / 1e9 == pytest.approx(12.55, abs=0.01)
    assert rig.camera_from_imu.distance(CAMERA_FROM_IMU)[1] < 2
    of_another_dive = feel(roaming(2, 60), np.arange(0, 60, 0.02))
    assert len(aligned_log(track, of_another_dive, given, 'dive.mp4')[0]) == 0


def test_a_model_without_topics_serves_a_bag_and_the_interface(tmp_path, model, jpegs):
    job = write_bag(tmp_path / 'bag'), '--model', model, '-o', tmp_path / 'out', '--no-video'
    assert 'Reading /image, /info.' in succeed('estimate_bag', *job)
    locator = ValveLocator(model, device='cpu')
    results = [locator.add_image(n * 10**9 // 15, jpegs[n].tobytes()) for n in range(6)]
    assert results[-1].camera_from_valve is not None
