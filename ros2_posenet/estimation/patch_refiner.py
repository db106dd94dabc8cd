"""Checks and sharpens a pose against the map's patches."""

from __future__ import annotations

import numpy as np

from ros2_posenet.core.arrays import Array, norm
from ros2_posenet.core.camera import Camera
from ros2_posenet.core.images import to_grey
from ros2_posenet.core.pose import Pose
from ros2_posenet.estimation.results import NO_MATCH, UNKNOWN_VIEW, Fix, Rejected
from ros2_posenet.mapping.patches import Matches, PatchMap
from ros2_posenet.mapping.resection import Resection, resect

_MIN_MATCHES, _MIN_SHARE = 12, 0.3
_PATCHES, _MAX_TURN_DEG = 180, 40


class PatchRefiner:
    """Aligns the map's patches. A pose that they do not bear out is rejected."""

    def __init__(self, patch_map: PatchMap, landmarks: Array) -> None:
        self._map = patch_map
        # The surroundings may change or move. They can sharpen a pose, but never vouch for one.
        self._near = norm(patch_map.points) <= 1.2 * norm(landmarks).max()
        self._handicap = 1.5 * ~self._near

    def refine(self, image: Array, camera: Camera, start: Pose) -> Fix | Rejected:
        grey = to_grey(image).astype(np.float32)
        index = self._map.select(camera, start, _PATCHES, _MAX_TURN_DEG, self._handicap)
        if self._near[index].sum() < _MIN_MATCHES:
            return UNKNOWN_VIEW
        fix = self._align(grey, camera, start, index[self._near[index]], steps=4)
        if fix is None or fix.match_share < 0.5:  # Perhaps too far off for alignment to catch.
            coarse = self._map.search(grey, camera, start, index[self._near[index]][:40], radius=7)
            if fit := self._resect(coarse, camera, start):
                again = self._align(grey, camera, fit.camera_from_valve, index, steps=4)
                fix = again if again and (fix is None or again.matches > fix.matches) else fix
        fix = fix and self._align(grey, camera, fix.camera_from_valve, index, steps=3)
        if fix is None or fix.match_share < _MIN_SHARE:
            return NO_MATCH
        return fix

    def _resect(self, matches: Matches, camera: Camera, start: Pose) -> Resection | None:
        if len(matches.point) < _MIN_MATCHES:
            return None
        rays, sigma = camera.unproject(matches.pixel), matches.sigma_px / camera.focal
        return resect(start, self._map.points[matches.point], rays, sigma)

    def _align(
        self, grey: Array, camera: Camera, start: Pose, index: Array, steps: int
    ) -> Fix | None:
        matches = self._map.align(grey, camera, start, index, steps)
        if (fit := self._resect(matches, camera, start)) is None:
            return None
        vouching = int(self._near[matches.point[fit.inliers]].sum())
        if vouching < _MIN_MATCHES:
            return None
        share = vouching / int(self._near[index].sum())
        pixels = matches.pixel[fit.inliers] / camera.width
        return Fix(fit.camera_from_valve, fit.covariance, len(pixels), share, pixels)
