"""Checks and sharpens a pose against the edges of a mesh, for a model that knows no looks."""

from dataclasses import replace

import numpy as np

from ros2_posenet.config.localization import LocalizationConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pnp import refine_pnp
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.shutter import as_exposed
from ros2_posenet.localization.edge_search import ProjectedEdges, edge_offsets
from ros2_posenet.localization.results import NO_MATCH, UNKNOWN_VIEW, Correspondences, Fix, Rejected
from ros2_posenet.model.edge_map import EdgeMap
from ros2_posenet.model.valve_map import Region
from ros2_posenet.util.arrays import Array, norm

_ABOUT_X_AND_Y = np.eye(6)[3:5]
_TILTS = np.r_[_ABOUT_X_AND_Y, -_ABOUT_X_AND_Y]


class EdgeRefiner:
    """A Refiner whose selection holds the nearest mapped viewpoint, if one is near."""

    needs_colour = True  # Paint and water may differ in hue alone.

    def __init__(self, edges: EdgeMap, region: Region, config: LocalizationConfig) -> None:
        self._edges = edges
        self._region = region
        self._config = config.edges
        self._pnp = config.pnp

    def select(self, camera: Camera, pose: Pose) -> Array:
        position = pose.inverse().xyz
        distance = norm(self._edges.viewpoints - position)
        if distance.min() < self._config.max_viewpoint_distance * self._region.distance(position):
            return np.array([distance.argmin()])
        return np.empty(0, int)

    def refine(
        self,
        image: Array,
        camera: Camera,
        start: Pose,
        selection: Array | None = None,
        twist: Array | None = None,
    ) -> Fix | Rejected:
        config = self._config
        views = self.select(camera, start) if selection is None else selection
        if not len(views):
            return UNKNOWN_VIEW
        if selection is not None:
            return self._fit(image, camera, views[0], start, config.tracking_radii_px, twist)
        fix = self._fit(image, camera, views[0], start, config.radii_px, twist)
        if isinstance(fix, Rejected) or fix.match_share > config.sure_share:
            return fix
        # A far, flat panel looks much the same when tilted, and the wrong edges may hold it there.
        starts = [fix.camera_from_valve.plus(tilt) for tilt in np.radians(config.tilt_deg) * _TILTS]
        tilted = [
            self._fit(image, camera, views[0], pose, config.radii_px[1:], twist) for pose in starts
        ]
        return self._best_of([each for each in (fix, *tilted) if isinstance(each, Fix)])

    def _best_of(self, fixes: list[Fix]) -> Fix:
        """Its covariance takes in any rival that matches about as well."""
        best = max(fixes, key=lambda each: each.match_share)
        least_share = self._config.rival_share * best.match_share
        rivals = [each.camera_from_valve for each in fixes if each.match_share > least_share]
        apart = np.array([pose.minus(best.camera_from_valve) for pose in rivals])
        return replace(best, covariance=best.covariance + apart.T @ apart / len(apart))

    def _fit(
        self,
        bgr: Array,
        camera: Camera,
        view: int,
        pose: Pose,
        radii_px: tuple[int, ...],
        twist: Array | None,
    ) -> Fix | Rejected:
        config = self._config
        for radius_px in radii_px:
            edges = ProjectedEdges.of(self._edges, view, camera, pose, twist, radius_px)
            offset = edge_offsets(bgr, edges, radius_px, config.min_gradient, config.nearness_bias)
            found = np.isfinite(offset)
            if found.sum() < config.min_matches:
                return NO_MATCH
            across = edges.across[found]
            pixel = edges.pixel[found] + across * offset[found, None]
            sigma = np.full(len(pixel), config.sigma_px / camera.focal)
            points = as_exposed(edges.points[found], camera, pose, twist, pixel)
            fit = refine_pnp(pose, points, camera.unproject(pixel), sigma, across, self._pnp)
            pose = fit.camera_from_valve
        checked = self._check(bgr, camera, view, pose, twist)
        if isinstance(checked, Rejected):
            return checked
        sigma_px = config.sigma_px / fit.weights
        fitted = Correspondences(camera, edges.points[found], pixel, sigma_px, across)
        share, agreeing = checked
        pixels = agreeing / camera.width
        return Fix(pose, fit.covariance, len(pixels), share, pixels, correspondences=fitted)

    def _check(
        self, bgr: Array, camera: Camera, view: int, pose: Pose, twist: Array | None
    ) -> tuple[float, Array] | Rejected:
        """Search without bias. Return the share of the points that agree, and their pixels."""
        config = self._config
        edges = ProjectedEdges.of(self._edges, view, camera, pose, twist, config.check_radius_px)
        offset = edge_offsets(bgr, edges, config.check_radius_px, config.min_gradient, 0)
        agrees = np.abs(offset) < config.agreement_px
        if agrees.sum() < max(config.min_matches, config.min_share * len(agrees)):
            return NO_MATCH
        # Another panel may have the same outline, with its valve elsewhere.
        by_distance = self._region.distance(edges.points).argsort()
        central = by_distance[: int(config.central_share * len(agrees))]
        if agrees[central].mean() < config.min_share:
            return NO_MATCH
        pixel = edges.pixel + edges.across * offset[:, None]
        return float(agrees.mean()), pixel[agrees]
