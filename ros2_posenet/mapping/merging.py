"""What a new map takes over from an older one of the same valve."""

import logging
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ros2_posenet.config.localization import LocalizationConfig
from ros2_posenet.config.mapping import DEFAULT_MAPPING, MergingConfig
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.mapping.alignment import fit_similarity
from ros2_posenet.mapping.landmarks import with_region
from ros2_posenet.mapping.map_file import CalibratedMap
from ros2_posenet.mapping.matching import refine_views
from ros2_posenet.mapping.views import Views
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.model.uncertainty import Sigmas, Uncertainty
from ros2_posenet.util.arrays import Array, norm

log = logging.getLogger('ros2_posenet')


def merge(
    new: CalibratedMap, old: CalibratedMap, views: Views, localization: LocalizationConfig
) -> CalibratedMap:
    """Keep the old landmarks, and patches from other viewpoints, if the old map still matches."""
    config = new.config
    views = views.thinned(config.merging.frames)
    by_old = refine_views(views, old.valve_map, localization).poses
    by_new = refine_views(views, new.valve_map, localization).poses
    both = by_old.valid & by_new.valid
    if both.sum() < config.merging.min_shared_frames:
        log.warning(
            'The old map does not match these frames under their labels, so only the start of the '
            'network is kept. If this is the same valve, check template_from_valve, or '
            'that the surveys mean the same origin and axes.'
        )
        return new
    landmarks = old.valve_map.landmarks
    old_features = old.valve_map.features
    features = new.valve_map.features
    sigmas = new.uncertainty.valve
    survey = new.uncertainty.survey

    if isinstance(old_features, PatchMap) and isinstance(features, PatchMap):
        # Each map was placed by its own labels. The two must agree far more finely than those do.
        by_old = by_old.only(both)
        by_new = by_new.only(both)
        placed = [_placed_to(each.uncertainty, by_new[int(both.argmax())]) for each in (old, new)]
        if old_place_holds(by_old, by_new, placed[0], placed[1], config.merging):
            old_from_new = fit_similarity(by_new, by_old, views.centre, config)
            features = old_from_new.of_map(features)
            sigmas = old.uncertainty.valve
            survey = old.uncertainty.survey
        else:
            new_from_old = fit_similarity(by_old, by_new, views.centre, config)
            old_features = new_from_old.of_map(old_features)
            landmarks = new_from_old.of_points(landmarks)
            # The error of the new map's scale grows with the range.
            farther = _range_m(old_features, views.centre) / _range_m(features, views.centre)
            sigmas = sigmas[0] * max(farther, 1), sigmas[1]
        kept = old_features[_seen_from_elsewhere(old_features, features, config.merging)]
        features = PatchMap.join([features, kept])
        log.info(f'Kept the old landmarks, and {len(kept)} old points from other viewpoints.')
    return replace(
        new,
        valve_map=with_region(landmarks, features, views.centre, config),
        uncertainty=new.uncertainty.model_copy(update={'valve': sigmas, 'survey': survey}),
        inherited_landmarks=True,
    )


def _placed_to(uncertainty: Uncertainty, camera_from_valve: Pose) -> Sigmas:
    """Return the sigmas of a map's place, with those of its survey."""
    of_place = uncertainty.model_copy(update={'camera': (0, 0)})
    variances = of_place.systematic_covariance(camera_from_valve).diagonal()
    metres, radians = np.sqrt(variances.reshape(2, 3).mean(1)).tolist()
    return metres, radians


def old_place_holds(
    by_old: Pose,
    by_new: Pose,
    old_sigmas: Sigmas,
    new_sigmas: Sigmas,
    config: MergingConfig = DEFAULT_MAPPING.merging,
) -> bool:
    """Tell whether the old map is the better placed, and the new labels do not contradict it."""
    apart = np.nanmedian(norm(by_old.minus(by_new).reshape(-1, 2, 3)), 0)
    agree = (apart < config.agreement_sigmas * np.hypot(old_sigmas, new_sigmas)).all()
    return bool(agree and old_sigmas[1] < new_sigmas[1])


def _range_m(patches: PatchMap, centre: Array) -> float:
    return float(np.median(norm(patches.seen_from - centre)))


def _seen_from_elsewhere(old: PatchMap, new: PatchMap, config: MergingConfig) -> Array:
    """Mark the old patches that were seen from where the new dives never were."""
    apart = KDTree(np.unique(new.seen_from, axis=0)).query(old.seen_from)[0]
    return apart > config.covered_share * norm(old.seen_from - old.points)
