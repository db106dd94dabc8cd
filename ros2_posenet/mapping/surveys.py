"""The surveys behind the labels that a map is made from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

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
        """Surveys that mean different frames would put two copies of the panel on the map."""
        of_keyframe = self.of_view[reconstruction.keyframes]
        main = int(np.bincount(of_keyframe).argmax())
        observations = reconstruction.observations
        labels = labels[reconstruction.keyframes]
        apart = np.array(reconstruction.bundle.valve_from_camera.inverse().distance(labels))
        for other in np.setdiff1d(of_keyframe, main).tolist():
            both = f'The surveys of {self.names[main]} and {self.names[other]}'
            ours, theirs = (
                np.unique(observations.point[of_keyframe[observations.frame] == number])
                for number in (main, other)
            )
            shared = len(np.intersect1d(ours, theirs))
            if shared <= config.min_shared * min(len(ours), len(theirs)):
                raise DataError(
                    f'{both} cannot be matched: under their labels, the two show almost nothing '
                    f'in common. {_REMEDY}'
                )
            # The adjusted map lies between the two, so their distances from it add up.
            error = sum(np.median(apart[:, of_keyframe == number], 1) for number in (main, other))
            jacobian = similarity_jacobian(labels[int(np.argmax(of_keyframe == other))])
            covariance = jacobian @ (self._covariance(main) + self._covariance(other)) @ jacobian.T
            expected = np.hypot(expected_error(covariance), config.label_error)
            if (error > config.agreement_sigmas * expected).any():
                raise DataError(
                    f'{both} put the valve {1e3 * error[0]:.0f} mm and {error[1]:.1f} degrees '
                    f'apart, far more than their sigmas allow. {_REMEDY}'
                )
