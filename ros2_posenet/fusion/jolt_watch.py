"""Notices an IMU that breaks between two frames, which no fix would show while coasting."""

import math

from ros2_posenet.config.fusion import JoltConfig
from ros2_posenet.util.arrays import Array

_GYRO_AND_ACCEL = (slice(0, 3), slice(3, 6))


class JoltWatch:
    """A driver that restarts with other units or axes makes the readings jump. So does a knock."""

    def __init__(self, config: JoltConfig) -> None:
        self._config = config
        self._previous: list[float] | None = None
        self._usual2 = [0.0, 0.0]  # The mean square of each sensor's change.
        self._count = 0

    def add(self, steps: Array, blind: bool) -> bool:
        """Take the steps between two frames, and tell whether they are unlike those before."""
        config = self._config
        seconds = steps[:, 0]
        mean = (seconds @ steps[:, 1:] / seconds.sum()).tolist()
        previous = self._previous
        self._previous = mean
        if previous is None:
            return False
        self._count = min(self._count + 1, config.memory_frames)
        jolted = False
        for sensor, axes in enumerate(_GYRO_AND_ACCEL):
            change2 = math.dist(mean[axes], previous[axes]) ** 2
            limit2 = config.ratio**2 * self._usual2[sensor] + config.least[sensor] ** 2
            self._usual2[sensor] += (min(change2, limit2) - self._usual2[sensor]) / self._count
            jolted |= change2 > limit2 * (config.blind_share**2 if blind else 1)
        return jolted
