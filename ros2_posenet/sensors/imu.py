"""IMU samples, in the IMU's own frame. At rest, an axis that points up reads +g (REP 145)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ros2_posenet.util.arrays import Array

GRAVITY_M_S2 = 9.81
BEYOND_ANY_IMU = 1e4


@dataclass(frozen=True, eq=False)
class ImuSamples:
    stamp_ns: Array  # (N,)
    gyro: Array  # (N, 3), rad/s
    accel: Array  # (N, 3), m/s^2

    @staticmethod
    def empty() -> ImuSamples:
        return ImuSamples(np.empty(0, np.int64), np.empty((0, 3)), np.empty((0, 3)))

    def __len__(self) -> int:
        return len(self.stamp_ns)

    def __getitem__(self, index: Any) -> ImuSamples:
        return ImuSamples(self.stamp_ns[index], self.gyro[index], self.accel[index])

    def arrivals(self, time_ns: Array) -> Iterator[list[tuple[int, Array]]]:
        """Yield, for each time in turn, the new samples up to it: a stamp, and gyro then accel."""
        rising_ns = np.maximum.accumulate(self.stamp_ns)
        ends = rising_ns.searchsorted(np.maximum.accumulate(time_ns), 'right')
        rows = np.c_[self.gyro, self.accel]
        start = 0
        for end in ends.tolist():
            yield list(zip(self.stamp_ns[start:end].tolist(), rows[start:end], strict=True))
            start = end


def read_imu(msg: Any) -> Array | None:
    """Return gyro then accel from a sensor_msgs/Imu; None if either is flagged or not finite."""
    if msg.angular_velocity_covariance[0] == -1 or msg.linear_acceleration_covariance[0] == -1:
        return None
    w = msg.angular_velocity
    a = msg.linear_acceleration
    sample = np.array([w.x, w.y, w.z, a.x, a.y, a.z])
    return sample if plausible(sample) else None


def plausible(sample: Array) -> bool:
    return math.hypot(*sample.tolist()) < BEYOND_ANY_IMU  # False for NaN too.
