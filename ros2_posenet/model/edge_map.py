"""The outlines and creases of a mesh, and finding them in an image whatever its paint."""

from dataclasses import dataclass

import cv2
import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.shutter import as_exposed
from ros2_posenet.util.arrays import Array, norm, unit

_ALONG_PX = np.array([-3, -1, 1, 3], np.float32)  # Averaging along an edge dims mere stains.
_LEAST_STEP = 2.5  # Grey levels a pixel.


@dataclass(frozen=True, eq=False)
class Crossings:
    """For each edge point in view, the edge that the image shows beside it."""

    points: Array
    pixel: Array
    across: Array  # The unit direction in which the pixel is known.
    offset_px: Array  # From where the pose put it; NaN if there is no edge.


@dataclass(frozen=True, eq=False)
class EdgeMap:
    """For each of many viewpoints, points on the edges seen from there. Unused rows are NaN."""

    viewpoints: Array  # (V, 3)
    edge_points: Array  # (V, K, 3)
    tangents: Array  # (V, K, 3)

    def nearest(self, camera_from_valve: Pose) -> tuple[int, float]:
        """Return the most similar viewpoint, and how far off it is as a share of the range."""
        centre = camera_from_valve.inverse().xyz
        distance = norm(self.viewpoints - centre)
        return int(distance.argmin()), float(distance.min() / (norm(centre) + 1e-9))

    def search(
        self,
        bgr: Array,
        camera: Camera,
        pose: Pose,
        view: int,
        radius: int,
        pull: float,
        twist: Array | None = None,
    ) -> Crossings:
        """Find the strongest edge within `radius` pixels. `pull` favours nearer ones."""
        points = self.edge_points[view].astype(float)
        exposed = as_exposed(points, camera, pose, twist)
        pixel = camera.project(pose.apply(exposed))
        along = camera.project(pose.apply(exposed + 1e-3 * self.tangents[view])) - pixel
        shown = camera.contains(pixel, radius + 5) & (norm(along) > 1e-3)
        points = points[shown]
        pixel = pixel[shown]
        along = unit(along[shown])
        across = along[:, ::-1] * (1, -1)
        if not len(points):
            return Crossings(points, pixel, across, np.empty(0))
        steps = np.arange(-radius - 2, radius + 3)
        line = (pixel.T[..., None] + across.T[..., None] * steps).astype(np.float32)
        beside = along.T.astype(np.float32)[:, None, :, None] * _ALONG_PX[:, None, None]
        u, v = (line[:, None] + beside).reshape(2, -1, len(steps))
        samples = cv2.remap(bgr, u, v, cv2.INTER_LINEAR).reshape(len(_ALONG_PX), *line.shape[1:], 3)
        profile = samples.sum(0, np.float32)
        strength = norm(profile[:, 2:] - profile[:, :-2]) / (2 * len(_ALONG_PX) * 3**0.5)
        left = strength[:, :-2]
        middle = strength[:, 1:-1]
        right = strength[:, 2:]
        peaks = middle * ((middle > left) & (middle >= right) & (middle > _LEAST_STEP))
        best = (peaks / (1 + pull * (steps[2:-2] / radius) ** 2)).argmax(1)
        a, b, c, found = (part[np.arange(len(best)), best] for part in (left, middle, right, peaks))
        offset = best - radius + (c - a) / np.maximum(2 * (2 * b - a - c), 1e-6)
        offset[found == 0] = np.nan
        return Crossings(points, pixel + across * offset[:, None], across, offset)
