"""Checks and sharpens a pose against the edges of a mesh, for a model that knows no looks."""

from dataclasses import replace

import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pnp import refine_pnp
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.shutter import as_exposed
from ros2_posenet.localization.results import NO_MATCH, UNKNOWN_VIEW, Correspondences, Fix, Rejected
from ros2_posenet.model.edge_map import EdgeMap
from ros2_posenet.util.arrays import Array, norm

_RADII_PX = (7, 4, 3, 2)
_SIGMA_PX = 0.3
_AGREES_PX = 0.7
_CHECK_PX = 4
# By chance 0.17 agree; on a panel much like ours, up to 0.5.
_MIN_MATCHES = 30
_MIN_SHARE = 0.52
_SURE_SHARE = 0.65
_AS_GOOD = 0.93
_TILTS = np.radians(3.5) * np.r_[np.eye(6)[3:5], -np.eye(6)[3:5]]


class EdgeRefiner:
    colour = True  # Paint and water may differ in hue alone.

    def __init__(self, edges: EdgeMap) -> None:
        self._edges = edges

    def choose(self, camera: Camera, pose: Pose) -> Array:
        """Return the viewpoint whose edges to seek from about this pose; if one is near."""
        view, distance = self._edges.nearest(pose)
        return np.array([view] * (distance < 0.5), int)

    def refine(
        self,
        bgr: Array,
        camera: Camera,
        start: Pose,
        chosen: Array | None = None,
        twist: Array | None = None,
    ) -> Fix | Rejected:
        """Giving what `choose` returned promises that the start is within a pixel or two."""
        close = chosen is not None
        if not len(views := self.choose(camera, start) if chosen is None else chosen):
            return UNKNOWN_VIEW
        fix = self._fit(bgr, camera, views[0], start, _RADII_PX[2 * close :], twist)
        if close or isinstance(fix, Rejected) or fix.match_share > _SURE_SHARE:
            return fix
        # A far, flat panel looks much the same when tilted, and the wrong edges may hold it there.
        tilted = [
            self._fit(bgr, camera, views[0], fix.camera_from_valve.plus(tilt), _RADII_PX[1:], twist)
            for tilt in _TILTS
        ]
        fixes = [each for each in (fix, *tilted) if isinstance(each, Fix)]
        best = max(fixes, key=lambda each: each.match_share)
        rivals = [each for each in fixes if each.match_share > _AS_GOOD * best.match_share]
        apart = np.array([each.camera_from_valve.minus(best.camera_from_valve) for each in rivals])
        return replace(best, covariance=best.covariance + apart.T @ apart / len(apart))

    def _fit(
        self,
        bgr: Array,
        camera: Camera,
        view: int,
        pose: Pose,
        radii: tuple[int, ...],
        twist: Array | None,
    ) -> Fix | Rejected:
        for radius in radii:
            seen = self._edges.search(bgr, camera, pose, view, radius, pull=2, twist=twist)
            if (found := np.isfinite(seen.offset_px)).sum() < _MIN_MATCHES:
                return NO_MATCH
            pixel = seen.pixel[found]
            across = seen.across[found]
            sigma = np.full(len(pixel), _SIGMA_PX / camera.focal)
            points = as_exposed(seen.points[found], camera, pose, twist, pixel)
            fit = refine_pnp(pose, points, camera.unproject(pixel), sigma, across=across)
            pose = fit.camera_from_valve
        check = self._edges.search(bgr, camera, pose, view, _CHECK_PX, pull=0, twist=twist)
        agrees = np.abs(check.offset_px) < _AGREES_PX
        if agrees.sum() < max(_MIN_MATCHES, _MIN_SHARE * len(agrees)):
            return NO_MATCH
        # Another panel may have the same outline, with its valve elsewhere.
        nearest = norm(check.points).argsort()[: len(agrees) // 3]
        if agrees[nearest].mean() < _MIN_SHARE:
            return NO_MATCH
        pixels = check.pixel[agrees] / camera.width
        correspondences = Correspondences(
            camera, seen.points[found], pixel, _SIGMA_PX / fit.weights, across
        )
        share = float(agrees.mean())
        return Fix(
            pose, fit.covariance, len(pixels), share, pixels, correspondences=correspondences
        )
