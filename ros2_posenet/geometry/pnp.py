"""Perspective-n-point: the pose that best explains where known points were seen.

A point X of the valve frame lies at P = R X + t in the camera, along (x, y) = P_xy / P_z.
Under a delta (dt, dr) of Pose.plus, dP = dt + dr x R X, and d(x, y) = (dP_xy - (x, y) dP_z) / P_z.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from ros2_posenet.config.localization import DEFAULT_LOCALIZATION, PnpConfig
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.geometry.robust import cauchy_weights, median_variance
from ros2_posenet.util.arrays import Array, unit

_UNIT_CAMERA = np.eye(3)
_EYE2 = np.eye(2)[..., None]
_EYE6 = np.eye(6)


@dataclass(frozen=True, eq=False)
class PnpSolution:
    camera_from_valve: Pose
    covariance: Array  # 6x6, from the scatter of the residuals, taken as independent.
    inliers: Array
    chi2: Array  # Of each point.
    weights: Array  # The root of each point's robust weight.


def refine_pnp(
    start: Pose,
    points: Array,
    rays: Array,
    sigma: Array,
    across: Array | None = None,
    config: PnpConfig = DEFAULT_LOCALIZATION.pnp,
) -> PnpSolution:
    """Gauss-Newton with Cauchy weights, from a nearby pose. `sigma` is each ray's noise.

    A point on an edge is known only along its unit direction in `across`.
    """
    degrees_of_freedom = 2 if across is None else 1
    pose = start
    system = np.zeros((7, 2, len(points)))  # The Jacobian's six rows, and the residual.
    observed = np.ascontiguousarray(rays[:, :2].T)
    points = np.ascontiguousarray(points.T)
    for _ in range(config.max_iterations):
        a, b, c = rotated = pose.rotation @ points
        in_camera = rotated + pose.xyz[:, None]
        depth = np.maximum(in_camera[2], 1e-6)
        x, y = projected = in_camera[:2] / depth
        residual = (observed - projected) / sigma
        if across is not None:
            residual = across.T * (across.T * residual).sum(0)
        chi2 = np.einsum('in,in->n', residual, residual)
        # The kernel is wide while the pose is still far off.
        variance = max(median_variance(chi2, degrees_of_freedom), config.min_variance)
        root_weights = np.sqrt(cauchy_weights(chi2, config.cauchy_chi2 * variance))
        system[:2] = _EYE2
        system[2] = -projected
        system[3] = -x * b, -y * b - c
        system[4] = c + x * a, y * a
        system[5] = -b, a
        system[:6] *= root_weights / (sigma * depth)
        system[6] = residual * root_weights
        rows = system.reshape(7, -1) if across is None else (system * across.T).sum(1)
        products = rows @ rows.T
        gradient = products[:6, 6]
        damping = 1e-6 + 1e-14 * products[0, 0]
        covariance = np.linalg.inv(products[:6, :6] + damping * _EYE6)
        step = covariance @ gradient
        pose = pose.plus(step)
        if step @ gradient < config.converged_chi2 * variance:
            break
    least, most = config.inlier_variances
    inliers = chi2 < config.inlier_chi2 * min(max(variance, least), most)
    return PnpSolution(pose, covariance * variance, inliers, chi2, root_weights)


def resolve_planar_ambiguity(
    fit: PnpSolution,
    points: Array,
    rays: Array,
    sigma: Array,
    config: PnpConfig = DEFAULT_LOCALIZATION.pnp,
) -> tuple[PnpSolution, bool]:
    """A small, flat target looks much the same when it leans the other way from the line of sight.

    Return the better of the fit and that mirror pose, and whether it is clearly the better.
    """
    if fit.covariance[3:, 3:].trace() < config.unambiguous_rad**2:
        return fit, True
    start = _mirror_pose(fit.camera_from_valve, points)
    mirror = refine_pnp(start, points, rays, sigma, config=config)
    if mirror.camera_from_valve.distance(fit.camera_from_valve)[1] < config.same_pose_deg:
        return fit, True
    variance = min(median_variance(each.chi2, 2) for each in (fit, mirror))
    variance = max(variance, config.min_variance)
    cost = np.minimum(fit.chi2 / variance, config.inlier_chi2).sum()
    mirror_cost = np.minimum(mirror.chi2 / variance, config.inlier_chi2).sum()
    better = fit if cost <= mirror_cost else mirror
    return better, abs(cost - mirror_cost) > config.decisive_chi2


def _mirror_pose(pose: Pose, points: Array) -> Pose:
    """Reflect the points in their own plane, and then along the line of sight."""
    centre = points.mean(0)
    normal = np.linalg.eigh((points - centre).T @ (points - centre))[1][:, 0]
    sight = unit(pose.apply(centre))
    in_plane = np.eye(3) - 2 * np.outer(normal, normal)
    along_sight = np.eye(3) - 2 * np.outer(sight, sight)
    rotation = along_sight @ pose.rotation @ in_plane
    return Pose(rotation, pose.apply(centre) - rotation @ centre)


def ransac_pnp(
    points: Array,
    rays: Array,
    sigma: Array,
    tolerance: float,
    config: PnpConfig = DEFAULT_LOCALIZATION.pnp,
) -> PnpSolution | None:
    """RANSAC, then a robust fit. None unless enough points agree within `tolerance`."""
    if len(points) < config.min_points:
        return None
    observed = np.ascontiguousarray(rays[:, :2])
    enough = max(config.min_points, config.min_inlier_share * len(points))
    try:
        found, _, _, inliers = cv2.solvePnPRansac(
            points,
            observed,
            _UNIT_CAMERA,
            None,
            iterationsCount=config.ransac_iterations,
            reprojectionError=tolerance,
            confidence=config.ransac_confidence,
            flags=cv2.SOLVEPNP_AP3P,
        )
        if not found or len(inliers) < enough:
            return None
        # RANSAC's own last fit is EPnP, which is unreliable on a flat panel.
        inliers = inliers[:, 0]
        found, rotvec, xyz = cv2.solvePnP(
            points[inliers], observed[inliers], _UNIT_CAMERA, None, flags=cv2.SOLVEPNP_SQPNP
        )
    except cv2.error:  # The points lie on a line, or were all seen in one spot.
        return None
    if not found:
        return None
    start = Pose(exp_rotation(rotvec[:, 0]), xyz[:, 0])
    return refine_pnp(start, points, rays, sigma, config=config)
