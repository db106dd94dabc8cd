"""Chooses the map points that the network learns to find, and the region around them."""

import numpy as np

from ros2_posenet.config.mapping import LandmarkChoiceConfig, MappingConfig
from ros2_posenet.mapping.views import Views, farthest_first
from ros2_posenet.model.edge_map import EdgeMap
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.model.valve_map import Region, ValveMap
from ros2_posenet.util.arrays import Array, evenly_spaced, norm


def with_region(
    landmarks: Array, features: PatchMap | EdgeMap, centre: Array, config: MappingConfig
) -> ValveMap:
    return ValveMap(landmarks, features, Region.around(centre, landmarks, config.region.margin))


def choose_landmarks(points: Array, merit: Array, views: Views, config: MappingConfig) -> Array:
    """Return well-spread, often-seen points of high merit, near the region's centre.

    The rig may be carried across the tank, and a pose from the walls would then be wrong. So only
    what is near the centre counts, unless the camera was not filming that.
    """
    rules = config.landmarks
    range_m = views.typical_range_m
    keys = farthest_first(views.viewpoints(config.viewpoints), rules.views)
    shown = np.array([_shows(views, key, points, rules.border_px) for key in keys], np.float32)
    count = rules.whole_scene_count
    if _films_centre(views, rules):
        count = rules.count
        distance = norm(points - views.centre)
        holds_enough = np.sort(distance)[min(count, len(points) - 1)]
        merit = merit * (distance <= max(rules.reach * range_m, holds_enough))

    spacing = np.full(len(points), rules.max_spacing * range_m)
    in_view = np.zeros(len(shown))
    chosen: list[int] = []
    while len(chosen) < count:
        view_weight = np.where(in_view < rules.enough_in_view, rules.sparse_view_weight, 1.0)
        apart = spacing > rules.min_spacing * range_m
        score = merit**0.5 * spacing * (view_weight @ shown) * apart
        if score.max() <= 0:
            break
        best = int(score.argmax())
        chosen.append(best)
        spacing = np.minimum(spacing, norm(points - points[best]))
        in_view += shown[:, best]
    return points[chosen]


def _shows(views: Views, frame: int, points: Array, border_px: float) -> Array:
    camera = views.cameras[frame]
    return camera.contains(camera.project(views.camera_from_valve[frame].apply(points)), border_px)


def _films_centre(views: Views, config: LandmarkChoiceConfig) -> bool:
    shown = [
        _shows(views, frame, views.centre, -config.centred_margin * views.cameras[frame].width)
        for frame in evenly_spaced(len(views), config.views)
    ]
    return bool(np.mean(shown) >= config.min_centred_share)
