"""Finds each frame on the map: from its neighbour's pose, or else from a keyframe like it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ros2_posenet.config.sfm import SfmConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.covariance import camera_lever, expected_error
from ros2_posenet.geometry.pnp import refine_pnp
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.shutter import as_exposed
from ros2_posenet.geometry.twists import twists_of
from ros2_posenet.labelling.sfm.foreground import in_foreground
from ros2_posenet.labelling.sfm.scene import ImageSequence
from ros2_posenet.labelling.sfm.structure import resect
from ros2_posenet.labelling.sfm.wide_baseline import FrameMatcher
from ros2_posenet.localization.patch_refiner import PatchRefiner
from ros2_posenet.localization.results import Fix
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.util.arrays import Array, norm


@dataclass(frozen=True, eq=False)
class Located:
    """Some frames, in the order in which they were found."""

    frames: Array
    camera_from_map: Pose
    sigmas: Array  # (N, 2): the camera's, as a share of the range and in radians.


class FrameLocator:
    def __init__(
        self,
        sequence: ImageSequence,
        camera: Camera,
        patch_map: PatchMap,
        stills: bool,
        config: SfmConfig,
    ) -> None:
        """`camera` is at the working resolution."""
        self._sequence = sequence
        self._camera = camera
        self._map = patch_map
        self._stills = stills
        self._sfm = config
        self._config = config.locating
        centres = np.unique(patch_map.seen_from, axis=0)
        near = in_foreground(patch_map.points, centres, config.incremental.foreground)
        self._refiner = PatchRefiner(patch_map, near, config.localization)

    def refine(self, frame: int, start: Pose, twist: Array | None = None) -> Fix | None:
        """Align the patches from `start`, and search for them only if that is too far off."""
        grey = self._sequence.grey(frame)
        selection = self._refiner.select(self._camera, start)
        fix = self._refiner.refine(grey, self._camera, start, selection, twist)
        if not (isinstance(fix, Fix) and fix.match_share > self._config.min_share):
            fix = self._refiner.refine(grey, self._camera, start, None, twist)
        return fix if isinstance(fix, Fix) else None

    def walk(self, frames: Iterable[int], start: Pose) -> Located:
        """Locate neighbouring frames, forwards or backwards, until several in a row fail."""
        time_s = self._sequence.time_s
        found: dict[int, Fix] = {}
        last = None
        twist = np.zeros(6)
        misses = 0
        for frame in frames:
            if not self._sequence.usable[frame]:
                continue
            seconds = 0.0 if last is None else time_s[frame] - time_s[last]
            fix = self.refine(frame, start if misses else start.plus(twist * seconds), twist)
            misses = 0 if fix else misses + 1
            if misses > self._config.max_misses:
                break
            if fix:
                if seconds and not self._stills:
                    twist = fix.camera_from_valve.minus(start) / seconds
                found[frame] = fix
                last = frame
                start = fix.camera_from_valve
        return self._finish(dict(sorted(found.items())))

    def _finish(self, found: dict[int, Fix]) -> Located:
        """A rolling shutter needs each frame's motion, which its neighbours on both sides tell."""
        frames = np.array(list(found), int)
        fixes = list(found.values())
        poses = Pose.stack([fix.camera_from_valve for fix in fixes])
        if self._camera.readout_s and len(fixes) > 1:
            twists = twists_of(poses, self._sequence.time_s[frames])
            poses = Pose.stack([self._refit(*each) for each in zip(fixes, twists, strict=True)])
        sigmas = np.reshape([self._sigmas(fix) for fix in fixes], (-1, 2))
        return Located(frames, poses, sigmas)

    def _refit(self, fix: Fix, twist: Array) -> Pose:
        seen = fix.correspondences
        assert seen
        camera = self._camera
        points = as_exposed(seen.points, camera, fix.camera_from_valve, twist, seen.pixels)
        rays = camera.unproject(seen.pixels)
        fit = refine_pnp(fix.camera_from_valve, points, rays, seen.sigma_px / camera.focal)
        return fit.camera_from_valve

    @staticmethod
    def _sigmas(fix: Fix) -> tuple[float, float]:
        assert fix.correspondences
        to_camera = np.linalg.inv(camera_lever(fix.camera_from_valve))
        position, degrees = expected_error(to_camera @ fix.covariance @ to_camera.T)
        distance = np.median(norm(fix.camera_from_valve.apply(fix.correspondences.points)))
        return position / distance, np.radians(degrees)

    def relocalise(self, frame: int, keyframes: Located, matcher: FrameMatcher) -> Pose | None:
        """Find a frame with no start, through the keyframes that look most like it."""
        for like in matcher.likest(frame, keyframes.frames):
            if (warp := matcher.warp(like, frame)) is None:
                continue
            pose = keyframes.camera_from_map[int(np.argmax(keyframes.frames == like))]
            points = self._map.points[self._refiner.select(self._camera, pose)]
            if len(points) < self._sfm.incremental.min_points:
                continue
            sought = self._camera.project(pose.apply(points))
            pixels, found = matcher.follow(like, frame, sought, warp)
            start = resect(self._camera, points[found], pixels[found], self._sfm.incremental)
            if start is None or not matcher.covers(sought[found][start[1]], sought):
                continue
            fix = self.refine(frame, start[0])
            if fix and fix.match_share > self._config.min_share:
                return fix.camera_from_valve
        return None
