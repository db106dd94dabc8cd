"""The surface normal of each map point, by which its patch is warped into other views."""

import numpy as np
from scipy.spatial import KDTree

from ros2_posenet.config.mapping import NormalsConfig
from ros2_posenet.geometry.robust import cauchy_weights
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.util.arrays import Array, norm, unit


def fit_normals(patch_map: PatchMap, config: NormalsConfig) -> Array:
    """Return the plane through each point's neighbours, or where they are not flat, its ray."""
    points = patch_map.points
    sight = points - patch_map.seen_from
    pixel_m = norm(sight) * norm(patch_map.ray_steps[:, 0])
    # One corner is mapped from many views, and would otherwise be its own whole neighbourhood.
    cell = np.floor(points / (config.cell_px * np.median(pixel_m)))
    distinct = points[np.unique(cell, axis=0, return_index=True)[1]]
    ranks = list(range(1, min(config.neighbours, len(distinct)) + 1))
    offsets = distinct[KDTree(distinct).query(points, ranks)[1]] - points[:, None]

    weight = np.ones(offsets.shape[:2])
    for tolerance_px in config.tolerances_px:
        axes = np.linalg.eigh(offsets.mT @ (offsets * weight[..., None]))[1]
        height_px = (offsets @ axes[:, :, :1])[..., 0] / pixel_m[:, None]
        weight = cauchy_weights(height_px**2, tolerance_px**2) ** 2  # Geman-McClure.
    normals = axes[:, :, 0]

    across = (offsets @ axes[:, :, 1:2])[..., 0]
    width_m = np.sqrt((weight * across**2).sum(1) / weight.sum(1))
    flat = weight.mean(1) > config.min_mean_weight
    flat &= width_m > config.min_width_px * pixel_m
    flat &= np.abs((normals * unit(sight)).sum(1)) > config.min_facing
    return np.where(flat[:, None], normals, unit(sight))
