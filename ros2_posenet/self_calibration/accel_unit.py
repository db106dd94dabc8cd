"""Tells the accelerometer's unit from gravity, which is nearly all that it feels under water."""

import math

from ros2_posenet.config.self_calibration import AccelUnitConfig
from ros2_posenet.sensors.imu import GRAVITY_M_S2
from ros2_posenet.util.arrays import Array

UNITS = {1.0: 'm/s^2', GRAVITY_M_S2: 'g', GRAVITY_M_S2 / 1000: 'mg'}  # By their size in m/s^2.


class AccelUnit:
    def __init__(self, config: AccelUnitConfig) -> None:
        self._config = config
        self._usual = 0.0  # The mean size of the readings.
        self._count = 0
        self.scale: float | None = 1.0
        """What turns a reading into m/s^2; None if the readings show gravity in no known unit."""

    def add(self, accel: Array) -> None:
        config = self._config
        size = math.hypot(*accel.tolist())
        self._count = min(self._count + 1, config.memory_samples)
        if self._count == config.memory_samples and self.scale:
            size = min(size, config.max_reading * self._usual)
        self._usual += (size - self._usual) / self._count
        fitting = (u for u in UNITS if abs(u * self._usual / GRAVITY_M_S2 - 1) < config.tolerance)
        self.scale = next(fitting, None)
