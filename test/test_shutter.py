import numpy as np
import pytest
from numpy.testing import assert_allclose

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.geometry.shutter import as_exposed
from ros2_posenet.util.errors import ConfigError

CAMERA = Camera(640, 400, 400, 400, 319.5, 199.5, readout_s=0.04)


def test_a_post_that_slides_right_leans_with_its_foot_ahead():
    # Worked on paper: 100 rows below the middle is 10 ms later; 1 m/s at 1 m is then 4 pixels.
    pose, twist = Pose(np.eye(3), np.array([0, 0, 1.0])), np.array([1.0, 0, 0, 0, 0, 0])
    post = np.array([[0, -0.25, 0], [0, 0, 0], [0, 0.25, 0]])
    pixels = CAMERA.project(pose.apply(as_exposed(post, CAMERA, pose, twist)))
    assert_allclose(pixels, [[315.5, 99.5], [319.5, 199.5], [323.5, 299.5]])


@pytest.mark.parametrize('seed', range(5))
def test_each_point_is_seen_from_the_pose_at_the_time_of_its_own_row(seed):
    rng = np.random.default_rng(seed)
    pose = Pose(exp_rotation(rng.normal(0, 0.4, 3)), np.array([0.1, 0, 1]))
    points, twist = rng.uniform(-0.2, 0.2, (30, 3)), rng.normal(0, 0.5, 6)
    pixels = CAMERA.project(pose.apply(as_exposed(points, CAMERA, pose, twist)))
    seconds = (pixels[:, 1:] - 199.5) * 0.04 / 400
    assert_allclose(CAMERA.project(pose.plus(twist * seconds).apply(points)), pixels, atol=0.02)


def test_a_readout_time_in_milliseconds_is_refused():
    with pytest.raises(ConfigError, match='milliseconds'):
        Camera(640, 400, 400, 400, 320, 200, readout_s=30)
