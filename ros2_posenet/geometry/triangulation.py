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
    across_ray = np.eye(3) - directions[:, :, None] * directions[:, None, :]
    information = sum_by(point, across_ray, count) + 1e-9 * np.eye(3)
    gradient = sum_by(point, across_ray @ valve_from_camera.xyz[..., None], count)
    points = np.linalg.solve(information, gradient)[..., 0]

    ray_count = np.maximum(np.bincount(point, minlength=count), 1)
    bearings = unit(points[point] - valve_from_camera.xyz + 1e-12)
    residual = np.sqrt(sum_by(point, norm(bearings - directions) ** 2, count) / ray_count)
    # Twice the bearings' standard deviation: for two rays, the angle between them.
    mean_bearing = sum_by(point, bearings, count) / ray_count[:, None]
    parallax = 2 * np.sqrt(np.maximum(1 - norm(mean_bearing) ** 2, 0))
    return points, np.where(ray_count > 1, parallax, 0), residual
