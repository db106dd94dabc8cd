"""Draws the valve's frame on an image."""

import cv2
import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.arrays import Array

_AXIS_M = 0.08
_RED_GREEN_BLUE = ((40, 40, 255), (40, 220, 40), (255, 90, 30))


def overlay(
    bgr: Array,
    camera: Camera,
    camera_from_valve: Pose | None,
    caption: str = '',
    dots: Array | None = None,
) -> Array:
    """Return a copy with x in red, y in green and z in blue. Dots are in shares of the width."""
    image = bgr.copy()
    scale = max(round(camera.width / 640), 1)
    for u, v in (dots * camera.width).round().astype(int).tolist() if dots is not None else ():
        cv2.circle(image, (u, v), 2 * scale, (255, 255, 255), scale, cv2.LINE_AA)
    if camera_from_valve is not None:
        ends = camera.project(camera_from_valve.apply(_AXIS_M * np.eye(4, 3, -1)))
        for end, colour in zip(ends[1:], _RED_GREEN_BLUE, strict=True):
            if np.abs([ends[0], end]).max() < 1e5:  # False for NaN too.
                line = (16 * np.array([ends[0], end])).astype(int).tolist()
                cv2.line(image, *line, colour, 2 * scale, cv2.LINE_AA, 4)
    if caption:
        image[: 26 * scale] //= 3
        origin = (8 * scale, 18 * scale)
        font = cv2.FONT_HERSHEY_SIMPLEX
        cv2.putText(image, caption, origin, font, 0.5 * scale, (255, 255, 255), scale, cv2.LINE_AA)
    return image
