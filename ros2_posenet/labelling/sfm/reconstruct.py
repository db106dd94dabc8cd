"""From images alone to a pose for each, and the lens. docs/architecture.md explains the steps."""

import logging

import numpy as np

from ros2_posenet.config.sfm import DEFAULT_SFM, SfmConfig
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.twists import twists_of
from ros2_posenet.labelling.sfm import errors
from ros2_posenet.labelling.sfm.incremental import build_structure
from ros2_posenet.labelling.sfm.lens import lens_model, with_lens
from ros2_posenet.labelling.sfm.locating import FrameLocator, Located, PathFinder
from ros2_posenet.labelling.sfm.overlay import find_overlay
from ros2_posenet.labelling.sfm.panel import follow_panel
from ros2_posenet.labelling.sfm.pieces import judge_pieces
from ros2_posenet.labelling.sfm.scene import ImageSequence, Scene
from ros2_posenet.labelling.sfm.sharpening import Sharpener
from ros2_posenet.labelling.sfm.structure import Structure
from ros2_posenet.labelling.sfm.tracks import CornerTracker, Tracks, frames_to_track
from ros2_posenet.labelling.sfm.wide_baseline import FrameMatcher
from ros2_posenet.mapping.views import farthest_first
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.threads import thread_map

log = logging.getLogger('ros2_posenet')


def reconstruct(sequence: ImageSequence, config: SfmConfig = DEFAULT_SFM) -> Scene:
    """Raise a DataError that names the cause, where the images give no trustworthy map."""
    if (usable := int(sequence.usable.sum())) < config.pieces.min_frames:
        raise errors.too_few_frames(sequence.name, usable, config.pieces.min_frames)
    matcher = FrameMatcher(sequence.grey, find_overlay(sequence, config.overlay), config)
    tracks = CornerTracker(sequence, matcher, config).run(
        frames_to_track(sequence, config.tracking)
    )
    structure = build_structure(sequence, tracks, matcher, config)
    structure = follow_panel(sequence, tracks, structure, matcher, config)
    stills = len(tracks.keyframes) > config.tracking.stills_share * tracks.followed.sum()

    registered = np.flatnonzero(structure.registered)
    keyframes = registered[
        farthest_first(
            structure.viewpoints()[registered],
            config.sharpening.still_keyframes if stills else config.sharpening.keyframes,
        )
    ]
    model, x = lens_model(sequence, structure.camera)
    frames = tracks.keyframes[keyframes]
    sharpener = Sharpener(
        sequence,
        structure,
        keyframes,
        config.sharpening.still_seeds if stills else config.sharpening.seeds,
        frames,
        model,
        x,
        config,
    )

    def locator() -> FrameLocator:
        camera = sharpener.camera.working()
        return FrameLocator(sequence, camera, sharpener.patch_map(), stills, config)

    first_turn_deg, *later_turns_deg = config.sharpening.mapping.reconstruction.turns_deg
    sharpener.match_and_adjust(first_turn_deg, free_lens=False)
    if not stills:
        sharpener.set_twists(_keyframe_twists(sequence, sharpener, locator()))
    for turn_deg in later_turns_deg:
        sharpener.match_and_adjust(turn_deg, free_lens=not sequence.fixed_lens)
    lens = None if sequence.fixed_lens else sharpener.settle_lens()

    path = PathFinder(sequence, locator(), stills, config)
    path.walk_from(*_starts(tracks, structure, keyframes, sharpener))
    located = np.sort(frames[path.camera_from_map.valid[frames]])
    path.fill_gaps(Located(located, path.camera_from_map[located], path.sigmas[located]), matcher)
    poses = path.sure_poses()
    notes = judge_pieces(sequence, tracks.followed, poses.valid, config.pieces)

    twists = np.zeros((len(sequence), 6))
    if not stills:
        twists[poses.valid] = twists_of(poses[poses.valid], sequence.time_s[poses.valid])
    position, rotation = np.median(path.sigmas[poses.valid], 0) / np.sqrt(3)
    points = sharpener.patch_map().points
    scene = Scene(sharpener.camera, poses, twists, points, (position, rotation), notes=notes)
    return with_lens(scene, lens, sequence.name) if lens else scene


def _keyframe_twists(sequence: ImageSequence, sharpener: Sharpener, locator: FrameLocator) -> Array:
    """Keyframes are too far apart to tell their motion, so locate the frames beside each."""
    poses = sharpener.camera_from_map

    def twist(keyframe: int) -> Array:
        frame = int(sharpener.frames[keyframe])
        beside = range(max(frame - 1, 0), min(frame + 2, len(sequence)))
        located = locator.walk(beside, poses[keyframe])
        if frame not in located.frames:
            return np.zeros(6)
        twists = twists_of(located.camera_from_map, sequence.time_s[located.frames])
        return twists[located.frames == frame][0]

    return np.array(list(thread_map(twist, range(len(poses)))))


def _starts(
    tracks: Tracks, structure: Structure, keyframes: Array, sharpener: Sharpener
) -> tuple[Array, Pose]:
    """Return all registered keyframes, each moved as the nearest sharpened one has moved."""
    registered = np.flatnonzero(structure.registered)
    supported = sharpener.supported
    before = structure.camera_from_map[keyframes[supported]]
    after = sharpener.camera_from_map[supported]
    nearest = np.abs(registered[:, None] - keyframes[supported]).argmin(1)
    poses = structure.camera_from_map[registered] @ before[nearest].inverse() @ after[nearest]
    return tracks.keyframes[registered], poses
