"""A decoded video picture, kept as its planes until someone asks for it at some size."""

import re
from dataclasses import dataclass

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from ros2_posenet.sensors.images import Frame, Layout, shrink, to_grey
from ros2_posenet.util.arrays import Array

_PLANAR_YUV = re.compile(r'yuvj?4(20|22|44)p(1[02]le)?')
# The shares of red and of blue in luma, by ITU-T H.273's MatrixCoefficients.
_LUMA_SHARES = {1: (0.2126, 0.0722), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}
_BT601 = (0.299, 0.114)  # Also what FFmpeg and OpenCV take where a video names none.
_BOTTOM_FIELD_FIRST = (3, 5)  # FFmpeg's AV_FIELD_BB and AV_FIELD_BT.


@dataclass(frozen=True)
class Orientation:
    """What makes a stored picture upright: a transposition, and then flips."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @staticmethod
    def of(picture: av.VideoFrame) -> Orientation:
        """The display matrix takes the pixel (x, y) to (a x + c y, b x + d y)."""
        if (matrix := picture.side_data.get('DISPLAYMATRIX')) is None:
            return Orientation()
        (a, b), (c, d) = np.frombuffer(matrix, np.int32).reshape(3, 3)[:2, :2].tolist()
        if abs(b) > abs(a):
            return Orientation(True, c < 0, b < 0)
        return Orientation(False, a < 0, d < 0)

    def apply(self, plane: Array) -> Array:
        plane = cv2.transpose(plane) if self.transpose else plane
        plane = cv2.flip(plane, 1) if self.flip_x else plane
        return cv2.flip(plane, 0) if self.flip_y else plane


@dataclass(frozen=True, eq=False)
class PlanarFrame(Frame):
    """`data` is the luma. Shrinking the planes before they become BGR saves most of the work."""

    chroma: tuple[Array, Array]
    bgr_from_yuv: Array  # 3x4

    def decode(self, reduce: int = 1, grey: bool = False) -> Array:
        width, height = self.size
        luma = shrink(self.data.reshape(height, width), reduce)
        chroma = [self._reduced_chroma(plane, reduce) for plane in self.chroma]
        bgr = cv2.transform(cv2.merge([luma, *chroma]), self.bgr_from_yuv)
        return to_grey(bgr) if grey else bgr

    def _reduced_chroma(self, plane: Array, reduce: int) -> Array:
        width, height = self.size
        x = round(width / plane.shape[1])
        y = round(height / plane.shape[0])
        if x == y <= reduce:
            plane = shrink(plane, reduce // x)
        else:
            plane = shrink(cv2.resize(plane, None, fx=x, fy=y), reduce)
        return plane[: height // reduce, : width // reduce]


def upright_frame(picture: av.VideoFrame, orientation: Orientation, field_order: int) -> Frame:
    """Of an interlaced picture only the first field is kept: the second shows a later moment."""
    planar = _PLANAR_YUV.fullmatch(picture.format.name)
    planes = _yuv_planes(picture) if planar else [picture.to_ndarray(format='bgr24')]
    if picture.interlaced_frame:
        planes = [_one_field(plane, int(field_order in _BOTTOM_FIELD_FIRST)) for plane in planes]
    first, *chroma = (orientation.apply(plane) for plane in planes)
    if not planar:
        return Frame.from_bgr(first)
    height, width = first.shape
    layout = Layout('mono8', False, width, height, width)
    return PlanarFrame(first.reshape(-1), layout, (chroma[0], chroma[1]), _bgr_from_yuv(picture))


def _yuv_planes(picture: av.VideoFrame) -> list[Array]:
    """Return them in 8 bits."""
    extra_bits = picture.format.components[0].bits - 8
    planes = []
    for plane in picture.planes:
        rows = np.frombuffer(plane, np.uint16 if extra_bits else np.uint8).reshape(plane.height, -1)
        pixels = rows[:, : plane.width]
        planes.append(cv2.convertScaleAbs(pixels, alpha=0.5**extra_bits) if extra_bits else pixels)
    return planes


def _one_field(plane: Array, first_row: int) -> Array:
    """Replace every second row by the mean of its neighbours, so that no pixel moves."""
    padded = cv2.copyMakeBorder(plane, 1, 1, 0, 0, cv2.BORDER_REFLECT_101)
    dropped = 1 - first_row
    whole = plane.copy()
    whole[dropped::2] = cv2.addWeighted(padded[dropped:-2:2], 0.5, padded[dropped + 2 :: 2], 0.5, 0)
    return whole


def _bgr_from_yuv(picture: av.VideoFrame) -> Array:
    red, blue = _LUMA_SHARES.get(picture.colorspace, _BT601)
    green = 1 - red - blue
    from_u = 2 * (1 - blue) * np.array([1, -blue / green, 0])
    from_v = 2 * (1 - red) * np.array([0, -red / green, 1])
    matrix = np.c_[np.ones(3), from_u, from_v]
    black = 0
    if picture.color_range != ColorRange.JPEG and 'j' not in picture.format.name:
        matrix *= 255 / np.array([219, 224, 224])
        black = 16
    return np.c_[matrix, -matrix @ [black, 128, 128]]
