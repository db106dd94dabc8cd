"""Which views of the panel a dive lacks, so that the pilot knows what to film next."""

from dataclasses import dataclass

import numpy as np

from ros2_posenet.config.sfm import DEFAULT_SFM, CoverageConfig
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.arrays import Array, norm


@dataclass(frozen=True, eq=False)
class Viewpoints:
    """Where the camera was, as one who faces the panel would say it."""

    right_deg: Array
    above_deg: Array
    range_m: Array

    @staticmethod
    def of(camera_from_valve: Pose, centre: Array) -> Viewpoints:
        position = camera_from_valve.inverse().xyz - centre
        x, y, z = position.T
        right = np.arctan2(y, -x)
        above = np.arctan2(-z, np.hypot(x, y))
        return Viewpoints(np.degrees(right), np.degrees(above), norm(position))


def what_to_film(views: Viewpoints, config: CoverageConfig = DEFAULT_SFM.coverage) -> list[str]:
    """Return each kind of view that too few frames have."""
    side = f'{config.side_deg:g} degrees or more to the'
    height = f'{config.height_deg:g} degrees or more'
    wanted = {
        f'from {side} left': views.right_deg < -config.side_deg,
        f'from {side} right': views.right_deg > config.side_deg,
        f'from {height} above': views.above_deg > config.height_deg,
        f'from {height} below': views.above_deg < -config.height_deg,
        'from straight ahead': np.hypot(views.right_deg, views.above_deg) < config.side_deg,
        f'from nearer than {config.near_m:g} m': views.range_m < config.near_m,
        f'from further than {config.far_m:g} m': views.range_m > config.far_m,
    }
    return [view for view, frames in wanted.items() if frames.sum() < config.min_frames]
