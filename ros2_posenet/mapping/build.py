"""Builds the map from posed frames alone: no CAD model, no marker.

Chained optical flow drifts. So its points are only a start: each one's first patch is then
aligned directly into many other frames, and everything is adjusted to those observations.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.triangulation import triangulate
from ros2_posenet.localization.patch_alignment import align_patches, search_patches
from ros2_posenet.mapping.bundle_adjustment import FIRST_LABEL_SIGMA, Bundle, adjust
from ros2_posenet.mapping.seeds import MIN_PARALLAX, place_seed, track_seed
from ros2_posenet.mapping.views import Views, farthest_first
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.util.arrays import Array, norm, sum_by, unit
from ros2_posenet.util.errors import DataError
from ros2_posenet.util.progress import progress
from ros2_posenet.util.threads import thread_map

MIN_POINTS = 24
_TURNS_DEG = (14, 24, 32)  # How far from its first view a patch is sought, round by round.


class MappingError(DataError):
    """The frames do not show enough to place points."""


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """A map, and the keyframes that it was adjusted to."""

    patch_map: PatchMap
    keyframes: Array  # Numbers of views.
    bundle: Bundle  # Its poses follow `keyframes`; its points are the map's.
    seen: Observations  # Its frames follow `keyframes` too. Pixels are each frame's own.


def build_map(views: Views, seeds: int = 64, keyframes: int = 200) -> Reconstruction:
    viewpoints = views.viewpoints()
    keys = farthest_first(viewpoints, keyframes)
    patch_map, origin = _first_map(views, viewpoints, keys[:seeds])
    labels = views.camera_from_valve[keys].inverse()
    cameras = [views.cameras[key] for key in keys]
    ideal = replace(cameras[0], model='plumb_bob', distortion=(), readout_s=0.0)
    bundle = Bundle(labels, patch_map.points, np.empty(0), FIRST_LABEL_SIGMA)
    for turn_deg in _TURNS_DEG:
        find = partial(_find, views, keys, patch_map, bundle, turn_deg)
        found = list(progress(thread_map(find, range(len(keys))), 'Mapping', len(keys)))
        tried = np.bincount(np.concatenate([f[0] for f in found]), minlength=len(patch_map))
        seen = Observations.join([f[1] for f in found])
        seen = Observations.join([origin, seen[seen.frame != origin.frame[seen.point]]])
        old = bundle.valve_from_camera
        start = Pose.stack([f[2] for f in found]).inverse()
        rays = _at_frame_time(
            seen.rays(cameras),
            patch_map.points[seen.point],
            start.inverse()[seen.frame],
            views.row_motion(keys[seen.frame], seen.pixel),
        )
        undistorted = replace(seen, pixel=ideal.project(rays))
        bundle = replace(bundle, valve_from_camera=start, points=patch_map.points)
        bundle = adjust(bundle, undistorted, lambda _: (ideal, labels), steps=3)

        poses = bundle.valve_from_camera
        error = bundle.errors_px(ideal, undistorted)
        parallax = triangulate(seen.point, rays, poses.inverse()[seen.frame], len(patch_map))[1]
        noise, keep = _judge(seen.point, error, tried)
        keep &= parallax > 2 * MIN_PARALLAX
        _require_points(int(keep.sum()), viewpoints)
        moved = (poses @ old.inverse())[origin.frame]
        patch_map = replace(
            patch_map,
            points=bundle.points,
            seen_from=poses.xyz[origin.frame],
            ray_steps=patch_map.ray_steps @ moved.rotation.transpose(0, 2, 1),
            noise_px=noise,
        )[keep]
        patch_map = replace(patch_map, normals=_normals(patch_map))
        origin = origin.of_points(keep)
        seen = seen[error < 3].of_points(keep)
    return Reconstruction(patch_map, keys, replace(bundle, points=patch_map.points), seen)


def _at_frame_time(rays: Array, points: Array, camera_from_valve: Pose, row_motion: Array) -> Array:
    """Return the rays that a global shutter would have seen. Rough points and poses will do."""
    exposed = camera_from_valve.plus(row_motion).apply(points)
    moved = rays * exposed[:, 2:] + (camera_from_valve.apply(points) - exposed)
    return moved / moved[:, 2:]


def _first_map(views: Views, viewpoints: Array, seeds: Array) -> tuple[PatchMap, Observations]:
    """Return the points, and the one observation of each in its seed, in the points' order."""
    tracked = thread_map(partial(track_seed, views, viewpoints), seeds.tolist())
    maps: list[PatchMap] = []
    origins = []
    for number, (patches, seen) in enumerate(progress(tracked, 'Tracking', len(seeds))):
        if len(patches):
            part, pixels = place_seed(views, patches, seen)
            first = sum(map(len, maps))
            origins.append(Observations.in_frame(number, first + np.arange(len(part)), pixels))
            maps.append(part)
    _require_points(sum(map(len, maps)), viewpoints)
    return PatchMap.join(maps), Observations.join(origins)


