from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ros2_posenet.geometry.camera import Camera, is_rectified
from ros2_posenet.util.errors import ConfigError

RATIONAL = (0.3, -0.04, 1e-3, -1e-3, -0.002, 0.65, -0.01, -0.01)
THIN_PRISM = (0.003, -0.001, -0.002, 0.0005)
TILT = (0.02, -0.03)
LENSES = [
    Camera(640, 480, 410, 400, 330, 235, 'plumb_bob', (-0.25, 0.08, 1e-3, -2e-3, 0.01)),
    Camera(
        640, 480, 410, 400, 330, 235, 'rational_polynomial', (0.4, 0.1, 1e-3, 0, 0, 0.6, 0.1, 0)
    ),
    Camera(640, 480, 410, 400, 330, 235, 'rational_polynomial', (*RATIONAL, *THIN_PRISM)),
    Camera(640, 480, 410, 400, 330, 235, 'rational_polynomial', (*RATIONAL, *THIN_PRISM, *TILT)),
    Camera(640, 480, 310, 300, 330, 235, 'equidistant', (0.03, -0.01, 0.002, 0)),
]


@given(st.sampled_from(LENSES), st.floats(-0.7, 0.7), st.floats(-0.5, 0.5), st.floats(0.1, 5))
def test_projection_matches_opencv_and_inverts(camera, x, y, depth):
    point, module = np.array([[x, y, 1.0]]), cv2.fisheye if camera.model == 'equidistant' else cv2
    zero, pixel = np.zeros(3), camera.project(point * depth)
    given = np.array(camera.distortion)
    reference = module.projectPoints(point[None], zero, zero, camera.matrix, given)
    assert_allclose(pixel, reference[0][0], atol=1e-6)
    assert_allclose(camera.unproject(pixel), point, atol=1e-6)


@pytest.mark.parametrize('kind', [list, np.array, np.atleast_2d])
def test_any_sequence_of_coefficients_gives_the_same_hashable_camera(kind):
    given = kind([-0.25, 0.08, 1e-3, -2e-3, 0.01])
    camera = Camera(np.int64(640), 480.0, np.array(410), 400, 330, 235, distortion=given)
    assert {camera} == {LENSES[0]}
    with pytest.raises(ConfigError, match='not a number'):
        Camera(640, 480, 410, 400, 330, 235, distortion='none')


def test_points_behind_or_past_the_fold_of_the_lens_model_have_no_pixel():
    camera = Camera(640, 480, 400, 400, 320, 240, distortion=(-0.3, 0, 0, 0, 0))
    assert np.isnan(camera.project(np.array([[0, 0, -1.0], [1.8, 0, 1]]))).all()


def test_camera_info_honours_roi_and_binning():
    roi = SimpleNamespace(x_offset=100, y_offset=40, width=400, height=400)
    k = [400, 0, 320.5, 0, 400, 240.5, 0, 0, 1]
    info = SimpleNamespace(
        width=640,
        height=480,
        k=k,
        d=[],
        p=[],
        distortion_model='',
        roi=roi,
        binning_x=2,
        binning_y=2,
    )
    assert Camera.from_info(info) == Camera(200, 200, 200, 200, 110, 100)
    info.k = [0] * 9
    assert Camera.from_info(info) is None


def test_rectified_images_take_p_and_no_distortion():
    roi = SimpleNamespace(width=0, height=0)
    info = SimpleNamespace(width=640, height=480, roi=roi, binning_x=0, binning_y=0)
    info.K, info.D, info.distortion_model = LENSES[0].matrix.ravel(), [-0.25], 'plumb_bob'
    info.P = [350, 0, 325, -20, 0, 351, 238, 0, 0, 0, 1, 0]
    assert Camera.from_info(info, rectified=True) == Camera(640, 480, 350, 351, 325, 238)
    assert Camera.from_info(info).fx == 410
    info.P = [0] * 12
    assert Camera.from_info(info, rectified=True) is None
    topics = '/cam/image_rect', '/left/image_rect_color/compressed', '/direct/image', '/corrected'
    assert [*map(is_rectified, topics)] == [True, True, False, False]


def test_a_calibration_scales_only_to_the_same_shape():
    assert LENSES[0].resized(1280, 960).cx == 660.5
    with pytest.raises(ConfigError, match='another shape'):
        LENSES[0].resized(1280, 720)
