"""Finds the image's edge beside each projected edge point, along its normal, as RAPiD does."""

from dataclasses import dataclass

import cv2
import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.shutter import as_exposed
from ros2_posenet.model.edge_map import EdgeMap
from ros2_posenet.util.arrays import Array, norm, unit

_ALONG_PX = np.array([-3, -1, 1, 3], np.float32)  # Averaging along an edge dims mere stains.
_BORDER_PX = 5  # Room for that, and for the differences at the search's ends.
_TANGENT_STEP_M = 1e-3


@dataclass(frozen=True, eq=False)
class ProjectedEdges:
    """The edge points that are in view. Directions are of length one, in the image."""

    points: Array
    pixel: Array
    along: Array

    @staticmethod
    def of(
        edges: EdgeMap, view: int, camera: Camera, pose: Pose, twist: Array | None, radius_px: int
    ) -> ProjectedEdges:
        """Keep those with room for a search of this radius."""
        points = edges.edge_points[view].astype(float)
        exposed = as_exposed(points, camera, pose, twist)
        pixel = camera.project(pose.apply(exposed))
        further = exposed + _TANGENT_STEP_M * edges.tangents[view]
        along = camera.project(pose.apply(further)) - pixel
        shown = camera.contains(pixel, radius_px + _BORDER_PX) & (norm(along) > 1e-3)
        return ProjectedEdges(points[shown], pixel[shown], unit(along[shown]))

    @property
    def across(self) -> Array:
        return self.along[:, ::-1] * (1, -1)


def edge_offsets(
    bgr: Array, edges: ProjectedEdges, radius_px: int, min_gradient: float, nearness_bias: float
) -> Array:
    """Return how many pixels across from each point the strongest edge is; NaN if there is none."""
    if not len(edges.points):
        return np.empty(0)
    strength = _gradients(bgr, edges, radius_px + 1)
    before = strength[:, :-2]
    middle = strength[:, 1:-1]
    after = strength[:, 2:]
    peaks = middle * ((middle > before) & (middle >= after) & (middle > min_gradient))
    offsets = np.arange(-radius_px, radius_px + 1)
    best = (peaks / (1 + nearness_bias * (offsets / radius_px) ** 2)).argmax(1)
    at = np.arange(len(best)), best
    # The top of a parabola through the peak and its neighbours.
    curvature = np.maximum(2 * (2 * middle[at] - before[at] - after[at]), 1e-6)
    offset_px = offsets[best] + (after[at] - before[at]) / curvature
    offset_px[peaks[at] == 0] = np.nan
    return offset_px


def _gradients(bgr: Array, edges: ProjectedEdges, radius_px: int) -> Array:
    """Return the colour's change across each edge, in grey levels a pixel, at whole offsets."""
    steps = np.arange(-radius_px - 1, radius_px + 2)
    line = (edges.pixel.T[..., None] + edges.across.T[..., None] * steps).astype(np.float32)
    beside = edges.along.T.astype(np.float32)[:, None, :, None] * _ALONG_PX[:, None, None]
    u, v = (line[:, None] + beside).reshape(2, -1, len(steps))
    samples = cv2.remap(bgr, u, v, cv2.INTER_LINEAR).reshape(len(_ALONG_PX), *line.shape[1:], 3)
    profile = samples.sum(0, np.float32)
    return norm(profile[:, 2:] - profile[:, :-2]) / (2 * len(_ALONG_PX) * 3**0.5)
