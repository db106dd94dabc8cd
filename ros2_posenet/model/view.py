"""The network's input: the image as one fixed, ideal pinhole would see it.

That makes a model independent of the camera that it was trained with.
"""

import math

import cv2
import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.sensors.images import shrink
from ros2_posenet.util.arrays import Array

_LANDMARK_PIXELS = 384 * 224
_STRIDE = 32  # The landmark network's sides are multiples of this.
_MAX_RAY = 1.43  # As x/z.
POSENET_SIDE = 224


def fitted_view(camera: Camera, width: int, height: int) -> Camera:
    """Return the pinhole that just holds the camera's view, up to 110 degrees across."""
    right = camera.width - 0.5
    bottom = camera.height - 0.5
    rim = np.array([[-0.5, camera.cy], [right, camera.cy], [camera.cx, -0.5], [camera.cx, bottom]])
    rays = camera.unproject(rim).clip(-_MAX_RAY, _MAX_RAY)
    left, right = rays[:2, 0]
    top, bottom = rays[2:, 1]
    focal = float(min(width / (right - left), height / (bottom - top)))
    cx = float(width - 1 - focal * (left + right)) / 2
    cy = float(height - 1 - focal * (top + bottom)) / 2
    return Camera(width, height, focal, focal, cx, cy)


def landmark_view(camera: Camera) -> Camera:
    aspect = camera.width * camera.fy / (camera.height * camera.fx)
    width = _STRIDE * round(math.sqrt(_LANDMARK_PIXELS * aspect) / _STRIDE)
    height = _STRIDE * round(_LANDMARK_PIXELS / width / _STRIDE)
    return fitted_view(camera, width, height)


def posenet_view(camera: Camera) -> Camera:
    """The whole image, padded to a square, as in the thesis."""
    return fitted_view(camera, POSENET_SIDE, POSENET_SIDE)


class Viewer:
    """Resamples one camera's images into the view, optionally with the camera turned."""

    def __init__(self, camera: Camera, view: Camera, view_from_camera: Array | None = None) -> None:
        # Bilinear sampling aliases once it skips pixels, so large images are averaged first.
        self._factor = max(int(camera.focal / view.focal + 0.1), 1)
        turn = np.eye(3) if view_from_camera is None else view_from_camera
        self._maps = camera.reduced(self._factor).view_maps(view, turn)

    def __call__(self, bgr: Array) -> Array:
        return cv2.remap(shrink(bgr, self._factor), *self._maps, cv2.INTER_LINEAR)
