"""Grows a reconstruction from its first keyframes to all that connect with them."""

import cv2
import numpy as np

from ros2_posenet.config.sfm import SfmConfig
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.sfm.structure import Structure
from ros2_posenet.labelling.sfm.tracks import Tracks
from ros2_posenet.labelling.sfm.wide_baseline import FrameMatcher
from ros2_posenet.mapping.views import farthest_first
from ros2_posenet.util.arrays import Array, norm


class IncrementalMapper:
    def __init__(
        self, structure: Structure, tracks: Tracks, matcher: FrameMatcher, config: SfmConfig
    ) -> None:
        self._structure = structure
        self._frames = tracks.keyframes
        self._references = tracks.references(config.wide_baseline)
        self._matcher = matcher
        self._config = config.incremental
        self._failed_with = np.zeros(len(self._frames), int)  # The points that a keyframe then saw.
        self._looped = np.zeros(len(self._frames), bool)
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
        diverse = registered[farthest_first(structure.viewpoints()[registered], self._references)]
        apart = np.abs(others[:, None] - registered)
        # Those that were filmed nearest to the registered ones are likeliest to look alike.
        for row in apart.min(1).argsort().tolist():
            keyframe = int(others[row])
            if self._bridge(int(registered[apart[row].argmin()]), keyframe):
                return True
            likest = self._matcher.likest(int(self._frames[keyframe]), self._frames[diverse])
            if any(
                self._bridge(each, keyframe)
                for each in np.searchsorted(self._frames, likest).tolist()
            ):
                return True
        return False

    def _bridge(self, source: int, target: int) -> bool:
        if (source, target) in self._bridges_tried:
            return False
        self._bridges_tried.add((source, target))
        warp = self._matcher.warp(int(self._frames[source]), int(self._frames[target]))
        if warp is None or not (pose := self._link(source, target, warp)):
            return False
        self._structure.place(target, pose)
        for direction in (-1, 1):
            self._hand_on(target, direction)
        return True

    def _hand_on(self, keyframe: int, direction: int) -> None:
        """One pose triangulates nothing, so link the next keyframes too, until tracks take over."""
        structure = self._structure
        end = len(self._frames) if direction > 0 else -1
        for neighbour in range(keyframe + direction, end, direction):
            if structure.registered[neighbour] or structure.register(neighbour):
                return
            own = structure.observations[structure.observations.frame == keyframe]
            theirs = structure.observations[structure.observations.frame == neighbour]
            _, rows, columns = np.intersect1d(own.point, theirs.point, True, True)
            warp = self._fit_warp(own.pixel[rows], theirs.pixel[columns])
            if warp is None or not (pose := self._link(keyframe, neighbour, warp)):
                return
            structure.place(neighbour, pose)
            structure.triangulate(np.array([neighbour]))
            keyframe = neighbour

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
        frames = int(self._frames[source]), int(self._frames[target])
        pixels, found = self._matcher.follow(*frames, seen.pixel, warp)
        links = Observations.in_frame(target, seen.point, pixels)[found]
        fit = structure.resect(links)
        if fit is None or not self._matcher.covers(seen.pixel[found][fit[1]], seen.pixel):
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
