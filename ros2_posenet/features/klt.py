"""Shi-Tomasi corners, followed from frame to frame by pyramidal Lucas-Kanade (KLT)."""

from collections.abc import Iterable

import cv2
import numpy as np

from ros2_posenet.config.mapping import DEFAULT_MAPPING, KltConfig
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.util.arrays import Array, norm

_CORNER_BORDER_PX = 10  # Leaves room for a patch around each corner.
_TRACK_BORDER_PX = 4
_PATCH = np.mgrid[-5:6, -5:6].reshape(2, -1).astype(np.float32)
_FLAT_PATCH = 1e-3  # Keeps a patch without contrast finite.


def find_corners(
    grey: Array, count: int, spacing_px: int = 7, config: KltConfig = DEFAULT_MAPPING.klt
) -> Array:
    """Return the strongest corners, at whole pixels.

    Strength counts against that of the neighbourhood, so that a plain panel's few bolts are not
    crowded out by the caustics on the wall behind it.
    """
    if min(grey.shape) < 4 * _CORNER_BORDER_PX:
        return np.empty((0, 2), np.float32)
    inner = slice(_CORNER_BORDER_PX, -_CORNER_BORDER_PX)
    found, strength = cv2.goodFeaturesToTrackWithQuality(
        grey[inner, inner],
        config.candidates_per_corner * count,
        config.min_quality,
        spacing_px,
        None,
        blockSize=config.block_px,
    )
    if found is None:
        return np.empty((0, 2), np.float32)
    corners = found.reshape(-1, 2) + _CORNER_BORDER_PX
    strength = strength.ravel()
    cell_px = grey.shape[1] / config.columns
    cell = (corners // cell_px).astype(int) @ (1, config.columns + 1)
    cell_strength = np.bincount(cell, strength)[cell]
    return corners[np.argsort(-strength / cell_strength**0.5, kind='stable')[:count]]


def normalised_patches(grey: Array, pixels: Array) -> Array:
    """Return the patch around each pixel, centred and of length one."""
    u, v = pixels.T[..., None] + _PATCH[:, None]
    patches = cv2.remap(grey, u, v, cv2.INTER_LINEAR).astype(np.float32)
    patches -= patches.mean(1, keepdims=True)
    return patches / (norm(patches)[:, None] + _FLAT_PATCH)


def follow(
    before: Array,
    after: Array,
    pixels: Array,
    levels: int,
    window: int = 15,
    config: KltConfig = DEFAULT_MAPPING.klt,
    expected_flow: Array | float = 0.0,
) -> tuple[Array, Array]:
    """Return where the pixels went, and which of them also find their way back."""
    either = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS
    criteria = either, config.max_iterations, config.converged_px
    flow = {'winSize': (window, window), 'maxLevel': levels, 'criteria': criteria}
    flow['flags'] = cv2.OPTFLOW_USE_INITIAL_FLOW
    shift = np.asarray(expected_flow, np.float32)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, pixels, pixels + shift, **flow)
    back, returned, _ = cv2.calcOpticalFlowPyrLK(after, before, moved, moved - shift, **flow)
    last_pixel = np.array(after.shape[::-1]) - 1
    inside = ((moved > _TRACK_BORDER_PX) & (moved < last_pixel - _TRACK_BORDER_PX)).all(1)
    consistent = norm(back - pixels) < config.max_round_trip_px
    return moved, (found & returned).ravel().astype(bool) & inside & consistent


def track(
    first: Array,
    corners: Array,
    later: Iterable[tuple[int, Array]],
    levels: int = 3,
    config: KltConfig = DEFAULT_MAPPING.klt,
) -> Observations:
    """Follow corners through (frame number, picture) pairs, while they look as they first did."""
    if not len(corners):
        return Observations.join([])
    alive = np.arange(len(corners))
    templates = normalised_patches(first, corners)
    previous = first
    parts = []
    for frame, grey in later:
        corners, found = follow(previous, grey, corners, levels, config=config)
        patches = normalised_patches(grey, np.nan_to_num(corners))
        found &= (patches * templates[alive]).sum(1) > config.min_correlation
        previous = grey
        corners = corners[found]
        alive = alive[found]
        if not len(alive):
            break
        parts.append(Observations.in_frame(frame, alive, corners))
    return Observations.join(parts)
