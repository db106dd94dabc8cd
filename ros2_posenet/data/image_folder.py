"""A folder of images as a recording. Frame n is the n-th image, as cv2.imread shows it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from ros2_posenet.config.inputs import INPUTS
from ros2_posenet.data.file_recording import FileRecording, unreadable
from ros2_posenet.data.image_names import in_order
from ros2_posenet.geometry.camera import MAX_SIDE_PX
from ros2_posenet.sensors import jpeg
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.errors import BagError, ImageError
from ros2_posenet.util.threads import thread_map

_EXIF = b'Exif\0\0'


class ImageFolder(FileRecording):
    def __init__(self, folder: Path, files: Sequence[Path], rig: Rig) -> None:
        self.files, named_ns = in_order(files)
        self.stamped = named_ns is not None and not rig.camera.frame_rate_hz
        """Whether the stamps are those in the names."""
        rate_hz = rig.camera.frame_rate_hz or INPUTS.frame_rate_hz
        even_ns = [round(number * 1e9 / rate_hz) for number in range(len(files))]
        super().__init__(str(folder), rig, named_ns if named_ns and self.stamped else even_ns)
        self._first, self.size = self._first_readable()

    def _first_readable(self) -> tuple[Path, tuple[int, int]]:
        errors = []
        for file in self.files:
            try:
                return file, _load(file).size
            except ImageError as error:
                errors.append(str(error))
        raise BagError(f'No image in {self.name} can be read. {errors[0]}')

    def _read_all(self) -> Iterator[Frame]:
        return thread_map(self._read, range(self.frame_count))

    def _read(self, number: int) -> Frame:
        file = self.files[number]
        try:
            frame = _load(file)
            size = frame.size
        except ImageError as error:
            return unreadable(str(error))
        if size != self.size:
            sizes = [f'{width}x{height}' for width, height in (self.size, size)]
            raise BagError(
                f'In {self.name}, {self._first.name} is {sizes[0]} and {file.name} is {sizes[1]}. '
                'Keep only the pictures of one camera in one mode there, all held the same way.'
            )
        return frame


def _load(file: Path) -> Frame:
    """A JPEG stays as it is, unless it has EXIF, which may turn it."""
    content = file.read_bytes()
    data = np.frombuffer(content, np.uint8)
    with suppress(ImageError, cv2.error):
        if content.startswith(jpeg.START):
            frame = Frame(data, Layout('jpeg'))
            if _EXIF not in content and frame.size:
                return frame
            frame.check()  # OpenCV would not tell of damage.
        if (bgr := cv2.imdecode(data, cv2.IMREAD_COLOR)) is not None:
            return Frame.from_bgr(bgr)
    raise ImageError(
        f'{file.name} is damaged, or is over {MAX_SIDE_PX} pixels a side. Copy it again, or scale '
        'it down.'
    )
