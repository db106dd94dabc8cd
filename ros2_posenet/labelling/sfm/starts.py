"""Chooses where a reconstruction starts, and says why if it can start nowhere."""

import numpy as np

from ros2_posenet.config.sfm import SfmConfig
from ros2_posenet.labelling.sfm import errors
from ros2_posenet.labelling.sfm.incremental import IncrementalMapper
from ros2_posenet.labelling.sfm.initialisation import (
    initialise,
    lens_priors,
    parallax_px,
    rank_pairs,
)
from ros2_posenet.labelling.sfm.scene import ImageSequence
from ros2_posenet.labelling.sfm.structure import Structure
from ros2_posenet.labelling.sfm.tracks import Tracks
from ros2_posenet.labelling.sfm.wide_baseline import FrameMatcher


def build_structure(
    sequence: ImageSequence, tracks: Tracks, matcher: FrameMatcher, config: SfmConfig
) -> Structure:
    """Grow from the best pair of keyframes, and from others while much is left out."""
    rules = config.initialisation
    camera = sequence.first_camera.working()
    priors = lens_priors(sequence, config)
    if not (pairs := rank_pairs(tracks, camera, rules)):
        cause = errors.no_parallax if matcher.shows_only_overlay else errors.only_water
        raise cause(sequence.name)
    clicked = np.isin(tracks.keyframes, list(sequence.clicks))

    def merit(structure: Structure) -> tuple[int, int]:
        return structure.registered[clicked].sum(), structure.registered.sum()

    structures = []
    moved = False
    for _ in range(rules.attempts):
        likely = pairs[: rules.pairs_tried]
        pair = next((p for p in likely if parallax_px(p, camera) > rules.min_parallax_px), None)
        if pair is None:
            break
        moved = True
        tried = np.isin(np.arange(len(tracks.keyframes)), range(pair.first, pair.second + 1))
        if structure := initialise(tracks, pair, priors, config):
            IncrementalMapper(structure, tracks, matcher, config).grow()
            structures.append(structure)
            registered = structure.registered
            has_clicks = not clicked.any() or registered[clicked].any()
            if has_clicks and registered.mean() >= rules.enough_share:
                break
            tried |= registered
        pairs = [each for each in pairs if not (tried[each.first] or tried[each.second])]
    if not moved:
        raise errors.no_parallax(sequence.name)
    best = max(structures, key=merit, default=None)
    if best is None or best.registered.sum() < rules.min_keyframes:
        raise errors.too_little_texture(sequence.name)
    return best
