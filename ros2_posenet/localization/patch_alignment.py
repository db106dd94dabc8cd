"""Finds the map's patches in an image: by Lucas-Kanade nearby, or by a ZNCC search further off."""

from dataclasses import dataclass

import cv2
import numpy as np

from ros2_posenet.config.localization import (
    DEFAULT_LOCALIZATION,
    LocalizationConfig,
    PatchAlignmentConfig,
)
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pnp import ransac_pnp
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.model.patch_map import GRID, HALF, SHADING, SIDE, PatchMap, patch_grid
from ros2_posenet.util.arrays import Array, norm


@dataclass(frozen=True, eq=False)
class Matches:
    point: Array
    pixel: Array
    sigma_px: Array


def align_patches(
    patch_map: PatchMap,
    index: Array,
    grey: Array,
    camera: Camera,
    camera_from_valve: Pose,
    iterations: int,
    twist: Array | None = None,
    config: PatchAlignmentConfig = DEFAULT_LOCALIZATION.alignment,
) -> Matches:
    """Find patches within about two pixels of where the pose puts them.

    `grey` is float32. A rolling shutter needs the twist, as geometry.shutter defines it.
    """
    if not len(index):
        return Matches(index, np.empty((0, 2)), np.empty(0))
    filters, variance = (each[index] for each in patch_map.filters)
    warps = patch_map.warps(camera, camera_from_valve, index, twist)
    shift = np.zeros((len(index), 2), np.float32)
    for iteration in range(iterations):
        samples = _sample(grey, warps, GRID)
        response = (filters @ samples[..., None])[..., 0]
        gain = np.maximum(response[:, 2:], 1e-3)
        step = (response[:, :2] / gain).clip(-config.max_step_px, config.max_step_px)
        warps[..., 2] -= warps[..., 0] * step[:, 0] + warps[..., 1] * step[:, 1]
        shift += step
        unsettled = np.count_nonzero(np.abs(step) > config.settled_px)
        if iteration and unsettled < config.unsettled_share * step.size:
            break
    samples -= samples @ SHADING.T @ SHADING
    correlation = (response[:, 2] / (norm(samples) + 1e-3)).clip(0.1, 1)
    pixel = warps[..., 2].T.astype(float)
    found = correlation > config.min_correlation
    found &= norm(shift) < config.max_shift_px
    found &= norm(step) < config.max_last_step_px
    found &= camera.contains(pixel, HALF)
    of_image = config.correlated_pixels * variance * (1 / correlation**2 - 1)
    of_map = config.map_noise_share * patch_map.noise_px[index] ** 2
    sigma_px = np.sqrt(of_image + of_map + config.min_sigma_px**2)
    return Matches(index[found], pixel[found], sigma_px[found])


def search_patches(
    patch_map: PatchMap,
    index: Array,
    grey: Array,
    camera: Camera,
    camera_from_valve: Pose,
    radius_px: int,
    config: LocalizationConfig = DEFAULT_LOCALIZATION,
) -> Pose | None:
    """Return the pose that the patches suggest, when sought up to this far away."""
    if len(index) < config.pnp.min_points:
        return None
    alignment = config.alignment
    warps = patch_map.warps(camera, camera_from_valve, index)
    side = SIDE + 2 * radius_px
    areas = _sample(grey, warps, patch_grid(HALF + radius_px)).reshape(-1, side, side)
    templates = patch_map.patches[index, 1:-1, 1:-1].astype(np.float32)
    peaks = np.array([_peak(*pair, alignment) for pair in zip(areas, templates, strict=True)])
    distinct = peaks[:, 2] > 0
    offset = peaks - (radius_px, radius_px, 0)  # A distinct peak's row is now homogeneous.
    pixel = np.einsum('inj,nj->ni', warps, offset)
    rays = camera.unproject(pixel[distinct])
    sigma = np.full(len(rays), alignment.search_sigma_px / camera.focal)
    tolerance = alignment.search_tolerance_px / camera.focal
    fit = ransac_pnp(patch_map.points[index[distinct]], rays, sigma, tolerance, config.pnp)
    return fit.camera_from_valve if fit else None


def _peak(area: Array, template: Array, config: PatchAlignmentConfig) -> tuple[int, int, bool]:
    """Return where a patch fits best, and whether it fits well there, and nowhere else."""
    scores = cv2.matchTemplate(area, template, cv2.TM_CCOEFF_NORMED)
    _, best, _, (u, v) = cv2.minMaxLoc(scores)
    radius = config.peak_radius_px
    scores[max(v - radius, 0) : v + radius + 1, max(u - radius, 0) : u + radius + 1] = 0
    second = cv2.minMaxLoc(scores)[1]
    return u, v, best > max(config.min_search_correlation, second + config.peak_margin)


def _sample(grey: Array, warps: Array, grid: Array) -> Array:
    u, v = warps @ grid
    return cv2.remap(grey, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
