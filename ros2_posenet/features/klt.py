"""Shi-Tomasi corners, followed from frame to frame by pyramidal Lucas-Kanade (KLT)."""

from collections.abc import Iterable

import cv2
import numpy as np

from ros2_posenet.geometry.observations import Observations
from ros2_posenet.util.arrays import Array, norm

_CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02)
_BORDER_PX = 10
_PATCH = np.mgrid[-5:6, -5:6].reshape(2, -1).astype(np.float32)
_LEAST_LIKENESS = 0.85


def find_corners(grey: Array, count: int, spacing_px: int = 7) -> Array:
    """Return the strongest corners, at whole pixels.

    Strength counts against that of the neighbourhood, so that a plain panel's few bolts are not
    crowded out by the caustics on the wall behind it.
    """
    if min(grey.shape) < 4 * _BORDER_PX:
        return np.empty((0, 2), np.float32)
    inner = grey[_BORDER_PX:-_BORDER_PX, _BORDER_PX:-_BORDER_PX]
    found, strength = cv2.goodFeaturesToTrackWithQuality(
        inner, 8 * count, 0.003, spacing_px, None, blockSize=5
    )
    if found is None:
        return np.empty((0, 2), np.float32)
    corners = found.reshape(-1, 2) + _BORDER_PX
    strength = strength.ravel()
    cell = (corners // (grey.shape[1] / 12)).astype(int) @ (1, 13)
    crowd = np.bincount(cell, strength)[cell]
    return corners[np.argsort(-strength / crowd**0.5, kind='stable')[:count]]


def normalised_patches(grey: Array, pixels: Array) -> Array:
    """Return the patch around each pixel, centred and of length one."""
    u, v = pixels.T[..., None] + _PATCH[:, None]
    patches = cv2.remap(grey, u, v, cv2.INTER_LINEAR).astype(np.float32)
    patches -= patches.mean(1, keepdims=True)
    return patches / (norm(patches)[:, None] + 1e-3)


def follow(
    before: Array, after: Array, pixels: Array, levels: int, window: int = 15
) -> tuple[Array, Array]:
    """Return where the pixels went, and which of them also find their way back."""
    flow = {'winSize': (window, window), 'maxLevel': levels, 'criteria': _CONVERGED}
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, pixels, pixels.copy(), **flow)
    back, returned, _ = cv2.calcOpticalFlowPyrLK(after, before, moved, moved.copy(), **flow)
    inside = ((moved > 4) & (moved < np.array(after.shape[::-1]) - 5)).all(1)
    return moved, (found & returned).ravel().astype(bool) & inside & (norm(back - pixels) < 0.5)


def track(
    first: Array, corners: Array, later: Iterable[tuple[int, Array]], levels: int = 3
) -> Observations:
    """Follow corners through (frame number, picture) pairs, while they look as they first did."""
    if not len(corners):
        return Observations.join([])
    alive = np.arange(len(corners))
    at_first = normalised_patches(first, corners)
    parts = []
    for frame, grey in later:
        corners, found = follow(first, grey, corners, levels)
        found &= (normalised_patches(grey, np.nan_to_num(corners)) * at_first[alive]).sum(
            1
        ) > _LEAST_LIKENESS
        first = grey
        corners = corners[found]
        alive = alive[found]
        if not len(alive):
            break
        parts.append(Observations.in_frame(frame, alive, corners))
    return Observations.join(parts)
