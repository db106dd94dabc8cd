"""Notices an IMU that breaks between two frames, which no fix would show while coasting."""

import numpy as np

from ros2_posenet.core.arrays import Array, norm

_LIVE_SAMPLES = 10
_JOLT_MEMORY = 30  # Frames.
_JOLT = 10.0  # Times the usual change from one frame to the next.
_LEAST_JOLT = np.array([0.15, 1.0])  # rad/s and m/s^2


class StuckWatch:
    """A real IMU never repeats exactly. One that has hardly ever changed is let be."""

    def __init__(self) -> None:
        self._previous, self._changes, self._copies = b'', 0, 0
        self.revived = False
        """Whether the last sample ended a long run of copies that was let be."""

    def add(self, sample: Array) -> bool:
        """Tell whether the sample is a stale copy of the one before."""
        same = (content := sample.tobytes()) == self._previous
        live = self._changes > _LIVE_SAMPLES
        self.revived = not (same or live) and self._copies > _LIVE_SAMPLES
        self._previous, self._changes = content, self._changes + (not same)
        self._copies = self._copies + 1 if same else 0
        return same and live


class JoltWatch:
    """A driver that restarts with other units or axes makes the readings jump. So does a knock."""

    def __init__(self) -> None:
        self._previous: Array | None = None
        self._usual2, self._count = np.zeros(2), 0

    def add(self, steps: Array) -> bool:
        """Take the steps between two frames, and tell whether they are unlike those before."""
        mean = steps[:, 0] @ steps[:, 1:] / steps[:, 0].sum()
        previous, self._previous = self._previous, mean
        if previous is None:
            return False
        change2 = norm((mean - previous).reshape(2, 3)) ** 2
        limit2 = _JOLT**2 * self._usual2 + _LEAST_JOLT**2
        self._count = min(self._count + 1, _JOLT_MEMORY)
        self._usual2 += (np.minimum(change2, limit2) - self._usual2) / self._count
        return bool((change2 > limit2).any())
