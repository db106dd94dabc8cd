"""The first map: corners of a few frames, placed by following them through their neighbours."""

import cv2
import numpy as np

from ros2_posenet.features.klt import find_corners, track
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.geometry.triangulation import triangulate
from ros2_posenet.geometry.twists import LEAP_RAD, MAX_PAUSE_S
from ros2_posenet.mapping.views import Views
from ros2_posenet.model.patch_map import PatchMap, cut_patches
from ros2_posenet.util.arrays import Array, norm, unit

MIN_PARALLAX = np.radians(1.5)
_CORNERS = 320
_KEPT = 90
# Changes of view, in radians: between tracked frames, and in all.
_STEP = 0.012
_ENOUGH = 0.2
_STILLS = 8
_FIRST_NOISE_PX = 0.15  # Until a point's own observations tell.


def neighbours(views: Views, viewpoints: Array, seed: int, way: int) -> list[int]:
    """Return frames to track through, later (+1) or earlier (-1), skipping those that hover."""
    chosen: list[int] = []
    last = seed
    for frame in range(seed + way, len(views) if way > 0 else -1, way)[:300]:
        unbroken = abs(views.time_s[frame] - views.time_s[frame - way]) < MAX_PAUSE_S
        unbroken &= norm(viewpoints[frame] - viewpoints[frame - way]) < LEAP_RAD
        if not unbroken or views.cameras[frame] != views.cameras[seed] or len(chosen) == 14:
            break
        if norm(viewpoints[frame] - viewpoints[last]) > _STEP or abs(frame - last) >= 20:
            chosen.append(last := frame)
            if norm(viewpoints[frame, :3] - viewpoints[seed, :3]) > _ENOUGH:
                break
    return chosen


def track_seed(views: Views, viewpoints: Array, seed: int) -> tuple[Array, Observations]:
    """Return the patches of a frame's corners, and their observations, the frame's own first."""
    grey = views.grey(seed)
    corners = find_corners(grey, _CORNERS)
    parts = [Observations.in_frame(seed, np.arange(len(corners)), corners)]
    ways = [neighbours(views, viewpoints, seed, way) for way in (1, -1)]
    for frames in ways:
        parts.append(track(grey, corners, ((frame, views.grey(frame)) for frame in frames)))
    if sum(map(len, ways)) < 2:
        distance = norm(viewpoints - viewpoints[seed])
        distance[norm(viewpoints[:, :4] - viewpoints[seed, :4]) < MIN_PARALLAX] = np.inf
        for frame in distance.argsort()[: min(_STILLS, np.isfinite(distance).sum())]:
            parts.append(_find_in_still(views, seed, grey, corners, int(frame)))
    return cut_patches(grey, corners), Observations.join(parts)


def _find_in_still(
    views: Views, seed: int, grey: Array, corners: Array, frame: int
) -> Observations:
    """Track into another picture, warped as if the scene were flat and as far as the valve."""
    camera = views.cameras[seed]
    poses = views.camera_from_valve
    motion = poses[frame] @ poses[seed].inverse()
    depth = max(float(norm(poses.xyz[seed])), 0.1)

    def there(pixels: Array) -> Array:
        return views.cameras[frame].project(motion.apply(camera.unproject(pixels) * depth))

    coarse = camera.reduced(4)
    grid = there(coarse.pixel_grid() * 4 + 1.5).reshape(coarse.height, coarse.width, 2)
    maps = cv2.resize(np.nan_to_num(grid, nan=-1e3).astype(np.float32), None, fx=4, fy=4)
    flat = np.zeros_like(grey)
    part = cv2.remap(views.grey(frame), maps, None, cv2.INTER_LINEAR)
    flat[: len(part), : part.shape[1]] = part
    # Coarse levels catch parallax, but where the background changes they lead astray.
    seen = Observations.join([track(grey, corners, [(frame, flat)], levels) for levels in (1, 3)])
    seen = seen[np.unique(seen.point, return_index=True)[1]]
    pixel = there(seen.pixel)
    return Observations(seen.frame, seen.point, pixel)[views.cameras[frame].contains(pixel, 4)]


def place_seed(views: Views, patches: Array, seen: Observations) -> tuple[PatchMap, Array]:
    """Return the corners that triangulate well, and their pixels in the seed frame."""
    count = len(patches)
    seed = seen.frame[0]
    camera = views.cameras[seed]
    poses = views.camera_from_valve
    rays = seen.rays(views.cameras)
    exposed_from = views.row_poses(seen.frame, seen.pixel)
    points, parallax, residual = triangulate(seen.point, rays, exposed_from, count)
    depth = poses[seed].apply(points)[:, 2]
    good = (parallax > MIN_PARALLAX) & (depth > 0.05) & (np.bincount(seen.point) >= 3)
    if good.any():  # Caustics and snow move, so their rays do not meet.
        limit = np.clip(2.5 * np.quantile(residual[good], 0.25) * camera.focal, 0.8, 6.0)
        good &= residual * camera.focal < limit
    keep = np.flatnonzero(good)
    # Strong corners come first already; those far behind the valve go last.
    far = norm(points[keep]) > max(norm(poses.xyz[seed]), views.typical_range_m)
    keep = keep[np.argsort(np.arange(len(keep)) * (1 + 3 * far), kind='stable')[:_KEPT]]
    pixels = seen.pixel[keep]
    return _on_rays(views, seed, patches[keep], pixels, depth[keep]), pixels


def _on_rays(views: Views, seed: int, patches: Array, pixels: Array, depth: Array) -> PatchMap:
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
    noise_px = np.full(len(pixels), _FIRST_NOISE_PX)
    return PatchMap(points, patches, centres, np.stack(steps, 1), unit(points - centres), noise_px)