def _require_points(count: int, viewpoints: Array) -> None:
    if count >= MIN_POINTS:
        return
    if (travel := norm(np.ptp(viewpoints[:, :3], axis=0))) < 6 * MIN_PARALLAX:
        raise MappingError(
            f'Too little parallax: the camera moves through only {np.degrees(travel):.1f} degrees '
            'as seen from the valve. Record while moving sideways and up and down in front of it.'
        )
    raise MappingError(
        f'Only {count} points of the scene could be placed; {MIN_POINTS} are needed. The images '
        'have too little texture, or the labels do not fit them: look at the labelling report, '
        'and record closer, in better light.'
    )


def _find(
    views: Views,
    keys: Array,
    patch_map: PatchMap,
    bundle: Bundle,
    turn_deg: float,
    number: int,
) -> tuple[Array, Observations, Pose]:
    """Return the points sought in a keyframe, those found, and the pose that they suggest."""
    camera: Camera = views.cameras[keys[number]]
    grey = views.grey(keys[number]).astype(np.float32)
    pose = bundle.valve_from_camera[number].inverse()
    twist = views.twist(keys[number])
    index = patch_map.visible(camera, pose, turn_deg)[:900]
    matches = align_patches(patch_map, index, grey, camera, pose, 6, twist)
    # The label may be further off than alignment reaches.
    for radius in (8, 24) if len(index) else ():
        if len(matches.point) > 0.6 * len(index):
            break
        sought = patch_map.select(camera, pose, turn_deg)[:60]
        if (better := search_patches(patch_map, sought, grey, camera, pose, radius)) is None:
            continue
        again = align_patches(patch_map, index, grey, camera, better, 6, twist)
        if len(again.point) > len(matches.point) and better.distance(pose)[1] < 6:
            matches = again
            pose = better
    return index, Observations.in_frame(number, matches.point, matches.pixel), pose


def _judge(point: Array, error: Array, tried: Array) -> tuple[Array, Array]:
    """Return each point's noise in pixels, and whether it is fit to keep."""
    count = len(tried)
    typical = max(float(np.median(error)), 0.05)
    agreeing = sum_by(point, (error < 5 * typical).astype(float), count)
    squares = sum_by(point, np.minimum(error, 8 * typical) ** 2, count)
    # Three of a point's residuals went into placing it; a prior stands in for them.
    noise = np.sqrt((squares + 6 * typical**2) / (2 * np.bincount(point, minlength=count)))
    return noise, (agreeing >= 3) & (agreeing > 0.4 * tried) & (noise < 3.5 * typical)


def _normals(patch_map: PatchMap) -> Array:
    """Return the plane through each point's neighbours, or where they are not flat, its ray."""
    points = patch_map.points
    sight = points - patch_map.seen_from
    pixel_m = norm(sight) * norm(patch_map.ray_steps[:, 0])
    # One corner is mapped from many views, and would otherwise be its own whole neighbourhood.
    cell = np.floor(points / (5 * np.median(pixel_m)))
    distinct = points[np.unique(cell, axis=0, return_index=True)[1]]
    ranks = list(range(1, min(20, len(distinct)) + 1))
    near = distinct[KDTree(distinct).query(points, ranks)[1]] - points[:, None]
    weight = np.ones(near.shape[:2])
    for tolerance in (8, 3, 1, 1):
        axes = np.linalg.eigh(near.transpose(0, 2, 1) @ (near * weight[..., None]))[1]
        height = (near @ axes[:, :, :1])[..., 0] / pixel_m[:, None]
        weight = 1 / (1 + (height / tolerance) ** 2) ** 2
    width = np.sqrt((weight * (near @ axes[:, :, 1:2])[..., 0] ** 2).sum(1) / (weight.sum(1)))
    facing = np.abs((axes[:, :, 0] * unit(sight)).sum(1))
    flat = (weight.mean(1) > 0.4) & (width > 2 * pixel_m) & (facing > 0.3)
    return np.where(flat[:, None], axes[:, :, 0], unit(sight))
