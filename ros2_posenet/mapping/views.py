"""Posed pictures, as mapping needs them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.shutter import row_shares
from ros2_posenet.util.arrays import Array, norm


@dataclass(frozen=True, eq=False)
class Views:
    """Frames in the order of filming."""

    grey: Callable[[int], Array]  # At the working resolution.
    cameras: Sequence[Camera]  # One for each frame, at that resolution.
    camera_from_valve: Pose
    time_s: Array  # Separate recordings lie far apart.
    twists: Array | None = None  # (N, 6), as geometry.shutter defines them. None is at rest.

    def __len__(self) -> int:
        return len(self.time_s)

    @property
    def typical_range_m(self) -> float:
        return float(np.median(norm(self.camera_from_valve.xyz)))

    def twist(self, frame: int) -> Array | None:
        return None if self.twists is None else self.twists[frame]

    def row_motion(self, frames: Array, pixels: Array) -> Array:
        """Return the (N, 6) change of camera_from_valve from each frame's time to its pixel's."""
        motion = np.zeros((len(frames), 6))
        for frame in np.unique(frames).tolist():
            camera = self.cameras[frame]
            if camera.readout_s and self.twists is not None:
                here = frames == frame
                seconds = camera.readout_s * row_shares(camera, pixels[here])
                motion[here] = np.outer(seconds, self.twists[frame])
        return motion

    def row_poses(self, frames: Array, pixels: Array) -> Pose:
        """Return camera_from_valve at the time at which each pixel was exposed."""
        return self.camera_from_valve[frames].plus(self.row_motion(frames, pixels))

    def viewpoints(self) -> Array:
        """Return coordinates in which distance is roughly the change of view, in radians."""
        valve_from_camera = self.camera_from_valve.inverse()
        range_m = np.maximum(norm(valve_from_camera.xyz), 0.5 * self.typical_range_m)
        position = valve_from_camera.xyz / range_m[:, None]
        return np.c_[position, 0.7 * np.log(range_m), 0.4 * valve_from_camera.rotation[:, :, 2]]


def farthest_first(coordinates: Array, count: int) -> Array:
    """Return up to `count` rows, each the farthest from those before it."""
    chosen = [int(norm(coordinates - coordinates.mean(0)).argmin())]
    distance = norm(coordinates - coordinates[chosen[0]])
    while len(chosen) < count and distance.max() > 0:
        chosen.append(int(distance.argmax()))
        distance = np.minimum(distance, norm(coordinates - coordinates[chosen[-1]]))
    return np.array(chosen)
