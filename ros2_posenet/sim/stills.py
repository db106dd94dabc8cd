"""The viewpoints of the thesis's chapter 5: anywhere on hemispheres in front of the target."""

import numpy as np
from scipy.spatial.transform import Rotation

from ros2_posenet.geometry.pose import FORWARD_FROM_OPTICAL, Pose
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.arrays import Array, norm, unit

_MOST_SLANT = np.radians(65)  # Nearer the rim, a flat target is seen edge on.


class Stills:
    """Still n is taken at n seconds."""

    def __init__(self, settings: DiveSettings) -> None:
        assert settings.stills
        rng = np.random.default_rng([settings.seed, 5])
        reach, slant, around, *aim = rng.random((settings.stills, 6)).T
        nearest_m, farthest_m = settings.ranges_m
        ahead = 1 - slant * (1 - np.cos(_MOST_SLANT))
        aside = np.sqrt(1 - ahead**2)
        around = 2 * np.pi * around
        way = np.c_[-ahead, aside * np.cos(around), aside * np.sin(around)]
        position = way * (nearest_m + reach * (farthest_m - nearest_m))[:, None]
        behind = (np.array(aim).T - (0, 0.5, 0.5)) * (0.1, 0.45, 0.25) * norm(position)[:, None]
        x, y, z = unit(behind - position).T
        heading = Rotation.from_euler('xyz', np.c_[0 * x, -np.arcsin(z), np.arctan2(y, x)])
        self._poses = Pose(heading.as_matrix(), position) @ FORWARD_FROM_OPTICAL

    def valve_from_camera(self, time_s: Array) -> Pose:
        return self._poses[time_s.round().astype(int)]
