"""What the estimator returns. A frame without a pose is an ordinary result, with a reason."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.model.uncertainty import Uncertainty
from ros2_posenet.util.arrays import Array

TrackingState = Literal['tracking', 'coasting', 'lost']


@dataclass(frozen=True, eq=False)
class Correspondences:
    """What a pose was fitted to, which also tells of the lens."""

    camera: Camera
    points: Array  # (N, 3), in the valve frame.
    pixels: Array
    sigma_px: Array  # Widened for outliers, by the fit's robust weights.
    across: Array | None = None  # For points on edges, the direction in which each is known.
    surroundings: Surroundings | None = None  # If they are on the map, but were not used.


@dataclass(frozen=True, eq=False)
class Surroundings:
    """Far points that were not found where the panel puts them. They or the lens have changed."""

    found: int
    with_panel: Correspondences  # Those that were found nearby, and the panel's.


@dataclass(frozen=True, eq=False)
class Fix:
    """The valve's pose in the optical frame."""

    camera_from_valve: Pose
    covariance: Array  # 6x6, over the delta of Pose.plus.
    matches: int = 0
    match_share: float = 1.0  # Of the points that should have been found.
    pixels: Array = field(default_factory=lambda: np.empty((0, 2)))  # As shares of the width.
    systematic_covariance: Array | float = 0.0  # The part that neighbouring frames share.
    coasted: bool = False  # Carried on from earlier frames; this one did not bear it out.
    correspondences: Correspondences | None = None

    @property
    def random_covariance(self) -> Array:
        """The rest of the covariance: that of this frame."""
        return self.covariance - self.systematic_covariance

    def calibrated(self, uncertainty: Uncertainty) -> Fix:
        """Turn the covariance that a solver or a network claims into one that holds the truth."""
        systematic = uncertainty.systematic_covariance(self.camera_from_valve)
        covariance = uncertainty.random_covariance(self.covariance) + systematic
        return replace(self, covariance=covariance, systematic_covariance=systematic)

    def with_systematic(self, more: Array) -> Fix:
        return replace(
            self,
            covariance=self.covariance + more,
            systematic_covariance=self.systematic_covariance + more,
        )


@dataclass(frozen=True)
class Rejected:
    reason: str


@dataclass(frozen=True, eq=False)
class Estimate:
    capture_ns: int
    vision: Fix | Rejected  # Before fusion.
    fused: Fix | Rejected

    @property
    def state(self) -> TrackingState:
        if isinstance(self.fused, Rejected):
            return 'lost'
        return 'coasting' if self.fused.coasted else 'tracking'

    @property
    def reason(self) -> str:
        """Why it is lost or coasting."""
        if isinstance(self.fused, Rejected):
            return self.fused.reason
        if isinstance(self.vision, Rejected):
            return self.vision.reason
        return 'the fix is too far from what the IMU predicts' if self.fused.coasted else ''


NO_MATCH = Rejected('the image does not match the map')
TOO_UNCERTAIN = Rejected('the pose is too uncertain')
UNKNOWN_VIEW = Rejected('the valve is seen from outside the viewpoints of training')
NO_CONSENSUS = Rejected('the landmarks do not agree on a pose')
MISFITS = (NO_MATCH, NO_CONSENSUS)  # Something like the valve is in view, so the lens may be wrong.
