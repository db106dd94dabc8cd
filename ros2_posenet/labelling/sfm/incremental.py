"""Grows a reconstruction from its first keyframes to all that connect with them."""

import cv2
import numpy as np

from ros2_posenet.config.sfm import IncrementalConfig, SfmConfig
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.sfm import errors
from ros2_posenet.labelling.sfm.initialisation import (
    initialise,
    lens_priors,
    parallax_px,
    rank_pairs,
)
from ros2_posenet.labelling.sfm.scene import ImageSequence
from ros2_posenet.labelling.sfm.structure import Structure, resect
from ros2_posenet.labelling.sfm.tracks import Tracks
from ros2_posenet.labelling.sfm.wide_baseline import FrameMatcher
from ros2_posenet.util.arrays import Array, norm


def build_structure(
    sequence: ImageSequence, tracks: Tracks, matcher: FrameMatcher, config: SfmConfig
) -> Structure:
    """Grow from the best pair of keyframes, and from others while much is left out."""
    rules = config.initialisation
    camera = sequence.first_camera.working()
    priors = lens_priors(sequence, config)
    if not (pairs := rank_pairs(tracks, camera, rules)):
        raise (errors.no_parallax if matcher.shows_only_overlay else errors.only_water)(
            sequence.name
        )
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
            IncrementalMapper(structure, tracks.keyframes, matcher, config.incremental).grow()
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


class IncrementalMapper:
    def __init__(
        self, structure: Structure, frames: Array, matcher: FrameMatcher, config: IncrementalConfig
    ) -> None:
        """`frames` has each keyframe's number in the sequence."""
        self._structure = structure
        self._frames = frames
        self._matcher = matcher
        self._config = config
        self._failed_with = np.zeros(len(frames), int)  # The points that a keyframe then saw.
        self._looped = np.zeros(len(frames), bool)
        self._bridges_tried: set[tuple[int, int]] = set()

    def grow(self) -> None:
        structure = self._structure
        adjusted = structure.registered.sum()
        while self._register_next() or self._bridge_gaps():
            if structure.registered.sum() >= self._config.growth * adjusted:
                self._adjust()
                adjusted = structure.registered.sum()
        self._adjust()

    def _adjust(self) -> None:
        self._close_loops()
        self._structure.adjust()
        self._structure.triangulate()

    def _register_next(self) -> bool:
        """Try the keyframes that see the most points. Tell whether there were any."""
        structure = self._structure
        counts = structure.point_counts()
        counts[structure.registered | (counts <= self._failed_with)] = 0
        least = max(self._config.batch_share * counts.max(), self._config.min_points)
        batch = np.flatnonzero(counts >= least)
        self._failed_with[batch] = counts[batch]
        for keyframe in batch.tolist():
            structure.register(keyframe)
        structure.triangulate(batch)
        return len(batch) > 0

    def _bridge_gaps(self) -> bool:
        """Link a keyframe that no track reaches, as after silt, to a registered one like it."""
        structure = self._structure
        registered = np.flatnonzero(structure.registered)
        others = np.flatnonzero(~structure.registered)
        if not len(registered):
            return False
        # Those that were filmed nearest to the registered ones are likeliest to look alike.
        for keyframe in others[np.abs(others[:, None] - registered).min(1).argsort()].tolist():
            frame = int(self._frames[keyframe])
            for like in self._matcher.likest(frame, self._frames[registered]):
                if (frame, like) in self._bridges_tried:
                    continue
                self._bridges_tried.add((frame, like))
                warp = self._matcher.warp(like, frame)
                source = int(np.searchsorted(self._frames, like))
                if warp is not None and (pose := self._link(source, keyframe, warp)):
                    structure.place(keyframe, pose)
                    self._link_neighbours(keyframe)
                    return True
        return False

    def _link_neighbours(self, keyframe: int) -> None:
        """One pose triangulates nothing, so hand the points on to the keyframes beside it."""
        structure = self._structure
        for neighbour in (keyframe - 1, keyframe + 1):
            if not 0 <= neighbour < len(self._frames) or structure.registered[neighbour]:
                continue
            own = structure.observations[structure.observations.frame == keyframe]
            theirs = structure.observations[structure.observations.frame == neighbour]
            _, rows, columns = np.intersect1d(own.point, theirs.point, True, True)
            warp = self._fit_warp(own.pixel[rows], theirs.pixel[columns])
            if warp is not None and (pose := self._link(keyframe, neighbour, warp)):
                structure.place(neighbour, pose)
                structure.triangulate(np.array([neighbour]))
                self._link_neighbours(neighbour) if self._is_stuck(neighbour) else None

    def _is_stuck(self, keyframe: int) -> bool:
        beside = slice(max(keyframe - 1, 0), keyframe + 2)
        waiting = ~self._structure.registered[beside]
        return bool(
            (self._structure.point_counts()[beside][waiting] < self._config.min_points).any()
        )

    def _fit_warp(self, source: Array, target: Array) -> Array | None:
        if len(source) < self._config.min_points:
            return None
        return cv2.findHomography(source, target, cv2.LMEDS)[0]

    def _link(self, source: int, target: int, warp: Array) -> Pose | None:
        """Observe a keyframe's points in another, if they agree there on a pose. Return that."""
        structure = self._structure
        seen = structure.seen_in(source)
        if len(seen) < self._config.min_points:
            return None
        frames = self._frames[[source, target]].tolist()
        pixels, found = self._matcher.follow(*frames, seen.pixel, warp)
        links = Observations.in_frame(target, seen.point, pixels)[found]
        fit = resect(structure.camera, structure.points[links.point], links.pixel, self._config)
        if fit is None or fit[1].sum() < self._config.min_link_share * len(seen):
            return None
        structure.add(links[fit[1]])
        return fit[0]

    def _close_loops(self) -> None:
        """Link new keyframes to others from the same place, so that drift cannot build up."""
        structure = self._structure
        config = self._config
        new = np.flatnonzero(structure.registered & ~self._looped)
        self._looped[new] = True
        viewpoints = structure.viewpoints()
        for keyframe in new[:: config.loop_stride].tolist():
            observations = structure.observations
            own = np.isin(observations.point, observations.point[observations.frame == keyframe])
            shared = np.bincount(observations.frame[own], minlength=len(self._frames))
            distance = np.nan_to_num(norm(viewpoints - viewpoints[keyframe]), nan=np.inf)
            distance[shared > config.max_loop_shared] = np.inf
            source = int(distance.argmin())
            if distance[source] > config.max_loop_distance:
                continue
            seen = structure.seen_in(source)
            in_camera = structure.camera_from_map[keyframe].apply(structure.points[seen.point])
            expected = structure.camera.project(in_camera)
            inside = structure.camera.contains(expected)
            warp = self._fit_warp(seen.pixel[inside], expected[inside])
            if warp is not None:
                self._link(source, keyframe, warp)
