"""The mapping stage: images with first poses go in, and a file comes out.

It holds all that geometry alone yields: the map, its landmarks, its region and its uncertainty.
"""

import logging
from collections.abc import Callable, Sized
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import trimesh

from ros2_posenet.config.localization import DEFAULT_LOCALIZATION, LocalizationConfig
from ros2_posenet.config.mapping import DEFAULT_MAPPING, MappingConfig, RegionConfig
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.limits import Limits
from ros2_posenet.mapping import uncertainty_fit
from ros2_posenet.mapping.alignment import fit_similarity
from ros2_posenet.mapping.build import MappingError, Reconstruction, build_map
from ros2_posenet.mapping.landmarks import choose_landmarks, with_region
from ros2_posenet.mapping.map_file import CalibratedMap
from ros2_posenet.mapping.matching import refine_views
from ros2_posenet.mapping.merging import merge
from ros2_posenet.mapping.mesh_edges import edge_corners, map_edges
from ros2_posenet.mapping.surveys import Surveys
from ros2_posenet.mapping.systematic_error import require_within_limits
from ros2_posenet.mapping.views import Views
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.model.uncertainty import Sigmas, Uncertainty
from ros2_posenet.model.valve_map import ValveMap
from ros2_posenet.util.arrays import Array, norm

log = logging.getLogger('ros2_posenet')
_LANDMARK_DECIMALS = 6  # NumPy's last bits differ from run to run, and training would magnify that.


@dataclass(frozen=True, eq=False)
class MappingInput:
    views: Views  # Its `centre` becomes that of the map's region.
    held_out: Views | None = None  # Other frames, to fit the covariance to.
    mount_sigmas: Sigmas = (0.0, 0.0)  # Of an error that all the poses share, at the camera.
    wheel_radius_m: float = 0.0  # What lies this near the valve's origin may turn.
    mesh: trimesh.Trimesh | None = None  # If the views were rendered, what they show.
    surveys: Surveys | None = None  # If a survey placed any of the views.


def map_valve(
    source: MappingInput,
    path: Path,
    config: MappingConfig = DEFAULT_MAPPING,
    *,
    localization: LocalizationConfig = DEFAULT_LOCALIZATION,
    limits: Limits | None = None,
    old: CalibratedMap | None = None,
    check: Callable[[Reconstruction], None] | None = None,
) -> Path:
    """Write the file that CalibratedMap.load reads, and return its path.

    The uncertainty is fitted for `localization`. A map that could publish no pose within `limits`
    is refused. An `old` map hands on its landmarks. `check` may raise to refuse a reconstruction.
    """
    views = source.views
    checking = frames_to_check(views, source.held_out, config).thinned(config.uncertainty.frames)
    if source.mesh is None:
        reconstruction = build_map(views, config=config, localization=localization)
        if source.surveys:
            source.surveys.require_agreement(
                reconstruction, views.camera_from_valve, config.surveys
            )
        if check:
            check(reconstruction)
        result = _from_reconstruction(source, reconstruction, checking, config, localization)
    else:
        result = _from_mesh(source, checking, config, localization)
    if old:
        result = merge(result, old, views, localization)
    if limits:
        poses = views.camera_from_valve
        require_within_limits(result.uncertainty, source.mount_sigmas, poses, limits)
    landmarks = result.valve_map.landmarks.round(_LANDMARK_DECIMALS)
    valve_map = with_region(landmarks, result.valve_map.features, views.centre, config)
    replace(result, valve_map=valve_map).save(path)
    return path


def frames_to_check[T: Sized](used: T, held_out: T | None, config: MappingConfig) -> T:
    """Return the held-out frames, unless they are too few to fit a covariance to."""
    return held_out if held_out and len(held_out) >= config.uncertainty.min_held_out else used


