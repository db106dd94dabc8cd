"""From the network's landmarks to a pose."""

from __future__ import annotations

import numpy as np
import poselib

from ros2_posenet.core.arrays import Array
from ros2_posenet.core.camera import Camera
from ros2_posenet.core.pose import Pose
from ros2_posenet.estimation.results import Fix, Rejected
from ros2_posenet.mapping.resection import resect

_MIN_LANDMARKS = 8
_UNIT_CAMERA = poselib.Camera('SIMPLE_PINHOLE', [1.0, 0.0, 0.0], 1, 1)


def solve_landmarks(found: Array, landmarks: Array, view: Camera) -> Fix | Rejected:
    """`found` has a row for each landmark: u, v, their noise in pixels, and its probability."""
    shown = (found[:, 3] > 0.15) & np.isfinite(found).all(1)
    if shown.sum() < _MIN_LANDMARKS:
        return Rejected('the valve is not in view')
    rays = (found[shown, :2].astype(float) - (view.cx, view.cy)) / view.focal
    points, sigma = landmarks[shown], found[shown, 2].astype(float) / view.focal
    ransac = {'max_reproj_error': 4 / view.focal, 'min_iterations': 12, 'max_iterations': 150}
    guess, info = poselib.estimate_absolute_pose(
        rays, points, _UNIT_CAMERA, ransac, {'max_iterations': 0}
    )
    if info['num_inliers'] < max(_MIN_LANDMARKS, 0.3 * len(points)):
        return Rejected('the landmarks do not agree on a pose')
    fit = resect(Pose(guess.R, guess.t), points, rays, sigma)
    return Fix(fit.camera_from_valve, fit.covariance, int(fit.inliers.sum()), fit.inliers.mean())
