"""One stretch of filming: overlapping bags, a video file or a folder of images."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.sensors.images import Frame
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.arrays import Array


@dataclass
class Stream:
    """Rows of numbers with both their clocks, packed tightly."""

    _times: array[int] = field(default_factory=lambda: array('q'))
    _values: array[float] = field(default_factory=lambda: array('d'))

    def append(self, stamp_ns: int, received_ns: int, values: Iterable[float] = ()) -> None:
        self._times.extend((stamp_ns, received_ns))
        self._values.extend(values)

    def __len__(self) -> int:
        return len(self._times) // 2

    def drain(self) -> list[tuple[int, Array]]:
        """Remove the rows, and return each with its stamp, or else its time of receipt."""
        if not self:
            return []
        times = zip(self._times[0::2], self._times[1::2], strict=True)
        stamps_ns = [stamp_ns or received_ns for stamp_ns, received_ns in times]
        rows = list(zip(stamps_ns, self.values, strict=True))
        del self._times[:], self._values[:]
        return rows

    @property
    def stamp_ns(self) -> Array:
        return np.array(self._times[0::2], np.int64)

    @property
    def received_ns(self) -> Array:
        return np.array(self._times[1::2], np.int64)

    @property
    def values(self) -> Array:
        return np.array(self._values).reshape(len(self), -1)


class Recording(ABC):
    """`frames` streams the images, and fills `images`, `imu` and `camera`."""

    def __init__(self, name: str, rig: Rig, frame_count: int) -> None:
        self.name = name
        self.rig = rig
        self.frame_count = frame_count
        self.images = Stream()
        self.imu = Stream()
        self.camera: Camera | None = None
        self.pixel_aspect = 1.0
        """A pixel's width over its height, which is fy / fx."""
        self.source = 'images'
        """What notes call the stream of images."""

    @abstractmethod
    def frames(self) -> Iterator[Frame]:
        """Yield every frame, at full size. Those that cannot be decoded are empty."""

    def for_set(self, frame: Frame) -> Frame:
        """Return a frame as a set stores it, or raise ImageError if it is corrupt."""
        frame.check()
        return frame
