"""How the camera moves at a keyframe. Keyframes are too far apart to tell, so its neighbours do."""

import numpy as np

from ros2_posenet.config.sfm import SfmConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pnp import refine_pnp
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.twists import twists_of
from ros2_posenet.labelling.sfm.scene import ImageSequence
from ros2_posenet.labelling.sfm.wide_baseline import FrameMatcher
from ros2_posenet.util.arrays import Array


def twist_at(
    frame: int,
    camera_from_map: Pose,
    points: Array,
    camera: Camera,
    sequence: ImageSequence,
    matcher: FrameMatcher,
    config: SfmConfig,
) -> Array:
    """Follow the points that a frame shows into the frames beside it. At rest, if none can be."""
    tracking = config.tracking
    pixels = camera.project(camera_from_map.apply(points)).astype(np.float32)
    poses = {frame: camera_from_map}
    for other in (frame - 1, frame + 1):
        if not (0 <= other < len(sequence) and sequence.usable[other] and len(points)):
            continue
        pictures = matcher.picture(frame), matcher.picture(other)
        moved, found = matcher.step(
            *pictures, pixels, tracking.levels, tracking.min_step_correlation
        )
        if found.sum() >= tracking.min_tracks:
            rays = camera.unproject(moved[found])
            sigma = np.full(len(rays), 1 / camera.focal)
            poses[other] = refine_pnp(camera_from_map, points[found], rays, sigma).camera_from_valve
    frames = sorted(poses)
    twists = twists_of(Pose.stack([poses[each] for each in frames]), sequence.time_s[frames])
    return twists[frames.index(frame)]
