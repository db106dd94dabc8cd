"""The first map: corners of a few frames, placed by following them through their neighbours."""

import cv2
import numpy as np

from ros2_posenet.config.mapping import MappingConfig, SeedConfig
from ros2_posenet.features.klt import find_corners, track
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.geometry.triangulation import triangulate
from ros2_posenet.mapping.views import BEARING, POSITION, Views
from ros2_posenet.model.patch_map import PatchMap, cut_patches
from ros2_posenet.util.arrays import Array, norm, unit

_WARP_STEP_PX = 4  # A warp is smooth, so it is computed on a coarser grid.
_OUTSIDE_PX = -1e3
_BORDER_PX = 4


def _neighbours(
    views: Views, viewpoints: Array, seed: int, direction: int, config: SeedConfig
) -> list[int]:
    """Return frames to track through, later (+1) or earlier (-1), skipping those that hover."""
    chosen: list[int] = []
    last = seed
    end = len(views) if direction > 0 else -1
    for frame in range(seed + direction, end, direction)[: config.max_reach_frames]:
        previous = frame - direction
        unbroken = abs(views.time_s[frame] - views.time_s[previous]) < config.max_pause_s
        unbroken &= norm(viewpoints[frame] - viewpoints[previous]) < config.max_leap
        unbroken &= views.cameras[frame] == views.cameras[seed]
        if not unbroken or len(chosen) == config.max_tracked_frames:
            break
        moved = norm(viewpoints[frame] - viewpoints[last]) > config.min_step
        if moved or abs(frame - last) >= config.max_stride:
            chosen.append(frame)
            last = frame
            parallax = norm(viewpoints[frame, BEARING] - viewpoints[seed, BEARING])
            if parallax > config.enough_parallax_rad:
                break
    return chosen


def _nearest_stills(viewpoints: Array, seed: int, config: SeedConfig) -> list[int]:
    distance = norm(viewpoints - viewpoints[seed])
    baseline = norm(viewpoints[:, POSITION] - viewpoints[seed, POSITION])
    distance[baseline < np.radians(config.min_parallax_deg)] = np.inf
    return distance.argsort()[: min(config.stills, np.isfinite(distance).sum())].tolist()


def track_seed(
    views: Views, viewpoints: Array, seed: int, config: MappingConfig
) -> tuple[Array, Observations]:
    """Return the patches of a frame's corners, and their observations, the frame's own first."""
    grey = views.grey(seed)
    corners = find_corners(grey, config.seeds.corners, config=config.klt)
    parts = [Observations.in_frame(seed, np.arange(len(corners)), corners)]
    later = _neighbours(views, viewpoints, seed, 1, config.seeds)
    earlier = _neighbours(views, viewpoints, seed, -1, config.seeds)
    for frames in (later, earlier):
        pictures = ((frame, views.grey(frame)) for frame in frames)
        parts.append(track(grey, corners, pictures, config=config.klt))
    if len(later) + len(earlier) < config.seeds.min_tracked_frames:
        for frame in _nearest_stills(viewpoints, seed, config.seeds):
            parts.append(_find_in_still(views, seed, grey, corners, frame, config))
    return cut_patches(grey, corners), Observations.join(parts)


def _find_in_still(
    views: Views, seed: int, grey: Array, corners: Array, frame: int, config: MappingConfig
) -> Observations:
    """Track into another picture, warped as if the scene were flat and as far as its centre."""
    camera = views.cameras[seed]
    poses = views.camera_from_valve
    still_from_seed = poses[frame] @ poses[seed].inverse()
    depth = max(float(norm(poses[seed].apply(views.centre))), config.seeds.min_still_depth_m)

    def in_still(pixels: Array) -> Array:
        return views.cameras[frame].project(still_from_seed.apply(camera.unproject(pixels) * depth))

    coarse = camera.reduced(_WARP_STEP_PX)
    grid = in_still(coarse.pixel_grid() * _WARP_STEP_PX + (_WARP_STEP_PX - 1) / 2)
    grid = np.nan_to_num(grid, nan=_OUTSIDE_PX).reshape(coarse.height, coarse.width, 2)
    maps = cv2.resize(grid.astype(np.float32), None, fx=_WARP_STEP_PX, fy=_WARP_STEP_PX)
    part = cv2.remap(views.grey(frame), maps, None, cv2.INTER_LINEAR)
    warped = np.zeros_like(grey)
    warped[: len(part), : part.shape[1]] = part

    attempts = [
        track(grey, corners, [(frame, warped)], levels, config.klt)
        for levels in config.seeds.still_levels
    ]
    found = Observations.join(attempts)
    found = found[np.unique(found.point, return_index=True)[1]]
    pixel = in_still(found.pixel)
    inside = views.cameras[frame].contains(pixel, _BORDER_PX)
    return Observations(found.frame, found.point, pixel)[inside]


def place_seed(
    views: Views, patches: Array, observations: Observations, config: SeedConfig
) -> tuple[PatchMap, Array]:
    """Return the corners that triangulate well, and their pixels in the seed frame."""
    seed = observations.frame[0]
    camera_from_valve = views.camera_from_valve[seed]
    rays = observations.rays(views.cameras)
    row_poses = views.row_poses(observations.frame, observations.pixel)
    points, parallax, residual = triangulate(observations.point, rays, row_poses, len(patches))
    depth = camera_from_valve.apply(points)[:, 2]
    good = parallax > np.radians(config.min_parallax_deg)
    good &= depth > config.min_depth_m
    good &= np.bincount(observations.point) >= config.min_observations
    if good.any():  # Caustics and snow move, so their rays do not meet.
        residual_px = residual * views.cameras[seed].focal
        limit_px = config.residual_quartiles * np.quantile(residual_px[good], 0.25)
        good &= residual_px < np.clip(limit_px, *config.residual_limits_px)

    keep = np.flatnonzero(good)
    range_m = max(norm(camera_from_valve.apply(views.centre)), views.typical_range_m)
    far = norm(points[keep] - views.centre) > range_m
    # The strongest corners come first already.
    rank = np.arange(len(keep)) * np.where(far, config.far_rank_factor, 1)
    keep = keep[rank.argsort(kind='stable')[: config.kept_corners]]
    pixels = observations.pixel[keep]
    return on_rays(views, seed, patches[keep], pixels, depth[keep], config), pixels


def on_rays(
    views: Views, seed: int, patches: Array, pixels: Array, depth: Array, config: SeedConfig
) -> PatchMap:
    """Return a seed's patches as a map, each at its depth along its pixel's ray."""
    frames = np.full(len(pixels), seed)

    def surface(at: Array) -> Array:
        """Each row has a pose of its own, so a rolling shutter shears and stretches the patch."""
        in_camera = views.cameras[seed].unproject(at) * depth[:, None]
        return views.row_poses(frames, at).inverse().apply(in_camera)

    points = surface(pixels)
    centres = views.row_poses(frames, pixels).inverse().xyz
    steps = [
        unit(surface(pixels + half) - centres) - unit(surface(pixels - half) - centres)
        for half in np.eye(2) / 2
    ]
    noise_px = np.full(len(pixels), config.first_noise_px)
    return PatchMap(points, patches, centres, np.stack(steps, 1), unit(points - centres), noise_px)
