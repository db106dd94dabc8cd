"""Corners followed from frame to frame, and their triangulation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ros2_posenet.core.arrays import Array, norm, unit
from ros2_posenet.core.camera import Camera
from ros2_posenet.core.pose import Pose

_CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02)
_BORDER_PX = 10
_PATCH = np.mgrid[-5:6, -5:6].reshape(2, -1).astype(np.float32)
_LEAST_LIKENESS = 0.85


@dataclass(frozen=True, eq=False)
class Sightings:
    """Which point was seen where in which frame, one sighting a row."""

    frame: Array
    point: Array
    pixel: Array

    @staticmethod
    def join(parts: Sequence[Sightings]) -> Sightings:
        return Sightings(
            np.concatenate([np.empty(0, int), *(part.frame for part in parts)]),
            np.concatenate([np.empty(0, int), *(part.point for part in parts)]),
            np.concatenate([np.empty((0, 2)), *(part.pixel for part in parts)]),
        )

    @staticmethod
    def in_frame(frame: int, point: Array, pixel: Array) -> Sightings:
        return Sightings(np.full(len(point), frame), point, pixel.astype(float))

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, index: Any) -> Sightings:
        return Sightings(self.frame[index], self.point[index], self.pixel[index])

    def of_points(self, keep: Array) -> Sightings:
        """Return the sightings of the points in a mask, renumbered to match points[keep]."""
        kept = self[keep[self.point]]
        return Sightings(kept.frame, (np.cumsum(keep) - 1)[kept.point], kept.pixel)

    def rays(self, cameras: Sequence[Camera]) -> Array:
        """Return each sighting's ray, with z = 1, given the camera of each frame."""
        numbers: dict[Camera, int] = {}
        frames, inverse = np.unique(self.frame, return_inverse=True)
        number = np.array([numbers.setdefault(cameras[f], len(numbers)) for f in frames])[inverse]
        rays = np.empty((len(self), 3))
        for camera, n in numbers.items():
            rays[number == n] = camera.unproject(self.pixel[number == n])
        return rays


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
    corners, strength = found.reshape(-1, 2) + _BORDER_PX, strength.ravel()
    cell = (corners // (grey.shape[1] / 12)).astype(int) @ (1, 13)
    crowd = np.bincount(cell, strength)[cell]
    return corners[np.argsort(-strength / crowd**0.5, kind='stable')[:count]]


def looks(grey: Array, pixels: Array) -> Array:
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
) -> Sightings:
    """Follow corners through (frame number, picture) pairs, while they look as they first did."""
    if not len(corners):
        return Sightings.join([])
    alive, at_first, parts = np.arange(len(corners)), looks(first, corners), []
    for frame, grey in later:
        corners, found = follow(first, grey, corners, levels)
        found &= (looks(grey, np.nan_to_num(corners)) * at_first[alive]).sum(1) > _LEAST_LIKENESS
        first, corners, alive = grey, corners[found], alive[found]
        if not len(alive):
            break
        parts.append(Sightings.in_frame(frame, alive, corners))
    return Sightings.join(parts)


def sum_by(index: Array, values: Array, count: int) -> Array:
    """Add up the rows of `values` that share an index."""
    columns = values.reshape(len(values), int(np.prod(values.shape[1:]))).T
    sums = np.stack([np.bincount(index, column, count) for column in columns], 1)
    return sums.reshape(count, *values.shape[1:])


def triangulate(
    point: Array, rays: Array, camera_from_valve: Pose, count: int
) -> tuple[Array, Array, Array]:
    """Intersect rays, given a pose and a point number for each.

    Returns the points, their parallax and their RMS residual, both in radians.
    """
    valve_from_camera = camera_from_valve.inverse()
    directions = unit(valve_from_camera.rotate(rays))
    across = np.eye(3) - directions[:, :, None] * directions[:, None, :]
    normal = sum_by(point, across, count) + 1e-9 * np.eye(3)
    target = sum_by(point, across @ valve_from_camera.xyz[..., None], count)
    points = np.linalg.solve(normal, target)[..., 0]
    seen = np.maximum(np.bincount(point, minlength=count), 1)
    towards = unit(points[point] - valve_from_camera.xyz + 1e-12)
    residual = np.sqrt(sum_by(point, norm(towards - directions) ** 2, count) / seen)
    # Twice the spread of the directions: for two rays, the angle between them.
    parallax = 2 * np.sqrt(
        np.maximum(1 - norm(sum_by(point, towards, count) / seen[:, None]) ** 2, 0)
    )
    return points, np.where(seen > 1, parallax, 0), residual
