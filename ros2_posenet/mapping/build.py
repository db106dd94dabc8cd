"""Builds the map from posed frames alone: no CAD model, no marker.

Chained optical flow drifts. So its points are only a start: each one's first patch is then
aligned directly into many other frames, and everything is adjusted to those observations.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ros2_posenet.config.localization import DEFAULT_LOCALIZATION, LocalizationConfig
from ros2_posenet.config.mapping import DEFAULT_MAPPING, MappingConfig, ReconstructionConfig
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.triangulation import triangulate
from ros2_posenet.mapping.bundle_adjustment import Bundle, adjust
from ros2_posenet.mapping.matching import match_keyframes
from ros2_posenet.mapping.normals import fit_normals
from ros2_posenet.mapping.seeds import place_seed, track_seed
from ros2_posenet.mapping.views import BEARING, Views, farthest_first
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.util.arrays import Array, norm, sum_by
from ros2_posenet.util.errors import DataError
from ros2_posenet.util.progress import progress
from ros2_posenet.util.threads import thread_map


class MappingError(DataError):
    """The frames do not show enough to place points."""


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """A map, and the keyframes that it was adjusted to."""

    patch_map: PatchMap
    keyframes: Array  # Numbers of views.
    bundle: Bundle  # Its poses follow `keyframes`; its points are the map's.
    observations: Observations  # Its frames follow `keyframes` too. Pixels are each frame's own.


def build_map(
    views: Views,
    seeds: int | None = None,
    keyframes: int | None = None,
    config: MappingConfig = DEFAULT_MAPPING,
    localization: LocalizationConfig = DEFAULT_LOCALIZATION,
) -> Reconstruction:
    """`seeds` and `keyframes` overrule the config's counts, for a map that only calibrates."""
    rounds = config.reconstruction
    viewpoints = views.viewpoints(config.viewpoints)
    keys = farthest_first(viewpoints, keyframes or rounds.keyframes)
    key_views = views[keys]
    patch_map, in_seed = _first_map(views, viewpoints, keys[: seeds or config.seeds.count], config)
    priors = key_views.camera_from_valve.inverse()
    # The keyframes may differ in their cameras, so all are adjusted as this one would see them.
    pinhole = replace(key_views.cameras[0], model='plumb_bob', distortion=(), readout_s=0.0)
    prior_sigma = np.repeat(config.adjustment.first_prior_sigmas, 3)
    bundle = Bundle(priors, patch_map.points, np.empty(0), prior_sigma)

    for turn_deg in rounds.turns_deg:
        before = bundle.valve_from_camera
        found = match_keyframes(
            key_views, before.inverse(), patch_map, turn_deg, config.matching, localization
        )
        elsewhere = found.observations.frame != in_seed.frame[found.observations.point]
        observations = Observations.join([in_seed, found.observations[elsewhere]])
        rays = _global_shutter_rays(key_views, found.camera_from_valve, patch_map, observations)
        undistorted = replace(observations, pixel=pinhole.project(rays))

        start = found.camera_from_valve.inverse()
        bundle = adjust(
            replace(bundle, valve_from_camera=start, points=patch_map.points),
            undistorted,
            lambda _: (pinhole, priors),
            rounds.adjustment_steps,
            config.adjustment,
        )
        poses = bundle.valve_from_camera

        error_px = bundle.errors_px(pinhole, undistorted)
        noise_px, keep = judge_points(observations.point, error_px, found.times_sought, config)
        observed_from = poses.inverse()[observations.frame]
        parallax = triangulate(observations.point, rays, observed_from, len(patch_map))[1]
        keep &= parallax > np.radians(rounds.min_parallax_deg)
        _require_points(int(keep.sum()), viewpoints, rounds)

        seed_motion = (poses @ before.inverse())[in_seed.frame]
        patch_map = replace(
            patch_map,
            points=bundle.points,
            seen_from=poses.xyz[in_seed.frame],
            ray_steps=patch_map.ray_steps @ seed_motion.rotation.mT,
            noise_px=noise_px,
        )[keep]
        patch_map = replace(patch_map, normals=fit_normals(patch_map, config.normals))
        in_seed = in_seed.of_points(keep)
        observations = observations[error_px < rounds.max_error_px].of_points(keep)
    return Reconstruction(patch_map, keys, replace(bundle, points=patch_map.points), observations)


def _first_map(
    views: Views, viewpoints: Array, seeds: Array, config: MappingConfig
) -> tuple[PatchMap, Observations]:
    """Return the points, and the one observation of each in its seed, in the points' order."""
    tracked = thread_map(partial(track_seed, views, viewpoints, config=config), seeds.tolist())
    maps: list[PatchMap] = []
    in_seed = []
    for number, (patches, observations) in enumerate(progress(tracked, 'Tracking', len(seeds))):
        if len(patches):
            part, pixels = place_seed(views, patches, observations, config.seeds)
            first = sum(map(len, maps))
            in_seed.append(Observations.in_frame(number, first + np.arange(len(part)), pixels))
            maps.append(part)
    _require_points(sum(map(len, maps)), viewpoints, config.reconstruction)
    return PatchMap.join(maps), Observations.join(in_seed)


def _global_shutter_rays(
    views: Views, camera_from_valve: Pose, patch_map: PatchMap, observations: Observations
) -> Array:
    """Return the rays that a global shutter would have seen. Rough points and poses will do."""
    points = patch_map.points[observations.point]
    poses = camera_from_valve[observations.frame]
    exposed = poses.plus(views.row_motion(observations.frame, observations.pixel)).apply(points)
    moved = observations.rays(views.cameras) * exposed[:, 2:] + (poses.apply(points) - exposed)
    return moved / moved[:, 2:]


def judge_points(
    point: Array, error_px: Array, times_sought: Array, config: MappingConfig
) -> tuple[Array, Array]:
    """Return each point's noise in pixels, and whether it is fit to keep."""
    rules = config.reconstruction
    count = len(times_sought)
    median = max(float(np.median(error_px)), config.adjustment.min_median_px)
    inliers = sum_by(point, (error_px < rules.inlier_medians * median).astype(float), count)
    squares = sum_by(point, np.minimum(error_px, rules.clip_medians * median) ** 2, count)
    squares += rules.noise_prior_weight * median**2
    noise_px = np.sqrt(squares / (2 * np.bincount(point, minlength=count)))
    keep = inliers >= rules.min_inliers
    keep &= inliers > rules.min_inlier_share * times_sought
    keep &= noise_px < rules.max_noise_medians * median
    return noise_px, keep


def _require_points(count: int, viewpoints: Array, config: ReconstructionConfig) -> None:
    if count >= config.min_points:
        return
    travel_deg = np.degrees(norm(np.ptp(viewpoints[:, BEARING], axis=0)))
    if travel_deg < config.little_travel_deg:
        raise MappingError(
            f'Too little parallax: the camera moves through only {travel_deg:.1f} degrees '
            'as seen from the valve. Record while moving sideways and up and down in front of it.'
        )
    raise MappingError(
        f'Only {count} points of the scene could be placed; {config.min_points} are needed. The '
        'images have too little texture, or the labels do not fit them: look at the labelling '
        'report, and record closer, in better light.'
    )
