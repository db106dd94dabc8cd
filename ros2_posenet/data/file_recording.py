"""What video files and folders of images share: known stamps, and access by frame number."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import simplejpeg

from ros2_posenet.config.inputs import INPUTS
from ros2_posenet.data.recording import Recording
from ros2_posenet.geometry.camera import working_reduction
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import ConfigError, ImageError


@dataclass(frozen=True, eq=False)
class _Unreadable(Frame):
    why: str

    @property
    def size(self) -> tuple[int, int]:
        raise ImageError(self.why)


def unreadable(why: str) -> Frame:
    """Return an empty frame, which keeps the place of a damaged picture."""
    return _Unreadable(np.empty(0, np.uint8), Layout('video'), why)


class FileRecording(Recording):
    size: tuple[int, int]
    """The width and the height of every upright picture."""

    def __init__(self, name: str, rig: Rig, stamp_ns: Sequence[int]) -> None:
        super().__init__(name, rig, len(stamp_ns))
        self.stamp_ns = np.array(stamp_ns, np.int64)

    @abstractmethod
    def _read_all(self) -> Iterator[Frame]: ...

    @abstractmethod
    def _read(self, number: int) -> Frame: ...

    def frames(self) -> Iterator[Frame]:
        for stamp_ns, frame in zip(self.stamp_ns.tolist(), self._read_all(), strict=True):
            self.images.append(stamp_ns, stamp_ns)
            yield frame

    def picture(self, number: int) -> Array:
        """Return one frame as upright BGR at full size. Raise ImageError if it is damaged."""
        if not 0 <= number < self.frame_count:
            raise ConfigError(
                f'{self.name} has no frame {number}. Give one of 0 to {self.frame_count - 1}.'
            )
        return self._read(number).decode()

    def for_set(self, frame: Frame) -> Frame:
        """Raw pictures would fill the disk, so they become JPEG at the working resolution."""
        if frame.layout.compressed:
            return super().for_set(frame)
        bgr = frame.decode(working_reduction(frame.size[0]))
        data = simplejpeg.encode_jpeg(bgr, INPUTS.jpeg_quality, 'BGR', '420', fastdct=False)
        return Frame(np.frombuffer(data, np.uint8), Layout('jpeg'))
