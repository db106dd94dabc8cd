"""The image measurements of multi-view geometry."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.util.arrays import Array


@dataclass(frozen=True, eq=False)
class Observations:
    """Which point was seen where in which frame, one observation a row."""

    frame: Array
    point: Array
    pixel: Array

    @staticmethod
    def join(parts: Sequence[Observations]) -> Observations:
        return Observations(
            np.concatenate([np.empty(0, int), *(part.frame for part in parts)]),
            np.concatenate([np.empty(0, int), *(part.point for part in parts)]),
            np.concatenate([np.empty((0, 2)), *(part.pixel for part in parts)]),
        )

    @staticmethod
    def in_frame(frame: int, point: Array, pixel: Array) -> Observations:
        return Observations(np.full(len(point), frame), point, pixel.astype(float))

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, index: Any) -> Observations:
        return Observations(self.frame[index], self.point[index], self.pixel[index])

    def of_points(self, keep: Array) -> Observations:
        """Return the observations of the points in a mask, renumbered to match points[keep]."""
        kept = self[keep[self.point]]
        return Observations(kept.frame, (np.cumsum(keep) - 1)[kept.point], kept.pixel)

    def of_frames(self, keep: Array) -> Observations:
        """Return the observations in the frames of a mask, renumbered likewise."""
        kept = self[keep[self.frame]]
        return Observations((np.cumsum(keep) - 1)[kept.frame], kept.point, kept.pixel)

    def rays(self, cameras: Sequence[Camera]) -> Array:
        """Return each observation's ray, with z = 1, given the camera of each frame."""
        numbers: dict[Camera, int] = {}
        frames, inverse = np.unique(self.frame, return_inverse=True)
        number = np.array([numbers.setdefault(cameras[f], len(numbers)) for f in frames])[inverse]
        rays = np.empty((len(self), 3))
        for camera, n in numbers.items():
            rays[number == n] = camera.unproject(self.pixel[number == n])
        return rays
