"""Checks and sharpens a pose against the map's patches."""

import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pnp import refine_pnp, resolve_planar_ambiguity
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.shutter import as_exposed
from ros2_posenet.localization.results import (
    NO_MATCH,
    UNKNOWN_VIEW,
    Correspondences,
    Fix,
    Rejected,
    Surroundings,
)
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.sensors.images import to_grey
from ros2_posenet.util.arrays import Array, norm

_MIN_MATCHES = 12
_MIN_SHARE = 0.3
_FEW = 30
_MIN_FAR = 10
_MIN_FAR_SHARE = 0.15
_RESERVED_FAR = 30
_ASTRAY_PX = 0.5  # The sigma of a far point that does not fit.
_FIRST_PATCHES = 90
_PATCHES = 180
_MAX_TURN_DEG = 40
_SEARCHES = ((40, 7), (80, 20), (120, 40))  # Patches, and pixels.


class PatchRefiner:
    """Aligns the map's patches. A pose that they do not bear out is rejected."""

    colour = False

    def __init__(self, patch_map: PatchMap, landmarks: Array) -> None:
        self._map = patch_map
        # The surroundings may change or move. They can sharpen a pose, but never vouch for one.
        self._near = norm(patch_map.points) <= 1.2 * norm(landmarks).max()
        self._handicap = 1.5 * ~self._near

    def refine(
        self,
        image: Array,
        camera: Camera,
        start: Pose,
        chosen: Array | None = None,
        twist: Array | None = None,
    ) -> Fix | Rejected:
        """Giving what `choose` returned promises that the start is within a pixel or two."""
        grey = to_grey(image).astype(np.float32)
        index = self.choose(camera, start) if chosen is None else chosen
        if self._near[index].sum() < _MIN_MATCHES:
            return UNKNOWN_VIEW
        if chosen is None:
            if (found := self._approach(grey, camera, start, index, twist)) is None:
                return NO_MATCH
            # Chosen anew, so that the result does not hang on the start, nor on who computed that.
            start = found
            index = self.choose(camera, found)
        fix = self._align(grey, camera, start, index, twist, last=True)
        return NO_MATCH if fix is None or fix.match_share < _MIN_SHARE else fix

    def choose(self, camera: Camera, pose: Pose) -> Array:
        """Return the patches to seek from about this pose."""
        index = self._map.select(camera, pose, len(self._map), _MAX_TURN_DEG, self._handicap)
        # A flat panel tells little of the focal length, so some far points always get a place.
        far = ~self._near[index]
        reserved = far & (far.cumsum() <= _RESERVED_FAR)
        return index[reserved | ((~reserved).cumsum() <= _PATCHES - reserved.sum())]

    def _approach(
        self, grey: Array, camera: Camera, pose: Pose, index: Array, twist: Array | None
    ) -> Pose | None:
        """Return a pose within a pixel. Search wider only while few match."""
        fix = self._align(grey, camera, pose, index[self._near[index]][:_FIRST_PATCHES], twist)
        for count, radius in _SEARCHES:
            if fix and fix.match_share > 0.5:
                break
            near = index[self._near[index]][:count]
            if (moved := self._map.relocate(grey, camera, pose, near, radius)) is not None:
                others = self.choose(camera, moved)
                again = self._align(grey, camera, moved, others, twist)
                if again and (fix is None or again.match_share > fix.match_share):
                    fix = again
                    pose = again.camera_from_valve
                    index = others
        return fix.camera_from_valve if fix else None

    def _align(
        self,
        grey: Array,
        camera: Camera,
        start: Pose,
        index: Array,
        twist: Array | None,
        last: bool = False,
    ) -> Fix | None:
        matches = self._map.align(grey, camera, start, index, 3 if last else 4, twist)
        near = self._near[matches.point]
        near_sought = int(self._near[index].sum())
        if near.sum() < _MIN_MATCHES:
            return None
        mapped = self._map.points[matches.point]
        points = as_exposed(mapped, camera, start, twist, matches.pixel)
        rays = camera.unproject(matches.pixel)
        sigma = matches.sigma_px / camera.focal
        # Far points pin the rotation down, so a few that match by chance would twist it unnoticed.
        enough = max(_MIN_FAR, _MIN_FAR_SHARE * (len(index) - near_sought))
        fit = refine_pnp(start, points, rays, sigma) if (~near).sum() >= enough else None
        used = np.arange(len(near))
        if not fit or (fit.inliers & ~near).sum() < enough:
            used = used[near]
            points = points[near]
            rays = rays[near]
            sigma = sigma[near]
            fit = refine_pnp(start, points, rays, sigma)
        best, clear = resolve_planar_ambiguity(fit, points, rays, sigma)
        if last and not (clear and best is fit):
            return None
        sigma_px = matches.sigma_px[used] / best.weights
        surroundings = None
        if near[used].all() and len(index) > near_sought:
            widened_px = np.where(near, matches.sigma_px, _ASTRAY_PX)
            everything = Correspondences(camera, mapped, matches.pixel, widened_px)
            surroundings = Surroundings(int((~near).sum()), everything)
        correspondences = Correspondences(
            camera, mapped[used], matches.pixel[used], sigma_px, surroundings=surroundings
        )
        fit = best
        used = used[best.inliers]
        if (vouching := int(near[used].sum())) < _MIN_MATCHES:
            return None
        share = vouching / near_sought
        pixels = matches.pixel[used] / camera.width
        # Few patches tell little of their own scatter, and tend to lie together and err alike.
        covariance = fit.covariance * (1 + (_FEW / len(pixels)) ** 2)
        return Fix(
            fit.camera_from_valve,
            covariance,
            len(pixels),
            share,
            pixels,
            correspondences=correspondences,
        )
