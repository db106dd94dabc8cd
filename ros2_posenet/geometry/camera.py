"""Camera intrinsics. Optical axes: x right, y down, z forward; pixel centres are whole numbers."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ros2_posenet.geometry.distortion import DISTORTIONS, Distortion
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.errors import ConfigError

MAX_SIDE_PX = 8192
MAX_READOUT_S = 0.1
_MAX_WORKING_WIDTH = 1000


def same_shape(size: tuple[int, int], other: tuple[int, int]) -> bool:
    return abs(size[0] * other[1] / (size[1] * other[0]) - 1) <= 0.005


def working_reduction(width: int) -> int:
    """By how much, of 1, 2, 4 and 8, images are reduced for mapping, training and reports."""
    return next((n for n in (1, 2, 4) if width <= n * _MAX_WORKING_WIDTH), 8)


def is_rectified(topic: str | None) -> bool:
    """Tell the images of image_proc and its like, as in /camera/image_rect_color/compressed."""
    return bool(re.search(r'(?<![a-z])rect(ified)?(?![a-z])', (topic or '').lower()))


@dataclass(frozen=True)
class Camera:
    """A pinhole with one of the three distortion models of sensor_msgs/CameraInfo."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: str = 'plumb_bob'
    distortion: tuple[float, ...] = ()
    readout_s: float = 0.0
    """From the top row's exposure to the bottom row's; negative if the image is upside down."""

    def __post_init__(self) -> None:
        self._take_plain_numbers()
        if self.model not in DISTORTIONS:
            raise ConfigError(
                f'The distortion model {self.model!r} is unknown. '
                f'Calibrate with one of: {", ".join(DISTORTIONS)}.'
            )
        most = DISTORTIONS[self.model].MAX_COEFFICIENTS
        if any(self.distortion[most:]):
            raise ConfigError(
                f'{len(self.distortion)} distortion coefficients are too many for {self.model}. '
                f'Give at most {most}, with decimal points and not commas.'
            )
        if not (0 < self.width <= MAX_SIDE_PX and 0 < self.height <= MAX_SIDE_PX):
            raise ConfigError(
                f'The calibration is for {self.width}x{self.height} images. '
                f'Give the real size, up to {MAX_SIDE_PX} pixels a side.'
            )
        if not abs(self.readout_s) <= MAX_READOUT_S:
            raise ConfigError(
                f'A readout_s of {self.readout_s:g} looks like milliseconds. '
                f'Give seconds, up to {MAX_READOUT_S:g}.'
            )
        finite = all(map(math.isfinite, (self.fx, self.fy, *self.distortion)))
        centred = 0 < self.cx < self.width and 0 < self.cy < self.height
        if not (finite and centred and self.fx > 0 and self.fy > 0):
            raise ConfigError(
                f'Focal lengths ({self.fx:.0f}, {self.fy:.0f}) and centre ({self.cx:.0f}, '
                f'{self.cy:.0f}) cannot belong to a {self.width}x{self.height} image. '
                'Correct the image size, or calibrate again.'
            )

    def _take_plain_numbers(self) -> None:
        """Callers give lists, and the arrays that OpenCV returns. A camera must be hashable."""
        try:
            plain: dict[str, object] = {
                'distortion': tuple(np.asarray(self.distortion, float).ravel().tolist()),
                **{name: round(getattr(self, name)) for name in ('width', 'height')},
                **{name: float(getattr(self, name)) for name in ('fx', 'fy', 'cx', 'cy')},
                'readout_s': float(self.readout_s),
            }
        except TypeError, ValueError, OverflowError:
            raise ConfigError(
                f'{self} holds something that is not a number. Give numbers, and a list of them '
                'as the distortion.'
            ) from None
        for name, value in plain.items():
            object.__setattr__(self, name, value)

    @staticmethod
    def from_matrix(
        width: int, height: int, k: Sequence[float] | Array, model: str, d: Sequence[float]
    ) -> Camera:
        """Build from the row-major 3x3 matrix and the coefficients that ROS uses."""
        model = {'': 'plumb_bob', 'fisheye': 'equidistant'}.get(model, model)
        return Camera(width, height, k[0], k[4], k[2], k[5], model, tuple(d))

    @staticmethod
    def from_info(info: Any, rectified: bool = False) -> Camera | None:
        """Read a ROS 1 or ROS 2 CameraInfo; None where it says that it is uncalibrated.

        The raw and the rectified images share one CameraInfo. The lens of the latter is its P.
        """
        k, d, p = (info.k, info.d, info.p) if hasattr(info, 'k') else (info.K, info.D, info.P)
        model = info.distortion_model
        # A driver that sends only rectified images may fill in K alone.
        if rectified and (p[0] or any(d) or model in ('equidistant', 'fisheye')):
            k = np.reshape(p, (3, 4))[:, :3].ravel()
            d = ()
            model = ''
        if k[0] == 0:
            return None
        camera = Camera.from_matrix(info.width, info.height, k, model, d)
        if (roi := info.roi).width and roi.height:
            cx = camera.cx - roi.x_offset
            cy = camera.cy - roi.y_offset
            camera = replace(camera, width=roi.width, height=roi.height, cx=cx, cy=cy)
        return camera.reduced(info.binning_x or 1, info.binning_y or 1)

    @cached_property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    @property
    def focal(self) -> float:
        return math.sqrt(self.fx * self.fy)

    @cached_property
    def distortion_model(self) -> Distortion:
        return DISTORTIONS[self.model](self.distortion)

    @property
    def coefficients(self) -> Array:
        """The distortion, padded to the length that OpenCV takes for this model."""
        return self.distortion_model.coefficients

    @property
    def fisheye(self) -> bool:
        return self.distortion_model.FISHEYE

    def reduced(self, factor: float, factor_y: float | None = None) -> Camera:
        """Return the camera whose pixels each cover `factor` of ours, a side."""
        x = factor
        y = factor_y or factor
        return replace(
            self,
            width=int(self.width / x + 1e-6),
            height=int(self.height / y + 1e-6),
            fx=self.fx / x,
            fy=self.fy / y,
            cx=(self.cx + 0.5) / x - 0.5,
            cy=(self.cy + 0.5) / y - 0.5,
        )

    @property
    def working_reduction(self) -> int:
        return working_reduction(self.width)

    def working(self) -> Camera:
        return self.reduced(self.working_reduction)

    def resized(self, width: int, height: int) -> Camera:
        """Return the calibration for the same view at another resolution."""
        if (width, height) == (self.width, self.height):
            return self
        reduction = self.working_reduction
        if (width, height) == (self.width // reduction, self.height // reduction):
            return self.working()  # As a set stores video: odd rows are cut off, not squeezed in.
        if not same_shape((width, height), (self.width, self.height)):
            raise ConfigError(
                f'The images are {width}x{height} but the calibration is for {self.width}x'
                f'{self.height}, another shape. Calibrate the camera in the mode that it runs in.'
            )
        return self.reduced(self.width / width, self.height / height)

    @cached_property
    def max_radius(self) -> float:
        """How far off axis, as x/z, the lens model holds. Past it the polynomial folds back."""
        radius = np.tan(np.linspace(0, 1.45, 500))
        outward = np.diff(self.distortion_model.distort(radius, 0 * radius)[0]) > 0
        return float(radius[np.argmin(np.r_[outward, False])])

    def project(self, points: Array) -> Array:
        """Return (..., 2) pixels for (..., 3) points in the camera frame; NaN if unseeable."""
        depth = np.where(points[..., 2] > 1e-6, points[..., 2], np.nan)
        x = points[..., 0] / depth
        y = points[..., 1] / depth
        x, y = self.distortion_model.distort(
            np.where(x * x + y * y < self.max_radius**2, x, np.nan), y
        )
        pixels = np.empty((*x.shape, 2))
        pixels[..., 0] = self.fx * x + self.cx
        pixels[..., 1] = self.fy * y + self.cy
        return pixels

    def unproject(self, pixels: Array) -> Array:
        """Return (N, 3) rays with z = 1 for (N, 2) pixels."""
        rays = np.ones((len(pixels), 3))
        if not len(pixels):
            return rays
        given = np.ascontiguousarray(pixels, float).reshape(-1, 1, 2)
        rays[:, :2] = self.distortion_model.undistort(given, self.matrix)
        return rays

    def contains(self, pixels: Array, margin: float = 0) -> Array:
        """Tell which pixels lie at least `margin` inside the image."""
        u = pixels[..., 0]
        v = pixels[..., 1]
        right = self.width - 1 - margin
        bottom = self.height - 1 - margin
        return (u >= margin) & (v >= margin) & (u <= right) & (v <= bottom)

    def pixel_grid(self) -> Array:
        """Return every pixel's (u, v), row by row."""
        return np.mgrid[: self.height, : self.width][::-1].reshape(2, -1).T.astype(float)

    def view_maps(self, pinhole: Camera, pinhole_from_camera: Array) -> tuple[Array, Array]:
        """Return cv2.remap maps that show our image as a rotated ideal pinhole would see it."""
        size = (pinhole.width, pinhole.height)
        return self.distortion_model.remap_tables(
            self.matrix, pinhole_from_camera, pinhole.matrix, size
        )

    def disagreement_px(self, other: Camera) -> float:
        """Return how far apart the two put the same ray, at worst, in our pixels."""
        pixels = self.pixel_grid()[:: self.width * self.height // 997 + 1]
        theirs = other.resized(self.width, self.height).project(self.unproject(pixels))
        return float(np.nanmax(norm(theirs - pixels)))
