"""From the network's landmarks to a pose."""

import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pnp import LEAST_POINTS, ransac_pnp
from ros2_posenet.localization.results import NO_CONSENSUS, Fix, Rejected
from ros2_posenet.util.arrays import Array

_LIKELY = 0.15
_POSSIBLE = 0.04


def solve_landmarks(found: Array, landmarks: Array, view: Camera) -> Fix | Rejected:
    """`found` has a row for each landmark: u, v, their noise in pixels, and its probability."""
    chance = np.where(np.isfinite(found).all(1), found[:, 3], 0)
    # Where few are likely, unlikely ones may help: refinement checks the pose in any case.
    shown = chance > (_LIKELY if (chance > _LIKELY).sum() >= 3 * LEAST_POINTS else _POSSIBLE)
    if shown.sum() < LEAST_POINTS:
        return Rejected('the valve is not in view')
    rays = (found[shown, :2].astype(float) - (view.cx, view.cy)) / view.focal
    points = landmarks[shown]
    sigma = found[shown, 2].astype(float) / view.focal
    if (fit := ransac_pnp(points, rays, sigma, 4 / view.focal)) is None:
        return NO_CONSENSUS
    return Fix(fit.camera_from_valve, fit.covariance, int(fit.inliers.sum()), fit.inliers.mean())
