"""The results of many frames, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.util.arrays import Array


@dataclass(frozen=True, eq=False)
class Answers:
    """What one method said of each frame."""

    poses: Pose
    covariance: Array
    reasons: list[str]  # Empty where there is a pose.

    @staticmethod
    def of(results: Sequence[Fix | Rejected]) -> Answers:
        none = Fix(Pose.missing(), np.full((6, 6), np.nan))
        fixes = [result if isinstance(result, Fix) else none for result in results]
        return Answers(
            Pose.stack([fix.camera_from_valve for fix in fixes]),
            np.array([fix.covariance for fix in fixes]),
            [result.reason if isinstance(result, Rejected) else '' for result in results],
        )
