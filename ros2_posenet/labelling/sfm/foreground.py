"""Tells the points that the camera came near from the background.

A view of far walls alone tells little of where the camera is, and one wall looks like another. So
the background may sharpen a pose, but only the foreground bears one out.
"""

import numpy as np
from scipy.spatial import KDTree

from ros2_posenet.config.sfm import ForegroundConfig
from ros2_posenet.util.arrays import Array


def in_foreground(points: Array, camera_centres: Array, config: ForegroundConfig) -> Array:
    """Return a mask of the points, which may be NaN."""
    placed = np.isfinite(points[:, 0])
    mask = np.zeros(len(points), bool)
    if placed.any() and len(camera_centres):
        rank = min(config.rank, int(placed.sum()))
        usual_range = np.median(KDTree(points[placed]).query(camera_centres, [rank])[0])
        mask[placed] = KDTree(camera_centres).query(points[placed])[0] < config.reach * usual_range
    return mask
