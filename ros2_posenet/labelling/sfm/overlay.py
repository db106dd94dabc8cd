"""Finds what stays put in the picture while the scene moves, as burnt-in text does."""

import cv2
import numpy as np

from ros2_posenet.config.sfm import OverlayConfig
from ros2_posenet.labelling.sfm.scene import ImageSequence
from ros2_posenet.mapping.views import farthest_first
from ros2_posenet.util.arrays import Array, evenly_spaced

_THUMBNAIL = (16, 12)


def find_overlay(sequence: ImageSequence, config: OverlayConfig) -> Array:
    """Return a mask at the working resolution."""
    usable = np.flatnonzero(sequence.usable)
    sampled = usable[evenly_spaced(len(usable), config.sampled_frames)]
    pictures = [sequence.grey(frame) for frame in sampled.tolist()]
    thumbnails = [cv2.resize(grey, _THUMBNAIL, interpolation=cv2.INTER_AREA) for grey in pictures]
    # Unlike frames, so that a long hover does not pass for an overlay.
    unlike = farthest_first(np.reshape(thumbnails, (len(pictures), -1)) / 1, config.compared_frames)
    votes = np.zeros((4, *pictures[0].shape), np.uint8)
    for number in unlike:
        by_x, by_y = cv2.spatialGradient(pictures[number])
        votes += np.array([by_x, -by_x, by_y, -by_y]) > config.min_gradient
    fixed = votes.max(0) >= config.min_share * len(unlike)
    side = 2 * config.margin_px + 1
    return cv2.dilate(fixed.astype(np.uint8), np.ones((side, side), np.uint8)) > 0
