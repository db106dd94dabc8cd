"""Checks and sharpens a pose against the map's patches."""

from dataclasses import replace

import numpy as np

from ros2_posenet.config.localization import LocalizationConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pnp import PnpSolution, refine_pnp, resolve_planar_ambiguity
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.shutter import as_exposed
from ros2_posenet.localization.patch_alignment import Matches, align_patches, search_patches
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
from ros2_posenet.util.arrays import Array


class PatchRefiner:
    """A Refiner whose selection is the numbers of the patches to seek."""

    needs_colour = False

    def __init__(self, patch_map: PatchMap, in_region: Array, config: LocalizationConfig) -> None:
        """`in_region` marks the points that may vouch for a pose."""
        self._map = patch_map
        self._localization = config
        self._config = config.patches
        self._in_region = in_region
        self._extra_cost = self._config.surroundings_cost * ~self._in_region

    def select(self, camera: Camera, pose: Pose) -> Array:
        config = self._config
        index = self._map.select(
            camera, pose, config.max_turn_deg, self._extra_cost, self._localization.alignment
        )
        outside = ~self._in_region[index]
        reserved = outside & (outside.cumsum() <= config.reserved_surroundings)
        best = (~reserved).cumsum() <= config.max_patches - reserved.sum()
        return index[reserved | best]

    def refine(
        self,
        image: Array,
        camera: Camera,
        start: Pose,
        selection: Array | None = None,
        twist: Array | None = None,
    ) -> Fix | Rejected:
        grey = to_grey(image).astype(np.float32)
        index = self.select(camera, start) if selection is None else selection
        if self._in_region[index].sum() < self._config.min_matches:
            return UNKNOWN_VIEW
        if selection is None:
            coarse = self._coarse_pose(grey, camera, start, index, twist)
            if coarse is None:
                return NO_MATCH
            # Selecting anew frees the result from the start, and from the network's rounding.
            start = coarse
            index = self.select(camera, coarse)
        fix = self._align(grey, camera, start, index, twist, final=True)
        if fix is None or fix.match_share < self._config.min_share:
            return NO_MATCH
        return fix

    def _coarse_pose(
        self, grey: Array, camera: Camera, pose: Pose, index: Array, twist: Array | None
    ) -> Pose | None:
        """Return a pose within a pixel. Search wider only while few match."""
        config = self._config
        first = index[self._in_region[index]][: config.coarse_patches]
        best = self._align(grey, camera, pose, first, twist)
        for count, radius_px in config.searches:
            if best and best.match_share > config.search_below_share:
                break
            sought = index[self._in_region[index]][:count]
            found = search_patches(
                self._map, sought, grey, camera, pose, radius_px, self._localization
            )
            if found is None:
                continue
            selection = self.select(camera, found)
            fix = self._align(grey, camera, found, selection, twist)
            if fix and (best is None or fix.match_share > best.match_share):
                best = fix
                pose = fix.camera_from_valve
                index = selection
        return best.camera_from_valve if best else None

    def _align(
        self,
        grey: Array,
        camera: Camera,
        start: Pose,
        index: Array,
        twist: Array | None,
        final: bool = False,
    ) -> Fix | None:
        """Match the patches and fit the pose. A final pose must clearly beat its mirror pose."""
        config = self._config
        iterations = config.final_iterations if final else config.coarse_iterations
        matches = align_patches(
            self._map, index, grey, camera, start, iterations, twist, self._localization.alignment
        )
        in_region = self._in_region[matches.point]
        if in_region.sum() < config.min_matches:
            return None
        sought_inside = int(self._in_region[index].sum())
        sought_outside = len(index) - sought_inside
        mapped = self._map.points[matches.point]
        points = as_exposed(mapped, camera, start, twist, matches.pixel)
        rays = camera.unproject(matches.pixel)
        sigma = matches.sigma_px / camera.focal

        first, used = self._fit(start, points, rays, sigma, in_region, sought_outside)
        fit, decisive = resolve_planar_ambiguity(
            first, points[used], rays[used], sigma[used], self._localization.pnp
        )
        if final and not (decisive and fit is first):
            return None
        vouching = int(in_region[used][fit.inliers].sum())
        if vouching < config.min_matches:
            return None

        pixels = matches.pixel[used]
        fitted = Correspondences(camera, mapped[used], pixels, matches.sigma_px[used] / fit.weights)
        if sought_outside and in_region[used].all():
            fitted = replace(fitted, surroundings=self._unused_surroundings(camera, matches))
        inliers = pixels[fit.inliers]
        return Fix(
            fit.camera_from_valve,
            fit.covariance * (1 + (config.few_matches / len(inliers)) ** 2),
            matches=len(inliers),
            match_share=vouching / sought_inside,
            pixels=inliers / camera.width,
            correspondences=fitted,
        )

    def _fit(
        self,
        start: Pose,
        points: Array,
        rays: Array,
        sigma: Array,
        in_region: Array,
        sought_outside: int,
    ) -> tuple[PnpSolution, Array | slice]:
        """Return the fit and the matches that it used: all, or else those in the region."""
        config = self._config
        pnp = self._localization.pnp
        enough = max(config.min_surroundings, config.min_surroundings_share * sought_outside)
        if (~in_region).sum() >= enough:
            fit = refine_pnp(start, points, rays, sigma, config=pnp)
            if (fit.inliers & ~in_region).sum() >= enough:
                return fit, slice(None)
        fit = refine_pnp(start, points[in_region], rays[in_region], sigma[in_region], config=pnp)
        return fit, in_region

    def _unused_surroundings(self, camera: Camera, matches: Matches) -> Surroundings:
        in_region = self._in_region[matches.point]
        sigma_px = np.where(in_region, matches.sigma_px, self._config.unused_sigma_px)
        points = self._map.points[matches.point]
        everything = Correspondences(camera, points, matches.pixel, sigma_px)
        return Surroundings(int((~in_region).sum()), everything)
