"""A rolling shutter exposes each row at a time of its own. A frame's time is its middle row's.

A twist is the rate of camera_from_valve, as a delta of Pose.plus a second. A row that is exposed
t seconds after the middle one shows the valve at camera_from_valve.plus(twist * t). Moving each
point by its own row's share of that leaves a problem for a global shutter.
"""

import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.arrays import Array


def row_shares(camera: Camera, pixels: Array) -> Array:
    """Return when each pixel is exposed, as a share of the readout time, from -0.5 to 0.5."""
    return (pixels[..., 1] + 0.5) / camera.height - 0.5


def point_velocities(points: Array, camera_from_valve: Pose, twist: Array) -> Array:
    """Return how fast the camera sees (N, 3) points of the valve frame move, along its own axes.

    Give one pose and one twist, or one of each for every point.
    """
    return twist[..., :3] + np.cross(twist[..., 3:], camera_from_valve.rotate(points))


def as_exposed(
    points: Array,
    camera: Camera,
    camera_from_valve: Pose,
    twist: Array | None,
    pixels: Array | None = None,
) -> Array:
    """Return the points of the valve frame that a global shutter would see at the same pixels.

    `pixels` is where the points were seen. Without it, that is worked out from the pose.
    """
    if twist is None or not camera.readout_s:
        return points
    velocities = point_velocities(points, camera_from_valve, twist)
    velocities = camera_from_valve.inverse().rotate(velocities)

    def moved(seen: Array) -> Array:
        shares = np.nan_to_num(row_shares(camera, seen)).clip(-0.5, 0.5)
        return points + velocities * (camera.readout_s * shares)[..., None]

    if pixels is None:  # The row decides the time and the time the row, so go round once.
        pixels = camera.project(camera_from_valve.apply(points))
        pixels = camera.project(camera_from_valve.apply(moved(pixels)))
    return moved(pixels)
