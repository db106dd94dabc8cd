"""The surveys behind the labels that a map is made from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ros2_posenet.config.mapping import SurveysConfig
from ros2_posenet.geometry.covariance import expected_error, similarity_jacobian
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.mapping.build import Reconstruction
from ros2_posenet.model.patch_map import HALF, PatchMap
from ros2_posenet.sensors.surveyed import Surveyed
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.errors import DataError

_PATCH_REACH_PX = (HALF + 1) * 2**0.5
_REMEDY = (
    'Check that both use the same origin and axes, or label the recordings in one call of '
    'label_bags, with one survey.'
)


@dataclass(frozen=True, eq=False)
class Surveys:
    surveys: Sequence[Surveyed | None]  # Each only once. None stands for motion capture.
    names: Sequence[str]  # For each: a set that it placed.
    of_view: Array  # For each view: which of them.

    def _covariance(self, number: int) -> Array:
        survey = self.surveys[number]
        return np.array(survey.covariance) if survey else np.zeros((7, 7))

    @property
    def covariance(self) -> Array:
        """That of the labels' mean. It holds even if the surveys share their measurements."""
        shares = np.bincount(self.of_view) / len(self.of_view)
        return np.sum([share * self._covariance(n) for n, share in enumerate(shares)], 0)

    def lasting(self, patches: PatchMap) -> Array:
        """Mark the patches that show nothing which may be gone on the next dive."""
        reach_rad = _PATCH_REACH_PX * norm(patches.ray_steps).max(1)
        keep = np.ones(len(patches), bool)
        for survey in filter(None, self.surveys):
            for sheet in survey.unmapped:
                keep &= ~sheet.shows_at(patches.points, patches.seen_from, reach_rad)
        return keep

    def require_agreement(
        self, reconstruction: Reconstruction, labels: Pose, config: SurveysConfig
    ) -> None:
        """Surveys that mean different frames would put two copies of the panel on the map.

        Only a bridge can tell: a keyframe that shows points first seen under another survey.
        """
        of_keyframe = self.of_view[reconstruction.keyframes]
        adjusted = reconstruction.bundle.valve_from_camera
        labels = labels[reconstruction.keyframes]
        apart = np.array(adjusted.inverse().distance(labels))
        observations = reconstruction.observations
        seeds = KDTree(adjusted.xyz).query(reconstruction.patch_map.seen_from)[1]
        first_seen = of_keyframe[seeds][observations.point]
        seen_again = of_keyframe[observations.frame]
        main = int(np.bincount(of_keyframe).argmax())
        for other in np.setdiff1d(of_keyframe, main).tolist():
            both = f'The surveys of {self.names[main]} and {self.names[other]}'
            crossing = observations.frame[(first_seen == other) != (seen_again == other)]
            bridges = np.flatnonzero(np.bincount(crossing) >= config.bridge_points)
            if len(bridges) < config.min_bridges:
                raise DataError(
                    f'{both} cannot be matched: under their labels, the two show almost nothing '
                    f'in common. {_REMEDY}'
                )
            # The adjusted map may lie between the two, so their distances from it add up.
            error = np.median(apart[:, bridges], 1) + np.median(apart, 1)
            jacobian = similarity_jacobian(labels[bridges[0]])
            covariance = jacobian @ (self._covariance(main) + self._covariance(other)) @ jacobian.T
            expected = np.hypot(expected_error(covariance), config.label_error)
            if (error > config.agreement_sigmas * expected).any():
                raise DataError(
                    f'{both} put the valve {1e3 * error[0]:.0f} mm and {error[1]:.1f} degrees '
                    f'apart, far more than their sigmas allow. {_REMEDY}'
                )
