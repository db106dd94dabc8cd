"""The projection of a corner that is held by its inverse depth, and its Jacobian.

A corner (x, y, rho) lies along (x, y, 1) from its anchor, the camera that first saw it, at the
depth 1 / rho. For an anchor (Ra, a) and a camera (Rc, c), both in the valve frame, rho times the
line from the camera to the corner is

    h = Ra (x, y, 1) + rho (a - c)

which stays finite for a corner at any distance. The camera sees it along Rc' h. A delta (dp, dr)
of the IMU's pose (R, p) turns the camera about p, so that

    Rc d(Rc' h) = -rho dp + [h + rho (c - p)]x dr + Ra (dx, dy, 0) + (a - c) drho

The anchor is held fixed: the three numbers can put the corner anywhere without it.
"""

import numpy as np

from ros2_posenet.geometry.pose import Pose, skew
from ros2_posenet.util.arrays import Array


def project_corners(
    corners: Array,
    valve_from_anchor: Pose,
    valve_from_imu: Pose,
    imu_from_camera: Pose,
    min_cosine: float,
) -> tuple[Array, Array]:
    """For N corners, each with its two poses, return x/z and y/z in the camera.

    Also return their (N, 2, 9) Jacobian: over the IMU's pose, and then over the corner.
    """
    valve_from_camera = valve_from_imu @ imu_from_camera
    inverse_depth = corners[:, 2:]
    baseline = valve_from_anchor.xyz - valve_from_camera.xyz
    bearing = np.c_[corners[:, :2], np.ones(len(corners))]
    line = valve_from_anchor.rotate(bearing) + inverse_depth * baseline
    camera_from_valve = valve_from_camera.rotation.transpose(0, 2, 1)
    in_camera = (camera_from_valve @ line[..., None])[..., 0]
    depth = np.maximum(in_camera[:, 2:], min_cosine)
    projected = in_camera[:, :2] / depth

    by_line = camera_from_valve[:, :2] - projected[..., None] * camera_from_valve[:, 2:]
    by_line /= depth[..., None]
    by_position = -inverse_depth[..., None] * np.eye(3)
    by_angle = skew(line + inverse_depth * (valve_from_camera.xyz - valve_from_imu.xyz))
    by_bearing = valve_from_anchor.rotation[..., :2]
    by_inverse_depth = baseline[..., None]
    line_jacobian = np.concatenate([by_position, by_angle, by_bearing, by_inverse_depth], 2)
    return projected, by_line @ line_jacobian
