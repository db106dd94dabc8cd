"""The one image decoder, shared by the labeller, the trainer and the node."""

import re
import struct
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from ros2_posenet.geometry.camera import MAX_SIDE_PX
from ros2_posenet.sensors import jpeg
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import ImageError

# OpenCV names a Bayer pattern by its second row, ROS by its first.
_BAYER = {
    'rggb': cv2.COLOR_BayerBG2BGR,
    'bggr': cv2.COLOR_BayerRG2BGR,
    'gbrg': cv2.COLOR_BayerGR2BGR,
    'grbg': cv2.COLOR_BayerGB2BGR,
}
_COLOURS: dict[str, tuple[int, int | None]] = {
    'mono': (1, cv2.COLOR_GRAY2BGR),
    'bgr': (3, None),
    'rgb': (3, cv2.COLOR_RGB2BGR),
    'bgra': (4, cv2.COLOR_BGRA2BGR),
    'rgba': (4, cv2.COLOR_RGBA2BGR),
} | {f'bayer_{name}': (1, code) for name, code in _BAYER.items()}
# encoding: (bytes a channel, channels, conversion to BGR)
RAW_ENCODINGS: dict[str, tuple[int, int, int | None]] = {
    **{f'{name}{8 * size}': (size, *rest) for name, rest in _COLOURS.items() for size in (1, 2)},
    '8uc1': (1, *_COLOURS['mono']),
    '8uc3': (1, *_COLOURS['bgr']),
    '8uc4': (1, *_COLOURS['bgra']),
    **dict.fromkeys(('yuv422', 'uyvy'), (1, 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(('yuv422_yuy2', 'yuyv'), (1, 2, cv2.COLOR_YUV2BGR_YUY2)),
    'nv12': (1, 1, cv2.COLOR_YUV2BGR_NV12),
    'nv21': (1, 1, cv2.COLOR_YUV2BGR_NV21),
    'nv24': (1, 1, cv2.COLOR_YUV2BGR_YUY2),
}
# Rows of `step` bytes for each row of pixels, where a chroma plane follows the luma.
_PLANAR_ROWS = {'nv12': 1.5, 'nv21': 1.5, 'nv24': 3}
_PNG = b'\x89PNG'
_PNG_START = _PNG + b'\r\n\x1a\n\0\0\0\rIHDR'


@dataclass(frozen=True)
class Layout:
    """How to read a frame's bytes. For a compressed frame, `encoding` is its format string."""

    encoding: str
    compressed: bool = True
    width: int = 0
    height: int = 0
    step: int = 0
    big_endian: bool = False


@dataclass(frozen=True, eq=False)
class Frame:
    """A picture as it was sent."""

    data: Array  # uint8, flat
    layout: Layout

    @staticmethod
    def from_message(msg: Any) -> Frame:
        """Wrap an Image or a CompressedImage, from rclpy or rosbags, without copying."""
        data = np.frombuffer(msg.data, np.uint8)
        if hasattr(msg, 'format'):
            return Frame(data, Layout(msg.format))
        if packed := _packed_format(data):
            return Frame(data, Layout(packed))
        shape = msg.width, msg.height, msg.step, bool(msg.is_bigendian)
        return Frame(data, Layout(msg.encoding, False, *shape))

    @staticmethod
    def from_bgr(image: Array) -> Frame:
        height, width = image.shape[:2]
        return Frame(image.reshape(-1), Layout('bgr8', False, width, height, 3 * width))

    @cached_property
    def size(self) -> tuple[int, int]:
        """The width and the height, from the headers alone."""
        width = self.layout.width
        height = self.layout.height
        start = self.data[:24].tobytes()
        if not start:
            raise ImageError(
                'The frame is empty, or is video that awaits a keyframe. Check the camera driver.'
            )
        if not self.layout.compressed:
            self._rows()
        elif start.startswith(_PNG) and len(start) == 24:
            width, height = struct.unpack('>II', start[16:])
        else:
            try:
                width, height = jpeg.read_size(self.data)
            except ValueError as error:
                raise self._corrupt(error) from None
        if max(width, height) > MAX_SIDE_PX:
            raise ImageError(f'{width}x{height} is over {MAX_SIDE_PX} pixels a side. Send less.')
        return width, height

    def decode(self, reduce: int = 1, grey: bool = False) -> Array:
        """Return 8-bit BGR or grey, with each side divided by 1, 2, 4 or 8 and rounded down."""
        size = self.size
        try:
            if self.layout.compressed:
                image = self._uncompress(size, reduce, grey)
            else:
                image = self._unpack(reduce, grey)
            return to_grey(image) if grey else image
        except cv2.error as error:
            raise ImageError(
                f'The {self.layout.encoding!r} frame cannot be converted ({error.err}). '
                'Check the camera driver.'
            ) from None

    def checksum(self) -> int:
        return zlib.crc32(self.data.data)

    def check(self) -> tuple[int, int]:
        """Return the size, or raise ImageError if the frame is corrupt, at the least cost."""
        size = self.size
        if self.layout.compressed:
            self.decode(8 if min(size) >= 8 else 1)
        return size

    def _corrupt(self, cause: object) -> ImageError:
        return ImageError(
            f'The {self.layout.encoding!r} frame is not a whole JPEG or PNG ({cause}). '
            'Check the camera driver and its link.'
        )

    def _uncompress(self, size: tuple[int, int], reduce: int, grey: bool) -> Array:
        # image_transport writes "<original encoding>; <codec> compressed <stored encoding>".
        words = re.split(r'[;\s]+', self.layout.encoding.lower().strip())
        named = 'compressed' in words[:-1]
        stored = words[-1] if named else words[0]
        mosaic = _BAYER.get(stored.removeprefix('bayer_')[:4])
        if self.data[:4].tobytes() == _PNG:
            if (image := cv2.imdecode(self.data, cv2.IMREAD_COLOR)) is None:
                raise self._corrupt('it is damaged')
        elif mosaic:
            image = self._jpeg(size, 1)
        elif grey and not (named and stored.startswith('rgb')):
            return self._jpeg(size, reduce, 'GRAY')[..., 0]
        else:
            image = self._jpeg(size, reduce)
            reduce = 1
        if mosaic and np.array_equal(image[..., 0], image[..., 2]):
            image = cv2.cvtColor(cv2.extractChannel(image, 0), mosaic)
        elif named and stored.startswith('rgb'):
            image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
        return shrink(image, reduce)

    def _jpeg(self, size: tuple[int, int], reduce: int, space: str = 'BGR') -> Array:
        try:
            image = jpeg.decode(self.data, space, -(-size[0] // reduce), -(-size[1] // reduce))
        except ValueError as error:
            raise self._corrupt(error) from None
        return image[: size[1] // reduce, : size[0] // reduce]

    def _rows(self) -> Array:
        layout = self.layout
        name = self.layout.encoding.lower()
        if name not in RAW_ENCODINGS:
            raise ImageError(
                f'The encoding {layout.encoding!r} is not a picture that can be read. '
                'Publish rgb8, bgr8, mono8, YUV or Bayer images.'
            )
        size, channels, _ = RAW_ENCODINGS[name]
        count = int(layout.height * _PLANAR_ROWS.get(name, 1))
        least = layout.width * size * channels
        step = layout.step or least
        if not (0 < least <= step and 0 < count * step <= self.data.size):
            raise ImageError(
                f'{self.data.size} bytes in rows of {layout.step} are too few for a '
                f'{layout.width}x{layout.height} {layout.encoding} image. Check the camera driver.'
            )
        return self.data[: count * step].reshape(count, step)

    def _unpack(self, reduce: int, grey: bool) -> Array:
        rows = self._rows()
        layout = self.layout
        name = self.layout.encoding.lower()
        size, channels, conversion = RAW_ENCODINGS[name]
        if name == 'nv24':
            return shrink(_nv24_to_bgr(rows, layout.width, layout.height), reduce)
        image = rows[:, : layout.width * size * channels]
        if size == 2:
            wide = np.ascontiguousarray(image).view('>u2' if layout.big_endian else '<u2')
            image = cv2.convertScaleAbs(wide.astype(np.uint16, copy=False), alpha=1 / 257)
        image = image.reshape(len(rows), layout.width, channels)
        if grey and channels >= 3:
            order = 'RGB' if name.startswith('rgb') else 'BGR'
            return shrink(cv2.cvtColor(image, getattr(cv2, f'COLOR_{order}2GRAY')), reduce)
        if channels >= 3:  # Shuffling channels commutes with shrinking, so do it on fewer pixels.
            image = shrink(image, reduce)
            reduce = 1
        return shrink(image if conversion is None else cv2.cvtColor(image, conversion), reduce)


def _packed_format(data: Array) -> str | None:
    """Tell a JPEG or PNG file that a driver has passed on as a raw Image, under any encoding."""
    start = data[:16].tobytes()
    if start == _PNG_START:
        return 'png'
    if not start.startswith(jpeg.START):
        return None
    try:
        jpeg.read_size(data)
    except ValueError:  # Pixels can begin like a JPEG, but do not spell its name.
        return 'jpeg' if start[6:10] in (b'JFIF', b'Exif', b'AVI1') else None
    return 'jpeg'


def _nv24_to_bgr(rows: Array, width: int, height: int) -> Array:
    """OpenCV has no 4:4:4 video-range conversion, so make each pixel a 4:2:2 pair."""
    luma = rows[:height, :width]
    chroma = rows[height:].reshape(height, -1, 2)[:, :width]
    pairs = np.stack([luma, chroma[..., 0], luma, chroma[..., 1]], -1).reshape(height, -1, 2)
    return np.ascontiguousarray(cv2.cvtColor(pairs, cv2.COLOR_YUV2BGR_YUY2)[:, ::2])


def shrink(image: Array, factor: int) -> Array:
    """Average blocks of factor x factor pixels, as Camera.reduced describes."""
    if factor == 1:
        return image
    height = image.shape[0] // factor
    width = image.shape[1] // factor
    whole = image[: height * factor, : width * factor]
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)


def to_grey(image: Array) -> Array:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
