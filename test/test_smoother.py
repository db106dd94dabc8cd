"""The visual-inertial smoother, against finite differences and a scene whose truth is known."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ros2_posenet.config.fusion import SmootherConfig
from ros2_posenet.fusion.eskf import FilterState
from ros2_posenet.fusion.inverse_depth import project_corners
from ros2_posenet.fusion.smoother import VisualInertialSmoother
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose, exp_rotation

CAMERA = Camera(320, 240, 300, 300, 159.5, 119.5)


def random_poses(rng, count):
    return Pose.stack([Pose.identity()] * count).plus(rng.normal(0, 0.15, (count, 6)))


@pytest.mark.parametrize('seed', range(4))
def test_a_corner_projects_as_its_point_does_and_its_jacobian_matches_differences(seed):
    rng = np.random.default_rng(seed)
    anchors, imus, mount = random_poses(rng, 5), random_poses(rng, 5), random_poses(rng, 1)[0]
    corners = rng.uniform((-0.4, -0.4, 0.1), (0.4, 0.4, 0.8), (5, 3))
    projected, jacobian = project_corners(corners, anchors, imus, mount, 0.1)

    points = anchors.apply(np.c_[corners[:, :2], np.ones(5)] / corners[:, 2:])
    in_camera = (imus @ mount).inverse().apply(points)
    assert_allclose(projected, in_camera[:, :2] / in_camera[:, 2:], atol=1e-12)
    for column, step in enumerate(1e-6 * np.eye(9)):
        moved = imus.plus(np.tile(step[:6], (5, 1)))
        nudged, _ = project_corners(corners + step[6:], anchors, moved, mount, 0.1)
        assert_allclose((nudged - projected) / 1e-6, jacobian[..., column], atol=1e-4)


def test_corners_undo_a_turn_that_the_gyro_made_up():
    """The camera is at rest, and the prior drifts about its optical axis."""
    noise = np.random.default_rng(0).integers(0, 256, (20, 27), np.uint8)
    grey = cv2.resize(noise, (320, 240), interpolation=cv2.INTER_NEAREST)

    def prior(n):
        pose = Pose(exp_rotation(np.array([0, 0, 0.002 * n])), np.zeros(3))
        variances = np.repeat([1e-8, 1e-8 + 1e-4 * n, *[1e-8] * 5], 3)
        return FilterState(n * 100_000_000, pose, np.zeros(15), np.diag(variances))

    smoother = VisualInertialSmoother(
        prior(0), lambda: (grey, CAMERA), Pose.identity(), SmootherConfig()
    )
    for n in range(1, 11):
        state = smoother.add(prior(n), np.eye(21), lambda: (grey, CAMERA))
    assert prior(10).valve_from_imu.distance(Pose.identity())[1] > 1.1
    assert state.valve_from_imu.distance(Pose.identity())[1] < 0.01
    assert state.covariance[5, 5] < prior(10).covariance[5, 5] / 100
