"""The largest plane among a map's points."""

from dataclasses import dataclass

import numpy as np

from ros2_posenet.config.survey import PlaneConfig
from ros2_posenet.util.arrays import Array, norm


@dataclass(frozen=True, eq=False)
class Plane:
    centre: Array
    axes: Array  # Rows: its longest direction, its shorter one, and its normal.
    spread: Array  # The RMS of its points along those.
    inliers: Array  # A mask of the points that were searched.

    @property
    def normal(self) -> Array:
        return self.axes[2]


def largest_plane(points: Array, tolerance: float, config: PlaneConfig) -> Plane | None:
    """RANSAC, then least squares. Return None if no plane holds enough points."""
    if len(points) < config.min_points:
        return None
    first, second, third = np.random.default_rng(0).choice(points, (3, config.trials))
    normals = np.cross(second - first, third - first)
    heights = points @ normals.T - (first * normals).sum(1)
    near = np.abs(heights) < tolerance * norm(normals)
    inliers = near[:, near.sum(0).argmax()]
    for _ in range(config.refits):
        if inliers.sum() < config.min_points:
            return None
        centre = points[inliers].mean(0)
        _, lengths, axes = np.linalg.svd(points[inliers] - centre, full_matrices=False)
        spread = lengths / np.sqrt(inliers.sum())
        limit = np.clip(config.inlier_sigmas * spread[2], config.least_share * tolerance, tolerance)
        inliers = np.abs((points - centre) @ axes[2]) <= limit
    return Plane(centre, axes, spread, inliers)
