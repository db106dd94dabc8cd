"""From the network's landmarks to a pose, checked and sharpened against the map's patches."""

from __future__ import annotations

import numpy as np
import poselib

from ros2_posenet.core.arrays import Array, norm
from ros2_posenet.core.camera import Camera
from ros2_posenet.core.pose import Pose
from ros2_posenet.estimation.results import Fix, Rejected
from ros2_posenet.mapping.patches import Matches, PatchMap
from ros2_posenet.mapping.resection import Resection, resect

_MIN_LANDMARKS = 8
_MIN_MATCHES, _MIN_SHARE = 12, 0.3
_PATCHES, _MAX_TURN_DEG = 180, 40
_UNIT_CAMERA = poselib.Camera('SIMPLE_PINHOLE', [1.0, 0.0, 0.0], 1, 1)


def solve_landmarks(found: Array, landmarks: Array, view: Camera) -> Fix | Rejected:
    """`found` has a row for each landmark: u, v, their noise in pixels, and its probability."""
    shown = (found[:, 3] > 0.15) & np.isfinite(found).all(1)
    if shown.sum() < _MIN_LANDMARKS:
        return Rejected('the valve is not in view')
    rays = (found[shown, :2].astype(float) - (view.cx, view.cy)) / view.focal
    points, sigma = landmarks[shown], found[shown, 2].astype(float) / view.focal
    ransac = {'max_reproj_error': 4 / view.focal, 'min_iterations': 12, 'max_iterations': 150}
    guess, info = poselib.estimate_absolute_pose(
        rays, points, _UNIT_CAMERA, ransac, {'max_iterations': 0}
    )
    if info['num_inliers'] < max(_MIN_LANDMARKS, 0.3 * len(points)):
        return Rejected('the landmarks do not agree on a pose')
    fit = resect(Pose(guess.R, guess.t), points, rays, sigma)
    return Fix(fit.camera_from_valve, fit.covariance, int(fit.inliers.sum()), fit.inliers.mean())


class Refiner:
    """Aligns the map's patches. A pose that they do not bear out is rejected."""

    def __init__(self, patch_map: PatchMap, landmarks: Array) -> None:
        self._map = patch_map
        # The surroundings may change or move. They can sharpen a pose, but never vouch for one.
        self._near = norm(patch_map.points) <= 1.2 * norm(landmarks).max()
        self._handicap = 1.5 * ~self._near

    def refine(self, grey: Array, camera: Camera, start: Pose) -> Fix | Rejected:
        grey = grey.astype(np.float32)
        index = self._map.select(camera, start, _PATCHES, _MAX_TURN_DEG, self._handicap)
        if self._near[index].sum() < _MIN_MATCHES:
            return Rejected('the valve is seen from outside the viewpoints of training')
        fix = self._align(grey, camera, start, index[self._near[index]], steps=4)
        if fix is None or fix.match_share < 0.5:  # Perhaps too far off for alignment to catch.
            coarse = self._map.search(grey, camera, start, index[self._near[index]][:40], radius=7)
            if fit := self._resect(coarse, camera, start):
                again = self._align(grey, camera, fit.camera_from_valve, index, steps=4)
                fix = again if again and (fix is None or again.matches > fix.matches) else fix
        fix = fix and self._align(grey, camera, fix.camera_from_valve, index, steps=3)
        if fix is None or fix.match_share < _MIN_SHARE:
            return Rejected('the image does not match the map')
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
