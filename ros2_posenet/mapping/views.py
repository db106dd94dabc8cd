"""Images with first poses, as mapping needs them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ros2_posenet.config.mapping import DEFAULT_MAPPING, ViewpointConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.shutter import row_shares
from ros2_posenet.util.arrays import Array, evenly_spaced, norm

# The columns of Views.viewpoints.
BEARING = slice(3)
POSITION = slice(4)


@dataclass(frozen=True, eq=False)
class Views:
    """Frames in the order of filming. The poses may be noisy, and come from any source."""

    grey: Callable[[int], Array]  # At the working resolution.
    cameras: Sequence[Camera]  # One for each frame, at that resolution.
    camera_from_valve: Pose
    time_s: Array  # Separate recordings lie far apart.
    twists: Array | None = None  # (N, 6), as geometry.shutter defines them. None is at rest.
    bgr: Callable[[int], Array] | None = None  # Only the edges of a mesh are sought in colour.
    centre: Array = field(default_factory=lambda: np.zeros(3))
    """What the camera films, in the valve frame. It becomes the centre of the map's region."""

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, index: Array | slice) -> Views:
        frames = np.arange(len(self))[index].tolist()
        bgr = self.bgr
        return Views(
            lambda n: self.grey(frames[n]),
            [self.cameras[frame] for frame in frames],
            self.camera_from_valve[index],
            self.time_s[index],
            None if self.twists is None else self.twists[index],
            None if bgr is None else lambda n: bgr(frames[n]),
            self.centre,
        )

    def thinned(self, most: int) -> Views:
        return self[evenly_spaced(len(self), most)]

    @property
    def typical_range_m(self) -> float:
        return float(np.median(norm(self.camera_from_valve.apply(self.centre))))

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

    def viewpoints(self, config: ViewpointConfig = DEFAULT_MAPPING.viewpoints) -> Array:
        """Return coordinates in which distance is roughly the change of view, in radians."""
        valve_from_camera = self.camera_from_valve.inverse()
        offset = valve_from_camera.xyz - self.centre
        range_m = np.maximum(norm(offset), config.min_range_share * self.typical_range_m)
        bearing = offset / range_m[:, None]
        zoom = config.zoom_weight * np.log(range_m)
        heading = config.heading_weight * valve_from_camera.rotation[:, :, 2]
        return np.c_[bearing, zoom, heading]


def farthest_first(coordinates: Array, count: int) -> Array:
    """Return up to `count` rows, each the farthest from those before it."""
    chosen = [int(norm(coordinates - coordinates.mean(0)).argmin())]
    distance = norm(coordinates - coordinates[chosen[0]])
    while len(chosen) < count and distance.max() > 0:
        chosen.append(int(distance.argmax()))
        distance = np.minimum(distance, norm(coordinates - coordinates[chosen[-1]]))
    return np.array(chosen)
