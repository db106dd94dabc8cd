"""Covariances of poses. Each is 6x6, over the delta of Pose.plus."""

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


def chi_square(errors: Array, covariance: Array) -> Array:
    """For (N, 6) errors. A direction in which the covariance is empty does not count."""
    return (errors * (np.linalg.pinv(covariance, 1e-14) @ errors[..., None])[..., 0]).sum(1)


def widening(errors: Array, covariance: Array) -> float:
    """Return the factor on sigmas that puts 95% of the errors inside the 95% ellipsoid."""
    return float(np.sqrt(np.quantile(chi_square(errors, covariance), 0.95) / CHI2_95))
