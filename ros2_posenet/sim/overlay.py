"""The text that a topside recorder burns into a video."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

import cv2
import numpy as np

from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.arrays import Array

BAND_SHARE = 0.08  # Of the height, at the top and at the bottom, where the text lies.
_START = datetime.fromisoformat('2024-06-03 09:41:27')
_SURFACE_M = 14.0  # Above the world's origin.


def draw_overlay(image: Array, time_s: float, world_from_vehicle: Pose) -> Array:
    """Write the clock, the depth and the heading on a BGR image, and return it. World z is up."""
    height, width = image.shape[:2]
    east, north, _ = world_from_vehicle.rotation[:, 0]
    heading_deg = round(np.degrees(np.arctan2(east, north))) % 360
    texts = {
        (0.02, 0.06): f'{_START + timedelta(seconds=time_s):%Y-%m-%d %H:%M:%S}',
        (0.82, 0.06): f'HDG {heading_deg:03d}',
        (0.02, 0.97): f'DEPTH {_SURFACE_M - world_from_vehicle.xyz[2]:.2f} m',
    }
    scale = width / 1280
    for (x, y), text in texts.items():
        for tone, shift in ((0, 2 * scale), (255, 0)):  # A shadow, then the text.
            at = round(x * width + shift), round(y * height + shift)
            cv2.putText(image, text, at, cv2.FONT_HERSHEY_DUPLEX, scale, (tone,) * 3)
    return image


def draw_overlays(
    images: Iterable[Array], frame_s: Array, world_from_vehicle: Pose
) -> Iterator[Array]:
    for number, image in enumerate(images):
        yield draw_overlay(image, float(frame_s[number]), world_from_vehicle[number])