def _from_reconstruction(
    source: MappingInput,
    reconstruction: Reconstruction,
    checking: Views,
    config: MappingConfig,
    localization: LocalizationConfig,
) -> CalibratedMap:
    views = source.views
    patches = reconstruction.patch_map
    times_observed = np.bincount(reconstruction.observations.point, minlength=len(patches))
    merit = times_observed**0.5 / (patches.noise_px + config.landmarks.noise_floor_px)
    keep = _without_wheel(patches.points, source.wheel_radius_m, config.region)
    if source.surveys:
        keep &= source.surveys.lasting(patches)
        _require_lasting(int(keep.sum()), config)
    patches = patches[keep]
    landmarks = choose_landmarks(patches.points, merit[keep], views, config)
    log.info(f'Mapped {len(patches)} points, and chose {len(landmarks)} landmarks.')

    many = views.thinned(config.alignment.frames)
    unplaced = with_region(landmarks, patches, views.centre, config)
    found = refine_views(many, unplaced, localization).poses
    similarity = fit_similarity(found, many.camera_from_valve, views.centre, config)
    patches = similarity.of_map(patches)
    valve_map = with_region(similarity.of_points(landmarks), patches, views.centre, config)

    drift = uncertainty_fit.systematic_sigmas(
        similarity.of_cameras(found), many.camera_from_valve, many.time_s, config.uncertainty
    )
    uncertainty = Uncertainty(
        scale=_fit_scale(valve_map, checking, views.typical_range_m, config, localization),
        valve=similarity.sigmas,
        camera=np.hypot(drift, source.mount_sigmas).tolist(),
    )
    if source.surveys:
        uncertainty = uncertainty.with_survey(source.surveys.covariance)
    return CalibratedMap(valve_map, uncertainty, config)


def _require_lasting(count: int, config: MappingConfig) -> None:
    if count < (needed := config.reconstruction.min_points):
        raise MappingError(
            f'Only {count} points lie off the tag and its paper, which may be removed; {needed} '
            'are needed. Film more of the panel, or state a smaller survey.tag.paper_m.'
        )


def _without_wheel(points: Array, wheel_radius_m: float, config: RegionConfig) -> Array:
    """Mark the points outside the wheel, or all if little else would be left around it."""
    from_hub = norm(points)
    fixed = from_hub > wheel_radius_m
    fixed_nearby = fixed & (from_hub < config.wheel_neighbourhood * wheel_radius_m)
    enough_left = config.min_fixed_per_wheel_point * np.sum(~fixed) < np.sum(fixed_nearby)
    return fixed if enough_left else np.ones(len(points), bool)


def _fit_scale(
    valve_map: ValveMap,
    checking: Views,
    range_m: float,
    config: MappingConfig,
    localization: LocalizationConfig,
) -> Sigmas:
    patches = valve_map.features
    assert isinstance(patches, PatchMap)
    cell_m = config.uncertainty.cell * range_m
    black = uncertainty_fit.chequer(patches.points - valve_map.region.centre, cell_m)
    first = refine_views(checking, replace(valve_map, features=patches[black]), localization)
    second = refine_views(checking, replace(valve_map, features=patches[~black]), localization)
    if scale := uncertainty_fit.scale_from_halves(first, second, config.uncertainty):
        return scale
    log.info("Half of the map gives too few poses, so the covariance takes in the labels' noise.")
    whole = refine_views(checking, valve_map, localization)
    return uncertainty_fit.scale_from_labels(whole, checking.camera_from_valve, config.uncertainty)


def _from_mesh(
    source: MappingInput, checking: Views, config: MappingConfig, localization: LocalizationConfig
) -> CalibratedMap:
    views = source.views
    edges = map_edges(source.mesh, views, source.wheel_radius_m, config)
    corners, merit = edge_corners(edges, views.typical_range_m, config.mesh)
    landmarks = choose_landmarks(corners, merit, views, config)
    log.info(f'Mapped the edges of the mesh, and chose {len(landmarks)} landmarks.')
    valve_map = with_region(landmarks, edges, views.centre, config)

    truth = checking.camera_from_valve
    sigma = np.repeat(config.mesh.start_sigmas, 3)
    noise = np.random.default_rng(0).normal(0, sigma, (len(checking), 6))
    valve_from_centre = Pose(np.eye(3), views.centre)
    starts = (truth @ valve_from_centre).plus(noise) @ valve_from_centre.inverse()
    answers = refine_views(replace(checking, camera_from_valve=starts), valve_map, localization)
    uncertainty = uncertainty_fit.fit_to_labels(
        answers, truth, config.mesh.explained_share, config.uncertainty
    )
    return CalibratedMap(valve_map, uncertainty, config)
