"""What a survey yields: where the map lies in the valve frame, and how well that is known."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ros2_posenet.data.labelled_set import Segment
from ros2_posenet.geometry.covariance import expected_error, similarity_jacobian
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.labelling.survey.clicks import Clicks
from ros2_posenet.mapping.alignment import Similarity
from ros2_posenet.sensors.surveyed import Sheet, Surveyed
from ros2_posenet.util.arrays import Array, norm


@dataclass(frozen=True, eq=False)
class PointResidual:
    name: str
    found: Array  # Where the clicks put it, in the valve frame.
    measured: Array | None  # Its xyz in the survey.
    errors_px: dict[int, float]  # Of each click that was used, by frame, as filmed.

    @property
    def error_m(self) -> float | None:
        return None if self.measured is None else float(norm(self.found - self.measured))


def point_residuals(
    names: Sequence[str], found: Array, xyz: Array, clicks: Clicks, valve_from_map: Similarity
) -> list[PointResidual]:
    """`found` and `xyz` are (N, 3) in the valve frame; the latter NaN where it was not measured."""
    errors_px = clicks.errors_px(valve_from_map.inverse().of_points(found))
    residuals = []
    for point, name in enumerate(names):
        own = clicks.point == point
        by_frame = dict(zip(clicks.frame[own].tolist(), errors_px[own].tolist(), strict=True))
        measured = xyz[point] if np.isfinite(xyz[point, 0]) else None
        residuals.append(PointResidual(name, found[point], measured, by_frame))
    return residuals


@dataclass(frozen=True, eq=False)
class DistanceResidual:
    between: tuple[str, str]
    found_m: float
    measured_m: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Placement:
    """The labels are valve_from_map.of_cameras(scene.camera_from_map). `fill` does the rest."""

    valve_from_map: Similarity
    covariance: Array  # 7x7, over the error that geometry.covariance.similarity_jacobian defines.
    source: str  # What placed it, as in "4 measured points".
    centre: Array  # What the camera filmed, in the valve frame.
    points: list[PointResidual] = field(default_factory=list)
    distances: list[DistanceResidual] = field(default_factory=list)
    unmapped: tuple[Sheet, ...] = ()
    widening: float = 1.0  # By how much the residuals exceed the stated sigmas.
    notes: list[str] = field(default_factory=list)

    @property
    def scale_sigma(self) -> float:
        """As a share."""
        return float(np.sqrt(self.covariance[6, 6]))

    def typical_pose(self, scene: Scene) -> Pose:
        """Return the label at the median distance from what was filmed."""
        labels = self.valve_from_map.of_cameras(scene.camera_from_map[scene.located])
        return labels[norm(labels.apply(self.centre)).argsort()[len(labels) // 2]]

    def expected_error(self, camera_from_valve: Pose) -> tuple[float, float]:
        """Return the RMS metres and degrees that the survey adds to a pose."""
        jacobian = similarity_jacobian(camera_from_valve)
        return expected_error(jacobian @ self.covariance @ jacobian.T)

    def fill(self, segment: Segment, scene: Scene) -> Segment:
        """Return the segment with its `survey`, `label_noise` and `label_bias`."""
        range_m = float(norm(self.typical_pose(scene).apply(self.centre)))
        survey = Surveyed(
            covariance=self.covariance.tolist(), centre=self.centre.tolist(), unmapped=self.unmapped
        )
        noise = self.valve_from_map.scale * float(scene.pose_sigmas[0]), float(scene.pose_sigmas[1])
        bias = range_m * float(scene.lens_sigmas[0]), float(scene.lens_sigmas[1])
        return segment.model_copy(
            update={'survey': survey, 'label_noise': noise, 'label_bias': bias}
        )
