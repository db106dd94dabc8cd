"""Midpoint triangulation of many points at once."""

import numpy as np

from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.arrays import Array, norm, sum_by, unit


def triangulate(
    point: Array, rays: Array, camera_from_valve: Pose, count: int
) -> tuple[Array, Array, Array]:
    """Intersect rays, given a pose and a point number for each.

    Returns the points, their parallax and their RMS residual, both in radians.
    """
    valve_from_camera = camera_from_valve.inverse()
    directions = unit(valve_from_camera.rotate(rays))
    across = np.eye(3) - directions[:, :, None] * directions[:, None, :]
    normal = sum_by(point, across, count) + 1e-9 * np.eye(3)
    target = sum_by(point, across @ valve_from_camera.xyz[..., None], count)
    points = np.linalg.solve(normal, target)[..., 0]
    seen = np.maximum(np.bincount(point, minlength=count), 1)
    towards = unit(points[point] - valve_from_camera.xyz + 1e-12)
    residual = np.sqrt(sum_by(point, norm(towards - directions) ** 2, count) / seen)
    # Twice the spread of the directions: for two rays, the angle between them.
    parallax = 2 * np.sqrt(
        np.maximum(1 - norm(sum_by(point, towards, count) / seen[:, None]) ** 2, 0)
    )
    return points, np.where(seen > 1, parallax, 0), residual
