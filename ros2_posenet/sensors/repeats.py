"""Notices a driver that sends its last picture again under a new stamp."""

import numpy as np

from ros2_posenet.sensors.images import Frame

_LIVE_FRAMES = 10


class RepeatWatch:
    """A real camera never repeats exactly. A stream that has hardly ever changed is let be."""

    def __init__(self) -> None:
        self._previous = np.empty(0, np.uint8)
        self._changes = 0

    def add(self, frame: Frame) -> bool:
        """Tell whether the frame is a stale copy of the one before."""
        same = all(np.array_equal(frame.data[::n], self._previous[::n]) for n in (4099, 1))
        self._previous = frame.data
        self._changes = self._changes + (not same)
        return same and self._changes > _LIVE_FRAMES
