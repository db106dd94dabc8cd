"""Notices an IMU that breaks between two frames, which no fix would show while coasting."""

import math

from ros2_posenet.util.arrays import Array

_LIVE_SAMPLES = 10
_JOLT_MEMORY = 30  # Frames.
_JOLT = 10.0  # Times the usual change from one frame to the next.
_LEAST_JOLT = (0.15, 1.0)  # rad/s and m/s^2


class StuckWatch:
    """A real IMU never repeats exactly. One that has hardly ever changed is let be."""

    def __init__(self) -> None:
        self._previous = b''
        self._changes = 0
        self._copies = 0
        self.revived = False
        """Whether the last sample ended a long run of copies that was let be."""

    def add(self, sample: Array) -> bool:
        """Tell whether the sample is a stale copy of the one before."""
        same = (content := sample.tobytes()) == self._previous
        live = self._changes > _LIVE_SAMPLES
        self.revived = not (same or live) and self._copies > _LIVE_SAMPLES
        self._previous = content
        self._changes = self._changes + (not same)
        self._copies = self._copies + 1 if same else 0
        return same and live


class JoltWatch:
    """A driver that restarts with other units or axes makes the readings jump. So does a knock."""

    def __init__(self) -> None:
        self._previous: list[float] | None = None
        self._usual2 = [0.0, 0.0]
        self._count = 0

    def add(self, steps: Array) -> bool:
        """Take the steps between two frames, and tell whether they are unlike those before."""
        seconds = steps[:, 0]
        mean = (seconds @ steps[:, 1:] / seconds.sum()).tolist()
        previous = self._previous
        self._previous = mean
        if previous is None:
            return False
        self._count = min(self._count + 1, _JOLT_MEMORY)
        jolted = False
        for sensor, axes in enumerate((slice(3), slice(3, 6))):
            change2 = math.dist(mean[axes], previous[axes]) ** 2
            limit2 = _JOLT**2 * self._usual2[sensor] + _LEAST_JOLT[sensor] ** 2
            self._usual2[sensor] += (min(change2, limit2) - self._usual2[sensor]) / self._count
            jolted |= change2 > limit2
        return jolted
