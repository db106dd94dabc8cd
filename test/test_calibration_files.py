"""One lens, as each tool saves it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.sensors.calibration_files import load_calibration
from ros2_posenet.util.errors import ConfigError

LENS = Camera(640, 480, 400, 410, 321, 239, 'plumb_bob', (-0.28, 0.07, 0.001, 0.002, 0))
ROS = """image_width: 640
image_height: 480
camera_matrix: {rows: 3, cols: 3, data: [400, 0, 321, 0, 410, 239, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.28, 0.07, 0.001, 0.002, 0]}
"""
ECHO = """header:
  stamp: {sec: 1, nanosec: 2}
  frame_id: eye
height: 480
width: 640
distortion_model: plumb_bob
d: [-0.28, 0.07, 0.001, 0.002, 0.0]
k: [400.0, 0.0, 321.0, 0.0, 410.0, 239.0, 0.0, 0.0, 1.0]
binning_x: 0
binning_y: 0
roi: {x_offset: 0, y_offset: 0, height: 0, width: 0, do_rectify: false}
---
"""
KALIBR = """cam0:
  camera_model: pinhole
  intrinsics: [400, 410, 321, 239]
  distortion_model: radtan
  distortion_coeffs: [-0.28, 0.07, 0.001, 0.002]
  resolution: [640, 480]
  rostopic: /left/image_raw
"""
NUMPY = """{"imageSize": [640, 480], "mtx": [[400, 0, 321], [0, 410, 239], [0, 0, 1]],
"dist": [[-0.28, 0.07, 0.001, 0.002, 0]]}"""


def load(tmp_path, text, topic=''):
    (tmp_path / 'lens').write_text(text)
    return load_calibration(tmp_path / 'lens', topic)


@pytest.mark.parametrize(
    'text',
    [ROS, NUMPY, ECHO, ECHO * 2 + ECHO[:130], ECHO.replace('\nd:', '\nD:').replace('\nk:', '\nK:')],
)
def test_ros_files_and_printed_messages(tmp_path, text):
    assert load(tmp_path, text) == LENS


def test_a_rectified_topic_takes_the_projection_matrix(tmp_path):
    projection = 'projection_matrix: {data: [350, 0, 325, 0, 0, 351, 238, 0, 0, 0, 1, 0]}'
    assert load(tmp_path, ROS + projection, '/image_rect') == Camera(640, 480, 350, 351, 325, 238)
    for text in (ROS, KALIBR):
        with pytest.raises(ConfigError, match='calibrate raw images'):
            load(tmp_path, text, '/image_rect')


def test_a_calibration_of_the_rectified_images_holds_for_them(tmp_path):
    of_rectified = KALIBR.replace('image_raw', 'image_rect')
    assert load(tmp_path, of_rectified, '/left/image_rect') == load(tmp_path, KALIBR)


def test_a_printed_message_keeps_its_binning(tmp_path):
    binned = ECHO.replace('_x: 0', '_x: 2').replace('_y: 0', '_y: 2')
    assert load(tmp_path, binned) == LENS.reduced(2)


@pytest.mark.parametrize('suffix', ['yaml', 'xml', 'json'])
@pytest.mark.parametrize('fisheye', [False, True])
def test_what_opencv_writes(tmp_path, suffix, fisheye):
    lens = replace(LENS, model='equidistant', distortion=LENS.distortion[:4]) if fisheye else LENS
    file = cv2.FileStorage(path := tmp_path / f'lens.{suffix}', cv2.FILE_STORAGE_WRITE)
    file.write('image_width', 640)
    file.write('image_height', 480)
    file.write('fisheye_model', int(fisheye))
    file.write('camera_matrix', lens.matrix)
    file.write('distortion_coefficients', np.array(lens.distortion)[:, None])
    file.release()
    assert load_calibration(path) == lens
    assert load(tmp_path, path.read_text().replace('%YAML 1.2', '%YAML:1.0')) == lens


def test_a_kalibr_camchain_gives_the_camera_of_the_topic(tmp_path):
    assert load(tmp_path, KALIBR) == replace(LENS, distortion=LENS.distortion[:4])
    second = KALIBR.replace('cam0', 'cam1').replace('left', 'right').replace('400', '500')
    both = KALIBR + second.replace('radtan', 'equidistant')
    right = load(tmp_path, both, '/right/image_raw/compressed')
    assert (right.fx, right.model) == (500, 'equidistant')
    with pytest.raises(ConfigError, match='holds cam0 and cam1'):
        load(tmp_path, both, '/image')


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        (ROS.replace('-0.28, 0.07, 0.001, 0.002, 0', '-0,28, 0,07, 0,001, 0,002'), 'a comma'),
        (ROS.replace('-0.28, 0.07, 0.001, 0.002', '-2,8e-1, 7,5e-2, 0, 1,5e-3'), 'a comma'),
        (ROS.replace('0.', '0,'), 'a comma'),
        (ROS.replace('400', '400,5'), 'a comma'),
        (KALIBR.replace('0.', '0,'), 'a comma'),
        (ROS.replace('image_width', 'w'), 'Add image_width'),
        (ROS.replace('plumb_bob', "''").replace('0.002, 0', '0.002'), 'plumb_bob or equidistant'),
        (ECHO.replace('400.0', '0.0'), 'uncalibrated'),
        (KALIBR.replace('pinhole', 'omni'), 'pinhole'),
        ('<opencv_storage>', 'not valid XML'),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        load(tmp_path, text)
