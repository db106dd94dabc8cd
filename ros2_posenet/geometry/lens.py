"""A lens as nine numbers that do not depend on the resolution, for fitting it to images."""

import math
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import ConfigError

# The logarithms of the focal length in widths and of fy / fx, the centre in widths, the first
# four distortion coefficients, and the readout time in seconds.
FOCAL, ASPECT, CX, CY, K1, K2, P1, P2, READOUT = range(SIZE := 9)
_STEP = 1e-6


def to_vector(camera: Camera) -> Array:
    sizes = math.log(camera.focal / camera.width), math.log(camera.fy / camera.fx)
    centre = (camera.cx + 0.5) / camera.width, (camera.cy + 0.5) / camera.width
    return np.array([*sizes, *centre, *camera.coefficients[:4], camera.readout_s])


def from_vector(vector: Array, like: Camera) -> Camera:
    """Return the camera with these numbers, and with the size and any further terms of `like`."""
    focal = like.width * math.exp(vector[FOCAL])
    stretch = math.exp(vector[ASPECT] / 2)
    return replace(
        like,
        fx=focal / stretch,
        fy=focal * stretch,
        cx=vector[CX] * like.width - 0.5,
        cy=vector[CY] * like.width - 0.5,
        distortion=(*vector[K1:READOUT], *like.distortion[4:]),
        readout_s=vector[READOUT],
    )


def rectified(camera: Camera) -> list[Camera]:
    """Return the usual lenses of rectified images: with K as it is, and as ROS chooses P.

    There are none where the nine numbers cannot take the distortion away.
    """
    terms = camera.coefficients
    if camera.fisheye or terms[4:].any() or not terms.any():
        return []
    kept = replace(camera, distortion=())
    p = cv2.getOptimalNewCameraMatrix(camera.matrix, terms, (camera.width, camera.height), 0)[0]
    with suppress(ConfigError):  # A polynomial that folds back gives no P.
        return [kept, replace(kept, fx=p[0, 0], fy=p[1, 1], cx=p[0, 2], cy=p[1, 2])]
    return [kept]


def linearise(camera: Camera, x: Array, y: Array) -> tuple[Array, Array, Array]:
    """Return the (2, N) pixels of the rays (x, y, 1), and their Jacobians.

    That over x and y is (2, 2, N), and that over the first eight numbers is (8, 2, N).
    """
    steps = np.array([[0], [_STEP], [0]]), np.array([[0], [0], [_STEP]])
    focal = np.array([[camera.fx], [camera.fy]])
    stepped = np.stack(camera.distortion_model.distort(x + steps[0], y + steps[1]), 1) * focal
    offset = stepped[0]
    by_lens = np.zeros((READOUT, 2, len(x)))
    by_lens[FOCAL] = offset
    by_lens[ASPECT] = offset * [[-0.5], [0.5]]
    by_lens[CX, 0] = by_lens[CY, 1] = camera.width
    by_lens[K1:] = camera.distortion_model.jacobian(x, y) * focal
    return offset + np.array([[camera.cx], [camera.cy]]), (stepped[1:] - offset) / _STEP, by_lens
