"""Corners of whatever is in view, followed by KLT from frame to frame while the valve is not."""

import cv2
import numpy as np

from ros2_posenet.config.fusion import CornerConfig
from ros2_posenet.features.klt import find_corners, follow, normalised_patches
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.util.arrays import Array, norm

_BLUR = (2, 2)
_BLUR_SHIFT_PX = 0.5


class CornerTracker:
    def __init__(self, config: CornerConfig) -> None:
        self._config = config
        self._speck = np.ones((config.speck_px, config.speck_px), np.uint8)
        self._grey = np.empty((0, 0), np.uint8)
        self._pixels = np.empty((0, 2), np.float32)
        self._patches = np.empty((0, 121), np.float32)  # As they looked in the last keyframe.
        self._ids = np.empty(0, int)
        self._next_id = 0

    def add(self, grey: Array, camera: Camera, keyframe: bool) -> tuple[Array, Array]:
        """Return the ids of the corners in this picture, which count up, and their rays."""
        config = self._config
        grey = cv2.morphologyEx(cv2.blur(grey, _BLUR), cv2.MORPH_OPEN, self._speck)
        kept = np.zeros(len(self._pixels), bool)
        if len(kept) and grey.shape == self._grey.shape:
            self._pixels, kept = follow(
                self._grey, grey, self._pixels, config.pyramid_levels, config.window_px
            )
            patches = normalised_patches(grey, np.nan_to_num(self._pixels))
            kept &= (patches * self._patches).sum(1) > config.min_correlation
            if keyframe:
                self._patches = patches
        self._pixels = self._pixels[kept]
        self._patches = self._patches[kept]
        self._ids = self._ids[kept]
        self._grey = grey
        if keyframe and len(self._pixels) < config.refill_below_share * config.count:
            self._refill()
        return self._ids, camera.unproject(self._pixels - _BLUR_SHIFT_PX)

    def _refill(self) -> None:
        config = self._config
        found = find_corners(self._grey, 2 * config.count, config.spacing_px)
        nearest_px = norm(found[:, None] - self._pixels).min(1, initial=np.inf)
        new = found[nearest_px > config.spacing_px][: config.count - len(self._pixels)]
        if len(new):
            self._pixels = np.concatenate([self._pixels, new])
            self._patches = np.concatenate([self._patches, normalised_patches(self._grey, new)])
            self._ids = np.r_[self._ids, self._next_id + np.arange(len(new))]
            self._next_id += len(new)
