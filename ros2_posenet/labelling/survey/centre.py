"""What the camera filmed, around which the model's map will lie."""

import numpy as np

from ros2_posenet.config.survey import CentreConfig
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.arrays import Array, evenly_spaced, norm, unit


def filmed_centre(
    surveyed: Array, camera_from_valve: Pose, points: Array, config: CentreConfig
) -> Array:
    """Return the origin, the centre of the survey, or the spot near that which was looked at.

    The origin is best if it is the valve. But it may be a corner of the panel, or a point in the
    water, and a tag may be stuck anywhere. All is in the valve frame.
    """
    poses = camera_from_valve[evenly_spaced(len(camera_from_valve), config.frames)]
    range_m = np.median(norm(poses.apply(surveyed)))
    candidates = [surveyed]
    if norm(points).min(initial=np.inf) < config.surface_share * range_m:
        candidates.insert(0, np.zeros(3))
    if len(near := points[norm(points - surveyed) < config.reach * range_m]):
        ahead = [unit(poses[n].apply(near))[:, 2].argmax() for n in range(len(poses))]
        candidates.append(np.median(near[ahead], 0))
    cosines = [np.median(unit(poses.apply(each))[:, 2]) for each in candidates]
    off_axis_deg = np.degrees(np.arccos(np.clip(cosines, -1, 1)))
    return candidates[np.argmax(off_axis_deg <= off_axis_deg.min() + config.slack_deg)]
