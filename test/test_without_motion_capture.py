"""estimate_bag and the Python interface."""

import csv

import av
import cv2
import numpy as np
import pytest

from ros2_posenet.api import DEMO_MODEL, PoseNetError, ValveLocator
from ros2_posenet.data.bag_writer import BagWriter
from ros2_posenet.data.tum import read_tum
from ros2_posenet.sensors.images import Frame, Layout
from test.helpers import CAMERA, JPEG, WITHOUT_ROS_OR_TORCH, fail, succeed
from test.short_dive import write_start


def near(poses, truth):
    return np.less(
        np.max(np.atleast_2d(np.transpose(poses.distance(truth))), 0), (0.003, 0.3)
    ).all()


def test_a_dive_gives_poses_and_a_video_with_the_axes_on_the_valve(
    jpegs, dive_set, truth, tmp_path
):
    write_start(tmp_path, jpegs, 210)
    truth = truth[:210]
    job = tmp_path / 'bag', '--model', DEMO_MODEL, '-o', tmp_path
    assert 'Vision alone' not in succeed('estimate_bag', *job, prelude=WITHOUT_ROS_OR_TORCH)
    found = read_tum(tmp_path / 'fused.tum')
    assert found.stamp_ns.tolist() == truth.stamp_ns.tolist()
    assert near(found.poses, truth.poses)
    with av.open(str(tmp_path / 'overlay.mp4')) as video:
        frames = list(video.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(210) / 15, abs=0.002)
    ends = dive_set.segments[0].camera.project(truth.poses[200].apply([[0, 0.06, 0], [0, 0, 0.06]]))
    shown = frames[200].to_ndarray(format='bgr24')
    assert [shown[v, u].argmax() for u, v in ends.round().astype(int)] == [1, 0]  # Green, blue.


def test_other_topics_no_imu_no_calibration_and_a_corrupt_frame(dive_set, truth, tmp_path):
    stamps = dive_set.stamp_ns[:6].tolist()
    with BagWriter(tmp_path / 'bag') as bag:
        for n, stamp_ns in enumerate(stamps):
            frame = dive_set.frame(n) if n else Frame(JPEG.data[:50], Layout('jpeg'))
            bag.write('/front', stamp_ns, bag.image(stamp_ns, frame))
            bag.write('/rear', stamp_ns, bag.image(stamp_ns, JPEG))
            bag.write('/rear/camera_info', stamp_ns, bag.camera_info(stamp_ns, CAMERA))
    job = tmp_path / 'bag', '--model', DEMO_MODEL, '-o', tmp_path / 'poses'
    assert '/front, /rear' in fail('estimate_bag', *job)
    assert not (tmp_path / 'poses').exists()
    assert '--info-topic is in doubt' in fail('estimate_bag', *job, '--image-topic', 'front')
    printed = succeed('estimate_bag', *job, '--image-topic', 'front', '--info-topic', 'none')
    assert 'stored calibration' in printed
    assert 'Vision alone' in printed
    rows = list(csv.DictReader((tmp_path / 'poses' / 'poses.csv').read_text().splitlines()))
    assert [row['state'] for row in rows] == ['lost', *['tracking'] * 5]
    assert (rows[0]['x'], 'not a whole JPEG' in rows[0]['reason']) == ('', True)
    assert float(rows[5]['z']) == pytest.approx(truth.poses.xyz[5, 2], abs=0.002)


def test_the_interface_tracks_in_a_reused_buffer_coasts_and_gives_up(dive_set, truth):
    locator, buffer = ValveLocator(str(DEMO_MODEL)), np.empty((360, 640, 3), np.uint8)
    stamps, results = dive_set.stamp_ns[:220], []
    for n, samples in enumerate(dive_set.imu(dive_set.segments[0]).arrivals(stamps)):
        for stamp_ns, row in samples:
            locator.add_imu(stamp_ns, row[:3].tolist(), tuple(row[3:]))
        buffer[:] = dive_set.frame(n).decode() if n < 45 else 0
        results.append(locator.add_image(stamps[n], buffer))
    assert [result.state for result in results[:50]] == ['tracking'] * 45 + ['coasting'] * 5
    assert all(near(results[n].camera_from_valve, truth.poses[n]) for n in range(48))
    last = results[-1]
    assert (last.state, last.camera_from_valve, last.covariance) == ('lost', None, None)
    assert last.reason
    assert not locator.vision_only


def test_the_interface_takes_each_form_of_an_image_and_names_a_mistake(dive_set, truth):
    locator, bgr = ValveLocator(DEMO_MODEL, device='cpu'), dive_set.frame(0).decode()
    for image in (
        [dive_set.frame(0).data.tobytes()],
        [cv2.imencode('.png', bgr)[1].tobytes()],
        [bgr[..., ::-1], 'rgb8'],
        [cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)],
        [cv2.resize(bgr, (1280, 720))],
    ):
        locator.reset()
        assert near(locator.add_image(1, *image).camera_from_valve, truth.poses[0])
    assert locator.add_image(2, b'junk').state == 'lost'
    for mistake, words in [
        (lambda: locator.add_image(1.5, bgr), 'nanoseconds'),
        (lambda: locator.add_image(1, bgr / 255), 'uint8'),
        (lambda: locator.add_image(1, None), 'cv2.imread'),
        (lambda: locator.add_image(1, bgr.transpose(2, 0, 1)), 'height, width and'),
        (lambda: locator.add_imu(1, [0, 0], [0, 0, 9.8]), 'three numbers'),
        (lambda: ValveLocator(DEMO_MODEL, device='gpu'), 'cuda'),
        (lambda: ValveLocator('nowhere'), 'not a model'),
    ]:
        with pytest.raises(PoseNetError, match=words):
            mistake()
