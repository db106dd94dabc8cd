"""Turns the covariance that a solver or a network claims into one that holds the truth."""

from typing import Annotated

import numpy as np
from pydantic import Field

from ros2_posenet.geometry.covariance import camera_lever
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.settings import Settings

Sigmas = tuple[Annotated[float, Field(ge=0)], Annotated[float, Field(ge=0)]]


class Uncertainty(Settings):
    """train_posenet fits this on held-out frames. Each pair is for position, then rotation."""

    scale: Sigmas = (2.0, 2.0)
    """By how much real errors exceed the claimed sigmas."""
    valve: Sigmas = (1e-4, 1e-4)
    """Error that no one frame reveals, as metres and radians by which the valve is misplaced."""
    camera: Sigmas = (0.0, 0.0)
    """The same for the camera, whose turn moves a far valve further."""

    def systematic_covariance(self, camera_from_valve: Pose) -> Array:
        """Return the part of the covariance that is the same in neighbouring frames."""
        lever = camera_lever(camera_from_valve)[:, 3:] * self.camera[1]
        variances = [self.valve[0] ** 2 + self.camera[0] ** 2] * 3 + [self.valve[1] ** 2] * 3
        return lever @ lever.T + np.diag(variances)

    def random_covariance(self, claimed: Array) -> Array:
        scale = np.repeat(self.scale, 3)
        return claimed * scale * scale[:, None]
