"""Corners of whatever is in view, followed from frame to frame while the valve is not."""

import cv2
import numpy as np

from ros2_posenet.features.klt import find_corners, follow, looks
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.util.arrays import Array, norm

_COUNT = 140
_SPACING_PX = 10
_LEAST_LIKENESS = 0.85
_SPECK = np.ones((7, 7), np.uint8)


class CornerTracker:
    def __init__(self) -> None:
        self._grey = np.empty((0, 0), np.uint8)
        self._pixels = np.empty((0, 2), np.float32)
        self._looks = np.empty((0, 121), np.float32)
        self._numbers = np.empty(0, int)
        self._count = 0

    def add(self, grey: Array, camera: Camera, top_up: bool) -> tuple[Array, Array]:
        """Return the numbers of the corners in this picture, which count up, and their rays."""
        # Snow and caustics move, and are thin and bright. Opening wipes them out.
        grey = cv2.morphologyEx(cv2.blur(grey, (2, 2)), cv2.MORPH_OPEN, _SPECK)
        kept = np.zeros(len(self._pixels), bool)
        if len(kept) and grey.shape == self._grey.shape:
            self._pixels, kept = follow(self._grey, grey, self._pixels, levels=3, window=11)
            now = looks(grey, np.nan_to_num(self._pixels))
            kept &= (now * self._looks).sum(1) > _LEAST_LIKENESS
            self._looks = now if top_up else self._looks
        self._pixels = self._pixels[kept]
        self._looks = self._looks[kept]
        self._numbers = self._numbers[kept]
        self._grey = grey
        if top_up and len(self._pixels) < 0.8 * _COUNT:
            self._top_up()
        return self._numbers, camera.unproject(self._pixels - 0.5)  # The blur shifts by that.

    def _top_up(self) -> None:
        new = find_corners(self._grey, 2 * _COUNT, _SPACING_PX)
        apart = norm(new[:, None] - self._pixels).min(1, initial=np.inf) > _SPACING_PX
        if len(new := new[apart][: _COUNT - len(self._pixels)]):
            self._pixels = np.concatenate([self._pixels, new])
            self._looks = np.concatenate([self._looks, looks(self._grey, new)])
            self._numbers = np.r_[self._numbers, self._count + np.arange(len(new))]
            self._count += len(new)
