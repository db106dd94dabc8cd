"""What a set remembers of the survey that placed its labels. All is in the valve frame."""

from typing import Annotated

import numpy as np
from pydantic import Field

from ros2_posenet.sensors.transform import Transform
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.settings import Settings

_Row = Annotated[tuple[float, ...], Field(min_length=7, max_length=7)]
SimilarityCovariance = Annotated[tuple[_Row, ...], Field(min_length=7, max_length=7)]
"""Over a shift, a turn and a scaling of the valve frame, as geometry.covariance defines them."""

_SQUARE = np.array([[0, -1, -1], [0, 1, -1], [0, 1, 1], [0, -1, 1]]) / 2


class Sheet(Transform):
    """A rectangle around its own origin, in its y-z plane."""

    size_m: tuple[float, float]

    @property
    def corners(self) -> Array:
        return self.pose.apply(_SQUARE * (0, *self.size_m))

    def shows_at(self, points: Array, seen_from: Array, reach_rad: Array) -> Array:
        """Tell which lines of sight meet the sheet, or pass it within an angle."""
        sheet_from_valve = self.pose.inverse()
        starts = sheet_from_valve.apply(seen_from)
        sights = sheet_from_valve.apply(points) - starts
        along = -starts[:, 0] / np.where(sights[:, 0] == 0, np.nan, sights[:, 0])
        crossings = starts + along[:, None] * sights
        # A slanting sight covers more of the sheet's plane.
        reach_m = reach_rad * along * norm(sights) ** 2 / np.maximum(np.abs(sights[:, 0]), 1e-9)
        outside_m = (np.abs(crossings[:, 1:]) - np.divide(self.size_m, 2)).max(1)
        return (along > 0) & (outside_m < reach_m)


class Surveyed(Settings):
    covariance: SimilarityCovariance
    """Of the error that the survey leaves in all labels alike."""
    centre: tuple[float, float, float]
    """What the camera filmed. The valve frame's origin may lie far from it."""
    unmapped: tuple[Sheet, ...] = ()
    """What may be gone on the next dive: the paper of a tag."""
