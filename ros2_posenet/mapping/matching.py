"""Finds a map in frames whose poses are roughly known."""

from dataclasses import dataclass

import numpy as np

from ros2_posenet.config.localization import LocalizationConfig
from ros2_posenet.config.mapping import MatchingConfig
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.patch_alignment import align_patches, search_patches
from ros2_posenet.localization.refiner import make_refiner
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.mapping.views import Views
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.model.valve_map import ValveMap
from ros2_posenet.util.arrays import Array, evenly_spaced
from ros2_posenet.util.progress import progress
from ros2_posenet.util.threads import thread_map


@dataclass(frozen=True, eq=False)
class KeyframeMatches:
    observations: Observations
    times_sought: Array  # For each point of the map.
    camera_from_valve: Pose  # From which each keyframe's matches were found.


def match_keyframes(
    views: Views,
    camera_from_valve: Pose,
    patch_map: PatchMap,
    turn_deg: float,
    config: MatchingConfig,
    localization: LocalizationConfig,
) -> KeyframeMatches:
    """Seek in each frame the patches that were first seen from within `turn_deg` of it."""
    alignment = localization.alignment

    def match(frame: int) -> tuple[Array, Observations, Pose]:
        camera = views.cameras[frame]
        grey = views.grey(frame).astype(np.float32)
        pose = camera_from_valve[frame]
        sought = _some(patch_map.visible(camera, pose, turn_deg, alignment), config)

        def align(start: Pose) -> Observations:
            twist = views.twist(frame)
            matches = align_patches(
                patch_map, sought, grey, camera, start, config.iterations, twist, alignment
            )
            return Observations.in_frame(frame, matches.point, matches.pixel)

        found = align(pose)
        # The pose may be further off than alignment reaches.
        for radius_px in config.search_radii_px:
            if not len(sought) or len(found) > config.enough_share * len(sought):
                break
            few = patch_map.select(camera, pose, turn_deg, None, alignment)[: config.search_patches]
            better = search_patches(patch_map, few, grey, camera, pose, radius_px, localization)
            if better is None:
                continue
            again = align(better)
            if len(again) > len(found) and better.distance(pose)[1] < config.max_correction_deg:
                found = again
                pose = better
        return sought, found, pose

    results = progress(thread_map(match, range(len(views))), 'Mapping', len(views))
    sought, found, poses = zip(*results, strict=True)
    times_sought = np.bincount(np.concatenate(sought), minlength=len(patch_map))
    return KeyframeMatches(Observations.join(found), times_sought, Pose.stack(poses))


def _some(ranked: Array, config: MatchingConfig) -> Array:
    likest = round(config.likest_share * config.max_patches)
    others = ranked[likest:]
    return np.r_[ranked[:likest], others[evenly_spaced(len(others), config.max_patches - likest)]]


def refine_views(views: Views, valve_map: ValveMap, localization: LocalizationConfig) -> Answers:
    """Return the poses that the map gives when it is started from the views' own."""
    refiner = make_refiner(valve_map, localization)
    picture = views.bgr if refiner.needs_colour else views.grey
    assert picture, 'The edges of a mesh need Views.bgr.'

    def refine(frame: int) -> Fix | Rejected:
        start = views.camera_from_valve[frame]
        return refiner.refine(picture(frame), views.cameras[frame], start, twist=views.twist(frame))

    results = thread_map(refine, range(len(views)))
    return Answers.of(list(progress(results, 'Matching', len(views))))
