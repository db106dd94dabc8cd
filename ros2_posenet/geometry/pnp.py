"""The pose that best explains where known points were seen."""

from dataclasses import dataclass

import cv2
import numpy as np

from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.util.arrays import Array, unit

_INLIER_CHI2 = 12.0
_STEPS = 6
LEAST_POINTS = 8
_FIRM_RAD = 5e-4  # A rotation that is known this well rests on perspective, and has no mirror.
_SAME_DEG = 4.0
_CLEAR_CHI2 = 25.0
_UNIT_CAMERA = np.eye(3)
_RANSAC = {'iterationsCount': 150, 'confidence': 0.999, 'flags': cv2.SOLVEPNP_AP3P}
_EYE = np.eye(2)[..., None]


@dataclass(frozen=True, eq=False)
class PnpSolution:
    camera_from_valve: Pose
    covariance: Array  # 6x6, from the scatter of the residuals, taken as independent.
    inliers: Array
    chi2: Array  # Of each point.
    weights: Array  # The root of each point's robust weight.


def refine_pnp(
    start: Pose, points: Array, rays: Array, sigma: Array, across: Array | None = None
) -> PnpSolution:
    """Robust Gauss-Newton from a nearby pose. `sigma` is each ray's noise in x/z and y/z.

    A point on an edge is known only along its unit direction in `across`.
    """
    usual_chi2 = 1.39 if across is None else 0.455  # Medians for two and one degrees of freedom.
    # The residual is the seventh row.
    pose = start
    jacobian = np.zeros((7, 2, len(points)))
    seen = np.ascontiguousarray(rays[:, :2].T)
    points = np.ascontiguousarray(points.T)
    for _ in range(_STEPS):
        a, b, c = turned = pose.rotation @ points
        in_camera = turned + pose.xyz[:, None]
        depth = np.maximum(in_camera[2], 1e-6)
        x, y = ideal = in_camera[:2] / depth
        residual = (seen - ideal) / sigma
        if across is not None:
            residual = across.T * (across.T * residual).sum(0)
        chi2 = np.einsum('in,in->n', residual, residual)
        # Cauchy weights, wide while the pose is still far off.
        variance = max(float(np.partition(chi2, len(chi2) // 2)[len(chi2) // 2]) / usual_chi2, 0.1)
        root = (1 + chi2 / (6 * variance)) ** -0.5
        jacobian[:2] = _EYE
        jacobian[2] = -ideal
        jacobian[3] = (-x * b, -y * b - c)
        jacobian[4] = (c + x * a, y * a)
        jacobian[5] = (-b, a)
        jacobian[:6] *= root / (sigma * depth)
        jacobian[6] = residual * root
        flat = jacobian.reshape(7, -1) if across is None else (jacobian * across.T).sum(1)
        normal = flat @ flat.T
        covariance = np.linalg.inv(normal[:6, :6] + (1e-6 + 1e-14 * normal[0, 0]) * np.eye(6))
        step = covariance @ normal[:6, 6]
        pose = pose.plus(step)
        if step @ normal[:6, 6] < 0.3 * variance:
            break
    inliers = chi2 < _INLIER_CHI2 * min(max(variance, 0.5), 4.0)
    return PnpSolution(pose, covariance * variance, inliers, chi2, root)


def resolve_planar_ambiguity(
    fit: PnpSolution, points: Array, rays: Array, sigma: Array
) -> tuple[PnpSolution, bool]:
    """A small, flat target looks much the same when it leans the other way from the line of sight.

    Return the better of the fit and that mirror pose, and whether it is clearly the better.
    """
    if fit.covariance[3:, 3:].trace() < _FIRM_RAD**2:
        return fit, True
    pose = fit.camera_from_valve
    centre = points.mean(0)
    normal = np.linalg.eigh((points - centre).T @ (points - centre))[1][:, 0]
    along, across = (np.eye(3) - 2 * np.outer(u, u) for u in (unit(pose.apply(centre)), normal))
    turn = along @ pose.rotation @ across
    rival = refine_pnp(Pose(turn, pose.apply(centre) - turn @ centre), points, rays, sigma)
    if rival.camera_from_valve.distance(pose)[1] < _SAME_DEG:
        return fit, True
    variance = max(min(np.median(fit.chi2), np.median(rival.chi2)) / 1.39, 0.1)
    own, other = (np.minimum(each.chi2 / variance, _INLIER_CHI2).sum() for each in (fit, rival))
    return fit if own <= other else rival, abs(own - other) > _CLEAR_CHI2


def ransac_pnp(points: Array, rays: Array, sigma: Array, tolerance: float) -> PnpSolution | None:
    """RANSAC, then a robust fit. None unless enough points agree within `tolerance`."""
    if len(points) < LEAST_POINTS:
        return None
    seen = np.ascontiguousarray(rays[:, :2])
    try:
        found, _, _, inliers = cv2.solvePnPRansac(
            points, seen, _UNIT_CAMERA, None, reprojectionError=tolerance, **_RANSAC
        )
        if not found or len(inliers) < max(LEAST_POINTS, 0.3 * len(points)):
            return None
        # RANSAC's own last fit is EPnP, which is unreliable on a flat panel.
        agreeing = points[inliers[:, 0]], seen[inliers[:, 0]]
        found, turn, xyz = cv2.solvePnP(*agreeing, _UNIT_CAMERA, None, flags=cv2.SOLVEPNP_SQPNP)
    except cv2.error:  # The points lie on a line, or were all seen in one spot.
        return None
    return (
        refine_pnp(Pose(exp_rotation(turn[:, 0]), xyz[:, 0]), points, rays, sigma)
        if found
        else None
    )
