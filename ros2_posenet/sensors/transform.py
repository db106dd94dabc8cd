"""Poses as people type and read them."""

import math
import warnings

import numpy as np
from pydantic import model_validator

from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.settings import Settings

_UNIT_TOLERANCE = 0.02  # Of a quaternion's length.


class Transform(Settings):
    """A pose as people type it: metres, and a quaternion or angles."""

    xyz: tuple[float, float, float] = (0, 0, 0)
    xyzw: tuple[float, float, float, float] | None = None
    rpy_deg: tuple[float, float, float] | None = None
    """Roll, pitch and yaw about the fixed x, y and z axes, in that order (REP 103)."""

    @model_validator(mode='after')
    def _one_rotation(self) -> Transform:
        if self.xyzw and self.rpy_deg:
            raise ValueError('both xyzw and rpy_deg are given; keep one')
        if self.xyzw and abs((length := math.hypot(*self.xyzw)) - 1) > _UNIT_TOLERANCE:
            raise ValueError(f'xyzw has length {length:.3g}; give a unit quaternion, or rpy_deg')
        return self

    @staticmethod
    def of(pose: Pose) -> Transform:
        row = [round(value, 7) + 0.0 for value in pose.row().tolist()]
        return Transform.model_validate({'xyz': row[:3], 'xyzw': row[3:]})

    @property
    def pose(self) -> Pose:
        if self.xyzw:
            return Pose.from_row([*self.xyz, *self.xyzw])
        roll, pitch, yaw = exp_rotation(np.diag(np.radians(self.rpy_deg or (0, 0, 0))))
        return Pose(yaw @ pitch @ roll, np.array(self.xyz, float))


def euler_deg(pose: Pose) -> Array:
    """Return the rig file's rpy_deg for a pose."""
    from scipy.spatial.transform import Rotation  # Slow to import, and the node never gets here.

    with warnings.catch_warnings():
        warnings.simplefilter('ignore')  # In gimbal lock any of the answers will do.
        return Rotation.from_matrix(pose.rotation).as_euler('xyz', degrees=True).round(6) + 0.0
