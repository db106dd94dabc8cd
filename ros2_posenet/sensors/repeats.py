"""Notices a driver that sends its last picture or sample again under a new stamp."""

import numpy as np

from ros2_posenet.util.arrays import Array

_LIVE_CHANGES = 10
_SAMPLE_STRIDE = 4099  # Comparing every so many bytes tells most pictures apart.


class RepeatWatch:
    """A real sensor never repeats exactly. A stream that has hardly ever changed is let be."""

    def __init__(self) -> None:
        self._previous = np.empty(0, np.uint8)
        self._sample = b''
        self._changes = 0
        self._copies = 0
        self.revived = False
        """Whether the last message ended a long run of copies that was let be."""

    def add(self, data: Array) -> bool:
        """Tell whether this content is a stale copy of that before. It must not change later."""
        sample = data[::_SAMPLE_STRIDE].tobytes()
        same = sample == self._sample and np.array_equal(data, self._previous)
        live = self._changes > _LIVE_CHANGES
        self.revived = not (same or live) and self._copies > _LIVE_CHANGES
        self._previous = data
        self._sample = sample
        self._changes += not same
        self._copies = self._copies + 1 if same else 0
        return same and live
