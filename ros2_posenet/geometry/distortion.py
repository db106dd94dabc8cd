"""The distortion models of sensor_msgs/CameraInfo, behind one interface."""

import math
from typing import ClassVar, Protocol

import cv2
import numpy as np

from ros2_posenet.util.arrays import Array

_CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-6)
_RATIONAL_COEFFICIENTS = 8


class Distortion(Protocol):
    """Maps the ray (x, y, 1) to where it lands, in focal lengths from the centre."""

    MAX_COEFFICIENTS: ClassVar[int]
    FISHEYE: ClassVar[bool]
    """Whether the image bends even with all coefficients zero. They are then all radial."""

    def __init__(self, given: tuple[float, ...]) -> None: ...

    @property
    def coefficients(self) -> Array:
        """Those given, padded to a length that OpenCV takes for this model."""

    def distort(self, x: Array, y: Array) -> tuple[Array, Array]: ...

    def undistort(self, pixels: Array, matrix: Array) -> Array:
        """Return (N, 2) values of x and y for OpenCV's (N, 1, 2) pixels."""

    def jacobian(self, x: Array, y: Array) -> Array:
        """Return that of `distort` over the first four coefficients, as (4, 2, N)."""

    def remap_tables(
        self, matrix: Array, rotation: Array, new_matrix: Array, size: tuple[int, int]
    ) -> tuple[Array, Array]:
        """Return the maps of OpenCV's initUndistortRectifyMap."""


class RadialTangential:
    """Brown-Conrady, with OpenCV's extensions in OpenCV's order.

    k1 k2 p1 p2 k3, the rational k4 k5 k6, the thin prism's s1 to s4, and the sensor's two tilts.
    """

    MAX_COEFFICIENTS: ClassVar[int] = 14
    FISHEYE: ClassVar[bool] = False

    def __init__(self, given: tuple[float, ...]) -> None:
        extended = any(given[_RATIONAL_COEFFICIENTS:])
        length = self.MAX_COEFFICIENTS if extended else _RATIONAL_COEFFICIENTS
        self.coefficients = np.r_[given, np.zeros(length)][:length]

    def distort(self, x: Array, y: Array) -> tuple[Array, Array]:
        k1, k2, p1, p2, k3, k4, k5, k6, *further = self.coefficients.tolist()
        r2 = x * x + y * y
        gain = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        if k4 or k5 or k6:
            gain /= 1 + r2 * (k4 + r2 * (k5 + r2 * k6))
        gain += 2 * (p1 * y + p2 * x)
        x = x * gain + p2 * r2
        y = y * gain + p1 * r2
        if not further:
            return x, y
        s1, s2, s3, s4, tilt_x, tilt_y = further
        return _tilt(x + r2 * (s1 + r2 * s2), y + r2 * (s3 + r2 * s4), tilt_x, tilt_y)

    def undistort(self, pixels: Array, matrix: Array) -> Array:
        ideal = cv2.undistortImagePoints(pixels, matrix, self.coefficients, None, _CONVERGED)
        return (ideal.reshape(-1, 2) - matrix[:2, 2]) / matrix.diagonal()[:2]

    def jacobian(self, x: Array, y: Array) -> Array:
        """A sensor's tilt is left out. It changes the result by a hundredth or so."""
        k4, k5, k6 = self.coefficients[5:8].tolist()
        r2 = x * x + y * y
        by_k1 = np.array([x, y]) * (r2 / (1 + r2 * (k4 + r2 * (k5 + r2 * k6))))
        by_p1 = 2 * x * y, r2 + 2 * y * y
        by_p2 = r2 + 2 * x * x, 2 * x * y
        return np.array([by_k1, by_k1 * r2, by_p1, by_p2])

    def remap_tables(
        self, matrix: Array, rotation: Array, new_matrix: Array, size: tuple[int, int]
    ) -> tuple[Array, Array]:
        return cv2.initUndistortRectifyMap(
            matrix, self.coefficients, rotation, new_matrix, size, cv2.CV_32FC1
        )


def _tilt(x: Array, y: Array, about_x: float, about_y: float) -> tuple[Array, Array]:
    """Project onto a sensor that is tilted by these radians, as OpenCV models it."""
    cos_x = math.cos(about_x)
    sin_x = math.sin(about_x)
    cos_y = math.cos(about_y)
    sin_y = math.sin(about_y)
    depth = sin_y * x - cos_y * sin_x * y + cos_y * cos_x
    return cos_x * x / depth, (cos_y * y - sin_x * sin_y * x) / depth


class Equidistant:
    """Kannala-Brandt, which OpenCV calls fisheye: a polynomial k1 to k4 in the angle off axis."""

    MAX_COEFFICIENTS: ClassVar[int] = 4
    FISHEYE: ClassVar[bool] = True

    def __init__(self, given: tuple[float, ...]) -> None:
        length = self.MAX_COEFFICIENTS
        self.coefficients = np.r_[given, np.zeros(length)][:length]

    def distort(self, x: Array, y: Array) -> tuple[Array, Array]:
        k1, k2, k3, k4 = self.coefficients.tolist()
        radius = np.sqrt(x * x + y * y) + 1e-12
        angle = np.arctan(radius)
        a2 = angle * angle
        gain = angle * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4)))) / radius
        return x * gain, y * gain

    def undistort(self, pixels: Array, matrix: Array) -> Array:
        return cv2.fisheye.undistortPoints(pixels, matrix, self.coefficients)[:, 0]

    def jacobian(self, x: Array, y: Array) -> Array:
        radius = np.sqrt(x * x + y * y) + 1e-12
        powers = np.array([3, 5, 7, 9])[:, None, None]
        return np.array([x, y]) / radius * np.arctan(radius) ** powers

    def remap_tables(
        self, matrix: Array, rotation: Array, new_matrix: Array, size: tuple[int, int]
    ) -> tuple[Array, Array]:
        return cv2.fisheye.initUndistortRectifyMap(
            matrix, self.coefficients, rotation, new_matrix, size, cv2.CV_32FC1
        )


DISTORTIONS: dict[str, type[Distortion]] = {
    'plumb_bob': RadialTangential,
    'rational_polynomial': RadialTangential,
    'equidistant': Equidistant,
}
