"""What a set remembers of the survey that placed its labels. All is in the valve frame."""

from typing import Annotated

from pydantic import Field

from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.settings import Settings

_Row = Annotated[tuple[float, ...], Field(min_length=7, max_length=7)]
SimilarityCovariance = Annotated[tuple[_Row, ...], Field(min_length=7, max_length=7)]
"""Over a shift, a turn and a scaling of the valve frame, as geometry.covariance defines them."""


class Ball(Settings):
    centre: tuple[float, float, float]
    radius_m: float

    def contains(self, points: Array) -> Array:
        return norm(points - self.centre) <= self.radius_m


class Surveyed(Settings):
    covariance: SimilarityCovariance
    """Of the error that the survey leaves in all labels alike."""
    centre: tuple[float, float, float]
    """What the camera filmed. The valve frame's origin may lie far from it."""
    unmapped: tuple[Ball, ...] = ()
    """What may be gone on the next dive, such as a tag."""
