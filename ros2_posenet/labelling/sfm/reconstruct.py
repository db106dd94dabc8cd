"""From images alone to a pose for each, and the lens. docs/architecture.md explains the steps."""

import numpy as np

from ros2_posenet.config.sfm import DEFAULT_SFM, SfmConfig
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.twists import twists_of
from ros2_posenet.labelling.sfm import errors
from ros2_posenet.labelling.sfm.keyframe_motion import twist_at
from ros2_posenet.labelling.sfm.lens import with_lens
from ros2_posenet.labelling.sfm.locating import FrameLocator
from ros2_posenet.labelling.sfm.overlay import find_overlay
from ros2_posenet.labelling.sfm.panel import follow_panel
from ros2_posenet.labelling.sfm.path import PathFinder
from ros2_posenet.labelling.sfm.pieces import judge_pieces
from ros2_posenet.labelling.sfm.scene import ImageSequence, Scene
from ros2_posenet.labelling.sfm.sharpening import Sharpener
from ros2_posenet.labelling.sfm.starts import build_structure
from ros2_posenet.labelling.sfm.structure import Structure
from ros2_posenet.labelling.sfm.tracks import CornerTracker, Tracks, frames_to_track
from ros2_posenet.labelling.sfm.wide_baseline import FrameMatcher
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.threads import thread_map


def reconstruct(sequence: ImageSequence, config: SfmConfig = DEFAULT_SFM) -> Scene:
    """Raise a DataError that names the cause, where the images give no trustworthy map."""
    if (usable := int(sequence.usable.sum())) < config.pieces.min_frames:
        raise errors.too_few_frames(sequence.name, usable, config.pieces.min_frames)
    matcher = FrameMatcher(sequence.grey, find_overlay(sequence, config.overlay), config)
    frames = frames_to_track(sequence, config.tracking)
    tracks = CornerTracker(sequence, matcher, config).run(frames)
    structure = build_structure(sequence, tracks, matcher, config)
    structure = follow_panel(sequence, tracks, structure, matcher, config)

    sharpener = Sharpener(sequence, tracks, structure, config)
    first_turn_deg, *later_turns_deg = config.sharpening.mapping.reconstruction.turns_deg
    sharpener.match_and_adjust(first_turn_deg, free_lens=False)
    if not tracks.stills:
        sharpener.set_twists(_keyframe_twists(sequence, sharpener, matcher, config))
    for turn_deg in later_turns_deg:
        sharpener.match_and_adjust(turn_deg, free_lens=not sequence.fixed_lens)
    lens = None if sequence.fixed_lens else sharpener.settle_lens()

    patch_map = sharpener.patch_map()
    locator = FrameLocator(sequence, sharpener.camera.working(), patch_map, tracks.stills, config)
    path = PathFinder(sequence, locator, tracks.stills, config.locating)
    path.walk_from(*_starts(tracks, structure, sharpener))
    path.fill_gaps(sharpener.frames[: tracks.references(config.wide_baseline)], matcher)

    poses = path.sure_poses()
    notes = judge_pieces(sequence, tracks.followed, poses.valid, config.pieces)
    twists = np.zeros((len(sequence), 6))
    if not tracks.stills:
        twists[poses.valid] = twists_of(poses[poses.valid], sequence.time_s[poses.valid])
    sigmas = path.usual_sigmas()
    scene = Scene(sharpener.camera, poses, twists, patch_map.points, sigmas, notes=notes)
    return with_lens(scene, lens) if lens else scene


def _keyframe_twists(
    sequence: ImageSequence, sharpener: Sharpener, matcher: FrameMatcher, config: SfmConfig
) -> Array:
    camera = sharpener.camera.working()
    poses = sharpener.camera_from_map

    def twist(keyframe: int) -> Array:
        frame = int(sharpener.frames[keyframe])
        points = sharpener.points_in(keyframe)[: config.sharpening.twist_points]
        return twist_at(frame, poses[keyframe], points, camera, sequence, matcher, config)

    return np.array(list(thread_map(twist, range(len(poses)))))


def _starts(tracks: Tracks, structure: Structure, sharpener: Sharpener) -> tuple[Array, Pose]:
    """Return all registered keyframes, each moved as the nearest sharpened one has moved."""
    registered = np.flatnonzero(structure.registered)
    sharpened = sharpener.keyframes[sharpener.supported]
    moves = (
        structure.camera_from_map[sharpened].inverse()
        @ sharpener.camera_from_map[sharpener.supported]
    )
    nearest = np.abs(registered[:, None] - sharpened).argmin(1)
    return tracks.keyframes[registered], structure.camera_from_map[registered] @ moves[nearest]
