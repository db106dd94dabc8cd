"""Turns the covariance that a solver or a network claims into one that holds the truth."""

from typing import Annotated

import numpy as np
from pydantic import Field

from ros2_posenet.geometry.covariance import (
    camera_lever,
    similarity_covariance_in,
    similarity_jacobian,
)
from ros2_posenet.geometry.pose import Pose, skew
from ros2_posenet.sensors.surveyed import SimilarityCovariance
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.settings import Settings

Sigmas = tuple[Annotated[float, Field(ge=0)], Annotated[float, Field(ge=0)]]


class Uncertainty(Settings):
    """train_posenet fits this on held-out frames. Each pair is for position, then rotation."""

    scale: Sigmas = (2.0, 2.0)
    """By how much real errors exceed the claimed sigmas."""
    valve: Sigmas = (1e-4, 1e-4)
    """Error that no one frame reveals, as metres and radians by which the valve is misplaced."""
    pivot: tuple[float, float, float] = (0, 0, 0)
    """The point of the valve frame about which that error turns: the origin, until it is moved."""
    camera: Sigmas = (0.0, 0.0)
    """The same for the camera, whose turn moves a far valve further."""
    survey: SimilarityCovariance | None = None
    """That of the survey which placed the map. Its error of scale grows with the range."""

    def systematic_covariance(self, camera_from_valve: Pose) -> Array:
        """Return the part of the covariance that is the same in neighbouring frames."""
        lever = camera_lever(camera_from_valve)[:, 3:] * self.camera[1]
        turn = np.vstack([skew(camera_from_valve.rotate(self.pivot)), np.eye(3)]) * self.valve[1]
        variances = [self.valve[0] ** 2 + self.camera[0] ** 2] * 3 + [0] * 3
        covariance = lever @ lever.T + turn @ turn.T + np.diag(variances)
        if self.survey:
            jacobian = similarity_jacobian(camera_from_valve)
            covariance += jacobian @ np.array(self.survey) @ jacobian.T
        return covariance

    def with_survey(self, covariance: Array | None) -> Uncertainty:
        rows = None if covariance is None else tuple(map(tuple, covariance.tolist()))
        return self.model_copy(update={'survey': rows})

    def in_frame(self, new_from_old: Pose) -> Uncertainty:
        """Return this for a valve frame that was moved."""
        moved = self.model_copy(update={'pivot': tuple(new_from_old.apply(self.pivot).tolist())})
        if not self.survey:
            return moved
        return moved.with_survey(similarity_covariance_in(new_from_old, np.array(self.survey)))

    def random_covariance(self, claimed: Array) -> Array:
        scale = np.repeat(self.scale, 3)
        return claimed * scale * scale[:, None]
