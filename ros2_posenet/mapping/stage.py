"""Everything that geometry alone yields: the map, the landmarks and the covariance."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import trimesh

from ros2_posenet.labelling.unchecked_lens import require_sound_lenses
from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.refiner import make_refiner
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.mapping import uncertainty_fit as covariance
from ros2_posenet.mapping.alignment import anchor
from ros2_posenet.mapping.build import build_map
from ros2_posenet.mapping.frames import Frames
from ros2_posenet.mapping.landmarks import choose_landmarks
from ros2_posenet.mapping.mesh_edges import corners, map_edges
from ros2_posenet.mapping.systematic_error import require_within_limits
from ros2_posenet.model.edge_map import EdgeMap
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.model.uncertainty import Sigmas, Uncertainty
from ros2_posenet.model.valve_map import Region, ValveMap
from ros2_posenet.model.valve_model import MAP, Model
from ros2_posenet.util.arrays import Array, evenly_spaced, norm
from ros2_posenet.util.errors import DataError
from ros2_posenet.util.progress import progress
from ros2_posenet.util.threads import thread_map
from ros2_posenet_training.settings import TrainSettings
from ros2_posenet_training.vision.fine_tuning import from_elsewhere, old_place_holds

log = logging.getLogger('ros2_posenet')
_ANCHORS = 1500
_CHECKS = 400
_LEAST_CHECKS = 2 * covariance.LEAST_MATCHES
_LEAST_SHARED = 40  # Frames that an old map must match, to be kept.


@dataclass(frozen=True, eq=False)
class Valve:
    landmarks: Array
    refining: PatchMap | EdgeMap
    uncertainty: Uncertainty
    inherited: bool = False  # Whether the landmarks are those of the model that is fine-tuned.


def survey_valve(
    training: Frames, held_out: Frames, settings: TrainSettings, start: Model | None
) -> Valve:
    """Map the filmed frames; if all are rendered from a mesh, map that."""
    if filmed := training.filmed.any():
        training = training[training.filmed]
        held_out = held_out[held_out.filmed]
    checking = frames_to_check(training, held_out)
    checking = checking[evenly_spaced(len(checking), _CHECKS)]
    valve = (_survey_film if filmed else _survey_mesh)(training, checking, settings.wheel_radius_m)
    if start and MAP in start.files:
        valve = _inherit(valve, start, training[evenly_spaced(len(training), _CHECKS)])
    require_within_limits(
        valve.uncertainty, training.label_bias, training.camera_from_valve, settings.limits
    )
    # NumPy's last bits can differ from run to run, and training would magnify that.
    return replace(valve, landmarks=valve.landmarks.round(6))


def frames_to_check(training: Frames, held_out: Frames) -> Frames:
    """Return the held-out frames, unless they are too few to fit a covariance to."""
    return held_out if len(held_out) >= _LEAST_CHECKS else training


def _inherit(valve: Valve, start: Model, frames: Frames) -> Valve:
    """Keep the old landmarks, and patches from other viewpoints, if the old map still matches."""
    old_map = start.read_map()
    landmarks = old_map.landmarks
    old = old_map.features
    before, now = (
        _refine(frames, *each).poses
        for each in ((old, landmarks), (valve.refining, valve.landmarks))
    )
    if (before.valid & now.valid).sum() < _LEAST_SHARED:
        log.warning(
            'The old map does not match these frames under their labels, so only the start of the '
            'network is kept. If this is the same valve, check template_from_valve.'
        )
        return valve
    if not (isinstance(old, PatchMap) and isinstance(new := valve.refining, PatchMap)):
        return replace(valve, landmarks=landmarks, inherited=True)
    # Each map was placed by its own labels. The two must agree far more finely than those do.
    before, now = before.only(now.valid), now.only(before.valid)
    old_sigmas = start.card.uncertainty.valve
    sigmas = valve.uncertainty.valve
    if old_place_holds(before, now, old_sigmas, sigmas):
        new = anchor(now, before).of_map(new)
        sigmas = old_sigmas
    else:
        move = anchor(before, now)
        old = move.of_map(old)
        landmarks = move.of_points(landmarks)
        # The error of the new map's scale grows with the range.
        farther = np.median(norm(old.seen_from)) / np.median(norm(new.seen_from))
        sigmas = sigmas[0] * max(float(farther), 1), sigmas[1]
    kept = old[from_elsewhere(old, new)]
    log.info(f'Kept the old landmarks, and {len(kept)} old points from other viewpoints.')
    uncertainty = valve.uncertainty.model_copy(update={'valve': sigmas})
    return Valve(landmarks, PatchMap.join([new, kept]), uncertainty, inherited=True)


def as_map(landmarks: Array, features: PatchMap | EdgeMap) -> ValveMap:
    return ValveMap(landmarks, features, Region.around(np.zeros(3), landmarks, 1.2))


def _refine(frames: Frames, valve_map: PatchMap | EdgeMap, landmarks: Array) -> Answers:
    """Return the poses that the map gives when it is started from the labels."""
    refiner = make_refiner(as_map(landmarks, valve_map))

    def refine(n: int) -> Fix | Rejected:
        label = frames.camera_from_valve[n]
        twist = frames.twists[n]
        return refiner.refine(frames.picture(n), frames.camera(n), label, twist=twist)

    results = thread_map(refine, range(len(frames)))
    return Answers.of(list(progress(results, 'Matching', len(frames))))


def _survey_film(training: Frames, checking: Frames, wheel_radius_m: float) -> Valve:
    views = training.views()
    survey = build_map(views)
    require_sound_lenses(training, survey)
    patches = survey.patch_map
    merit = np.bincount(survey.seen.point, minlength=len(patches)) ** 0.5 / (patches.noise_px + 0.1)
    fixed = norm(patches.points) > wheel_radius_m
    if np.sum(~fixed) < np.sum(fixed & (norm(patches.points) < 10 * wheel_radius_m)) / 3:
        # Otherwise little else is left.
        patches = patches[fixed]
        merit = merit[fixed]
    landmarks = choose_landmarks(patches.points, merit, views)
    log.info(f'Mapped {len(patches)} points, and chose {len(landmarks)} landmarks.')

    anchors = training[evenly_spaced(len(training), _ANCHORS)]
    found = _refine(anchors, patches, landmarks).poses
    move = anchor(found, anchors.camera_from_valve)
    patches = move.of_map(patches)
    landmarks = move.of_points(landmarks)

    drift = covariance.lasting_miss(
        move.of_cameras(found), anchors.camera_from_valve, anchors.stamp_ns
    )
    uncertainty = Uncertainty(
        scale=_fit_scale(checking, patches, landmarks, views.typical_range_m),
        valve=move.sigmas,
        camera=np.hypot(drift, training.label_bias).tolist(),
    )
    return Valve(landmarks, patches, uncertainty)


def _fit_scale(checking: Frames, patches: PatchMap, landmarks: Array, range_m: float) -> Sigmas:
    first = covariance.chequer(patches.points, 0.06 * range_m)
    halves = [_refine(checking, patches[half], landmarks) for half in (first, ~first)]
    if scale := covariance.scale_from_halves(*halves):
        return scale
    log.info("Half of the map gives too few poses, so the covariance takes in the labels' noise.")
    whole = _refine(checking, patches, landmarks)
    return covariance.scale_from_labels(whole, checking.camera_from_valve)


def _survey_mesh(training: Frames, checking: Frames, wheel_radius_m: float) -> Valve:
    first, *others = (data.mesh() for data, _ in training.sources)
    assert first
    if any(other and not np.array_equal(other[0], first[0]) for other in others):
        raise DataError('These sets show different meshes. Train a model for each.')
    views = training.views()
    edges = map_edges(trimesh.Trimesh(*first), views, wheel_radius_m)
    landmarks = choose_landmarks(*corners(edges, views.typical_range_m), views)
    log.info(f'Mapped the edges of the mesh, and chose {len(landmarks)} landmarks.')
    # From the labels themselves, refinement would stay at the truth more often than it finds it.
    nudge = np.random.default_rng(0).normal(0, np.repeat([1e-3, 5e-3], 3), (len(checking), 6))
    labels = checking.camera_from_valve
    answers = _refine(replace(checking, camera_from_valve=labels.plus(nudge)), edges, landmarks)
    return Valve(landmarks, edges, covariance.fit_to_labels(answers, labels, explained=0.9))
