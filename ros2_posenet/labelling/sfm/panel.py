"""Tells the panel's tracks from the rest, in case it moves against its surroundings.

A panel may hang from a crane, or weed may cover more of the picture than it does. The clicks
outline it, and the tracks inside carry that outline from keyframe to keyframe.
"""

from dataclasses import replace

import cv2
import numpy as np

from ros2_posenet.config.sfm import PanelConfig, SfmConfig
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.geometry.triangulation import triangulate
from ros2_posenet.labelling.sfm.scene import ImageSequence
from ros2_posenet.labelling.sfm.starts import build_structure
from ros2_posenet.labelling.sfm.structure import Structure
from ros2_posenet.labelling.sfm.tracks import Tracks
from ros2_posenet.labelling.sfm.wide_baseline import FrameMatcher
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import DataError

_MIN_CLICKS = 3
_MIN_PARALLAX_RAD = 0.02


def _outlines(sequence: ImageSequence, tracks: Tracks, structure: Structure) -> dict[int, Array]:
    """Return, for each clicked keyframe, the pixels of the points that were clicked anywhere."""
    clicked = np.isin(tracks.keyframes, list(sequence.clicks))
    if not len(keyframes := np.flatnonzero(clicked & structure.registered)):
        return {}
    camera = structure.camera
    filmed = np.array([sequence.clicks[frame] for frame in tracks.keyframes[keyframes].tolist()])
    clicks = (filmed + 0.5) / sequence.first_camera.working_reduction - 0.5
    row, point = np.nonzero(np.isfinite(clicks[..., 0]))
    poses = structure.camera_from_map[keyframes]
    rays = camera.unproject(clicks[row, point])
    points, parallax, _ = triangulate(point, rays, poses[row], clicks.shape[1])
    points[parallax < _MIN_PARALLAX_RAD] = np.nan
    outlines = {}
    for number, keyframe in enumerate(keyframes.tolist()):
        own = clicks[number]
        pixels = np.where(np.isnan(own), camera.project(poses[number].apply(points)), own)
        if len(pixels := pixels[np.isfinite(pixels[:, 0])]) >= _MIN_CLICKS:
            outlines[keyframe] = pixels
    return outlines


def panel_tracks(tracks: Tracks, outlines: dict[int, Array], config: PanelConfig) -> Array:
    """Return a mask of the tracks, given pixels around the panel in some keyframes."""
    keyframes = tracks.by_keyframe()
    on_panel = np.zeros(tracks.count, bool)
    outlined = np.zeros(len(keyframes), bool)
    queue = [(keyframe, _widened(pixels, config.margin)) for keyframe, pixels in outlines.items()]
    outlined[list(outlines)] = True
    while queue:
        keyframe, outline = queue.pop(0)
        own = keyframes[keyframe]
        own = own[np.array([cv2.pointPolygonTest(outline, p, False) for p in own.pixel]) > 0]
        on_panel[own.point] = True
        for neighbour in (keyframe - 1, keyframe + 1):
            if 0 <= neighbour < len(keyframes) and not outlined[neighbour]:
                moved = _carried(outline, own, keyframes[neighbour], config)
                if moved is not None:
                    outlined[neighbour] = True
                    queue.append((neighbour, moved))
    return on_panel


def _widened(pixels: Array, margin: float) -> Array:
    centre = pixels.mean(0)
    return cv2.convexHull((centre + margin * (pixels - centre)).astype(np.float32))


def _carried(
    outline: Array, inside: Observations, neighbour: Observations, config: PanelConfig
) -> Array | None:
    _, rows, columns = np.intersect1d(inside.point, neighbour.point, True, True)
    if len(rows) < config.min_tracks:
        return None
    warp = cv2.findHomography(inside.pixel[rows], neighbour.pixel[columns], cv2.LMEDS)[0]
    return None if warp is None else cv2.perspectiveTransform(outline, warp)


def panel_error_px(structure: Structure, on_panel: Array, config: PanelConfig) -> float:
    """Return the error of the panel's long tracks in its worse keyframes; 0 if few have any."""
    observations = structure.observations
    long = np.bincount(observations.point, minlength=len(on_panel)) >= config.min_track_length
    observations = observations[(on_panel & long)[observations.point]]
    keyframes = len(structure.registered)
    counts = np.bincount(observations.frame, minlength=keyframes)
    showing = counts >= config.min_tracks
    if showing.mean() < config.min_keyframe_share:
        return 0.0
    errors_px = np.minimum(structure.errors_px(observations), config.capped_error_px)
    means_px = np.bincount(observations.frame, errors_px, keyframes)[showing] / counts[showing]
    return float(np.quantile(means_px, config.quantile))


def follow_panel(
    sequence: ImageSequence,
    tracks: Tracks,
    structure: Structure,
    matcher: FrameMatcher,
    config: SfmConfig,
) -> Structure:
    """Return the structure, or one of the panel alone if that fits the panel far better."""
    rules = config.panel
    on_panel = panel_tracks(tracks, _outlines(sequence, tracks, structure), rules)
    together_px = panel_error_px(structure, on_panel, rules)
    if together_px < rules.min_error_px:
        return structure
    own = tracks.observations[on_panel[tracks.observations.point]]
    try:
        alone = build_structure(sequence, replace(tracks, observations=own), matcher, config)
    except DataError:
        return structure
    alone_px = panel_error_px(alone, on_panel, rules)
    return alone if together_px > rules.min_gain * alone_px else structure
