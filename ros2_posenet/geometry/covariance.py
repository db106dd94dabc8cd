"""Covariances of poses. Each is 6x6, over the delta of Pose.plus, unless it says otherwise."""

import math

import numpy as np

from ros2_posenet.geometry.pose import Pose, skew
from ros2_posenet.util.arrays import Array

CHI2_95 = 12.592  # Six degrees of freedom.
_IDENTITY = np.eye(6)


def expected_error(covariance: Array) -> tuple[float, float]:
    """Return the RMS error that a covariance stands for, in metres and in degrees."""
    x, y, z, roll, pitch, yaw = covariance.diagonal().tolist()
    return math.sqrt(abs(x + y + z)), math.degrees(math.sqrt(abs(roll + pitch + yaw)))


def camera_lever(camera_from_valve: Pose) -> Array:
    """Return the Jacobian of camera_from_valve over a motion about the camera.

    The camera turns about itself, which moves a far valve further.
    """
    lever = _IDENTITY.copy()
    lever[:3, 3:] = -skew(camera_from_valve.xyz)
    return lever


def similarity_jacobian(camera_from_valve: Pose) -> Array:
    """Return the 6x7 Jacobian of camera_from_valve over an error of the map's place and size.

    That error is (dt, dw, ds): what the map has at p is really at p + dt + dw x p + ds p.
    """
    jacobian = np.zeros((6, 7))
    jacobian[:3, :3] = jacobian[3:, 3:6] = -camera_from_valve.rotation
    jacobian[:3, 6] = camera_from_valve.xyz
    return jacobian


def point_jacobians(points: Array) -> Array:
    """Return the (..., 3, 7) Jacobians of points over that error."""
    shift = np.broadcast_to(np.eye(3), (*points.shape, 3))
    return np.concatenate([shift, -skew(points), points[..., None]], -1)


def similarity_covariance_in(new_from_old: Pose, covariance: Array) -> Array:
    """Return the 7x7 covariance of that error about another origin, and along other axes."""
    jacobian = np.eye(7)
    jacobian[:3] = new_from_old.rotation @ point_jacobians(new_from_old.inverse().xyz)
    jacobian[3:6, 3:6] = new_from_old.rotation
    return jacobian @ covariance @ jacobian.T


def chi_square(errors: Array, covariance: Array) -> Array:
    """For (N, 6) errors. A direction in which the covariance is empty does not count."""
    return (errors * (np.linalg.pinv(covariance, 1e-14) @ errors[..., None])[..., 0]).sum(1)


def widening(errors: Array, covariance: Array) -> float:
    """Return the factor on sigmas that puts 95% of the errors inside the 95% ellipsoid."""
    return float(np.sqrt(np.quantile(chi_square(errors, covariance), 0.95) / CHI2_95))
