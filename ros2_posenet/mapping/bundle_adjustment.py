"""Bundle adjustment with a prior on each pose.

Given poses, such as labels, are too noisy to take as exact, and images alone know neither scale
nor the valve frame. So each pose T = valve_from_camera is free, but has its given pose L as a
prior. The priors and the camera may depend on a few shared parameters s, which is how the labeller
calibrates them. The cost is the sum of these residuals' weighted squares:

    observation   r = pixel - project_s(R' (X - t))      for a point X, and T = (R, t)
    pose prior    q = L(s) minus T                       as in Pose.minus
    shared prior  s                                      which is N(0, I)

The first two have Cauchy weights, which are renewed at each step (IRLS). A pose moves by Pose.plus:
t + dt and exp(dw) R. So the point in the camera changes by R' (dX - dt + [X - t]x dw). With P the
Jacobian of the projection, that of the predicted pixel is

    by X:  P R'            by (dt, dw):  P R' (-I, [X - t]x)

P and all Jacobians by s are finite differences, so any camera model will do. That of q by the pose
is -I, to first order in q. A rolling shutter moves X by its row's share of a fixed twist. The
Jacobians leave that small motion out, and the residuals do not.

With the poses and s as x, the Gauss-Newton step solves

    | A   B | | dx |   | a |
    | B'  C | | dX | = | b |

C has a 3x3 block for each point. With W = chol(C)^-1, the points drop out (the Schur complement):

    (A - (W B')' (W B')) dx = a - (W B')' W b          dX = W' (W b - W B' dx)

The inverse of that reduced matrix is the covariance of x. In the code, "gradient" is the right
side, which points downhill. After each step, the priors' sigmas are estimated from q.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from ros2_posenet.config.mapping import DEFAULT_MAPPING, AdjustmentConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.geometry.pose import Pose, skew
from ros2_posenet.geometry.robust import cauchy_weights, median_sigma
from ros2_posenet.geometry.shutter import as_exposed
from ros2_posenet.util.arrays import Array, norm, sum_by

# The shared parameters -> the camera, and the priors of valve_from_camera.
RigModel = Callable[[Array], tuple[Camera, Pose]]
# The steps of the finite differences.
_POINT_STEP_M = 1e-6
_SHARED_STEP = 1e-3
_POINTS_AT_ONCE = 600  # Bounds the memory of the Schur complement.
_UNPROJECTABLE_PX = 1e3


@dataclass(frozen=True, eq=False)
class Bundle:
    valve_from_camera: Pose
    points: Array
    shared: Array
    prior_sigma: Array  # (6,): metres, then radians.
    shared_covariance: Array | None = None
    twists: Array | None = None  # One for each frame, held fixed. None is at rest.
    prior_slack: float = 1.0  # Widens prior_sigma, for priors that err alike from frame to frame.

    def in_camera(self, camera: Camera, observations: Observations) -> Array:
        """Return each observation's point in the camera's frame, at the time of its row."""
        poses = self.valve_from_camera.inverse()[observations.frame]
        twists = None if self.twists is None else self.twists[observations.frame]
        points = self.points[observations.point]
        return poses.apply(as_exposed(points, camera, poses, twists, observations.pixel))

    def errors_px(self, camera: Camera, observations: Observations) -> Array:
        pixels = camera.project(self.in_camera(camera, observations))
        return np.nan_to_num(norm(pixels - observations.pixel), nan=_UNPROJECTABLE_PX)


@dataclass(frozen=True, eq=False)
class Linearisation:
    """The residuals, and the Jacobians of the predicted pixels and of the priors."""

    residual: Array  # (N, 2)
    depth: Array  # (N,)
    by_pose: Array  # (N, 2, 6)
    by_point: Array  # (N, 2, 3)
    by_shared: Array  # (N, 2, S)
    prior_residual: Array  # (F, 6)
    prior_by_shared: Array  # (F, 6, S)


def adjust(
    bundle: Bundle,
    observations: Observations,
    rig: RigModel,
    steps: int,
    config: AdjustmentConfig = DEFAULT_MAPPING.adjustment,
) -> Bundle:
    """Take robust Gauss-Newton steps. A point is observed at most once in a frame."""
    observations = observations[observations.point.argsort(kind='stable')]
    for _ in range(steps):
        bundle = _step(bundle, observations, rig, config)
        bundle = _with_fitted_prior_sigma(bundle, observations, rig, config)
    return bundle


def adjust_freely(
    bundle: Bundle,
    observations: Observations,
    lens: Callable[[Array], Camera],
    steps: int,
    config: AdjustmentConfig = DEFAULT_MAPPING.adjustment,
) -> Bundle:
    """Adjust without given poses. Each pose's prior is where it was before the step.

    That damps the step as Levenberg's method does, and holds the frame and the scale.
    """
    observations = observations[observations.point.argsort(kind='stable')]

    def rig(shared: Array) -> tuple[Camera, Pose]:
        return lens(shared), bundle.valve_from_camera

    for _ in range(steps):
        before = bundle.valve_from_camera
        bundle = _step(bundle, observations, rig, config)
        if np.median(norm(bundle.valve_from_camera.minus(before))) < config.converged_step:
            break
    return bundle


def _step(
    bundle: Bundle, observations: Observations, rig: RigModel, config: AdjustmentConfig
) -> Bundle:
    terms = _whitened(linearise(bundle, observations, rig), config)
    information, gradient = _prior_equations(bundle, terms, config)
    _add_observations(information, gradient, observations, terms)
    return _solve(bundle, information, gradient, observations, terms, config)


def linearise(bundle: Bundle, observations: Observations, rig: RigModel) -> Linearisation:
    camera, priors = rig(bundle.shared)
    poses = bundle.valve_from_camera[observations.frame]
    in_camera = bundle.in_camera(camera, observations)
    pixel = camera.project(in_camera)
    shifts = [camera.project(in_camera + _POINT_STEP_M * axis) - pixel for axis in np.eye(3)]
    by_point = np.stack(shifts, 2) / _POINT_STEP_M @ poses.rotation.mT
    lever = bundle.points[observations.point] - poses.xyz
    by_pose = np.concatenate([-by_point, by_point @ skew(lever)], 2)

    shared = len(bundle.shared)
    by_shared = np.zeros((len(observations), 2, shared))
    prior_by_shared = np.zeros((len(priors), 6, shared))
    for column, axis in enumerate(np.eye(shared)):
        other_camera, other_priors = rig(bundle.shared + _SHARED_STEP * axis)
        prior_by_shared[..., column] = other_priors.minus(priors) / _SHARED_STEP
        if other_camera != camera:
            same_rows = other_camera.readout_s == camera.readout_s
            exposed = in_camera if same_rows else bundle.in_camera(other_camera, observations)
            by_shared[..., column] = (other_camera.project(exposed) - pixel) / _SHARED_STEP
    return Linearisation(
        residual=observations.pixel - pixel,
        depth=in_camera[:, 2],
        by_pose=by_pose,
        by_point=by_point,
        by_shared=by_shared,
        prior_residual=priors.minus(bundle.valve_from_camera),
        prior_by_shared=prior_by_shared,
    )


def _whitened(terms: Linearisation, config: AdjustmentConfig) -> Linearisation:
    """Multiply each observation by the root of its weight."""
    usable = np.isfinite(terms.by_point.sum((1, 2)) + terms.by_shared.sum((1, 2)))
    usable &= terms.depth > config.min_depth_m
    error_px = np.where(usable, norm(terms.residual), np.inf)
    median_px = float(np.median(error_px[usable])) if usable.any() else 0.0
    sigma_px = config.pixel_sigma_medians * max(median_px, config.min_median_px)
    root = np.sqrt(cauchy_weights(error_px**2, sigma_px**2))[:, None] / sigma_px
    return replace(
        terms,
        residual=np.nan_to_num(terms.residual) * root,
        by_pose=np.nan_to_num(terms.by_pose) * root[..., None],
        by_point=np.nan_to_num(terms.by_point) * root[..., None],
        by_shared=np.nan_to_num(terms.by_shared) * root[..., None],
    )


def _prior_equations(
    bundle: Bundle, terms: Linearisation, config: AdjustmentConfig
) -> tuple[Array, Array]:
    """Return the priors' part of A and a."""
    residual = terms.prior_residual
    chi2 = ((residual / bundle.prior_sigma) ** 2).sum(1, keepdims=True)
    variance = (bundle.prior_slack * bundle.prior_sigma) ** 2
    weight = (cauchy_weights(chi2, config.prior_cauchy_chi2) / variance).ravel()
    shared = len(bundle.shared)
    jacobian = terms.prior_by_shared.reshape(residual.size, shared)
    weighted = weight[:, None] * jacobian
    information = np.block(
        [[np.diag(weight), -weighted], [-weighted.T, jacobian.T @ weighted + np.eye(shared)]]
    )
    gradient = np.r_[weight * residual.ravel(), -weighted.T @ residual.ravel() - bundle.shared]
    return information, gradient


def _add_observations(
    information: Array, gradient: Array, observations: Observations, terms: Linearisation
) -> None:
    """Add the observations' part of A and a."""
    frames = len(terms.prior_residual)
    end = 6 * frames  # Of the poses. The shared parameters follow.

    def by_frame(factor: Array) -> Array:
        return sum_by(observations.frame, terms.by_pose.mT @ factor, frames)

    rows = np.arange(end).reshape(frames, 6)
    information[rows[:, :, None], rows[:, None]] += by_frame(terms.by_pose)
    gradient[:end] += by_frame(terms.residual[..., None]).ravel()
    if terms.by_shared.any():
        cross = by_frame(terms.by_shared).reshape(end, -1)
        information[:end, end:] += cross
        information[end:, :end] += cross.T
        by_shared = terms.by_shared.reshape(terms.residual.size, -1)
        information[end:, end:] += by_shared.T @ by_shared
        gradient[end:] += by_shared.T @ terms.residual.ravel()


def _solve(
    bundle: Bundle,
    information: Array,
    gradient: Array,
    observations: Observations,
    terms: Linearisation,
    config: AdjustmentConfig,
) -> Bundle:
    """Eliminate the points from A and a, and take the step. Observations are sorted by point."""
    point = observations.point
    count = len(bundle.points)
    frames = len(bundle.valve_from_camera)
    end = 6 * frames
    size = len(gradient)

    def by_point(factor: Array) -> Array:
        return sum_by(point, terms.by_point.mT @ factor, count)

    blocks = by_point(terms.by_point)
    damping = config.relative_point_damping * np.linalg.trace(blocks) + config.point_damping
    whiten = np.linalg.inv(np.linalg.cholesky(blocks + damping[:, None, None] * np.eye(3)))
    point_gradient = (whiten @ by_point(terms.residual[..., None]))[..., 0]
    # W B' has a 3x6 block for each observation, and dense columns for the shared parameters.
    pose_coupling = whiten[point] @ (terms.by_point.mT @ terms.by_pose)
    shared_coupling = np.zeros((count, 3, size - end))
    if terms.by_shared.any():
        shared_coupling = whiten @ by_point(terms.by_shared)

    for first in range(0, count, _POINTS_AT_ONCE):
        some = slice(first, first + _POINTS_AT_ONCE)
        part = slice(*np.searchsorted(point, [some.start, some.stop]))
        # Points of like numbers were found together, and few of the frames see them.
        seeing, frame = np.unique(observations.frame[part], return_inverse=True)
        columns = np.r_[(6 * seeing[:, None] + np.arange(6)).ravel(), end:size]
        width = 6 * len(seeing)
        dense = np.zeros((len(blocks[some]), 3, len(columns)))
        by_frame = dense[:, :, :width].reshape(len(dense), 3, len(seeing), 6)  # A view of `dense`.
        by_frame[point[part] - first, :, frame] = pose_coupling[part]
        dense[:, :, width:] = shared_coupling[some]
        coupling = dense.reshape(3 * len(dense), len(columns))
        information[np.ix_(columns, columns)] -= coupling.T @ coupling
        gradient[columns] -= coupling.T @ point_gradient[some].ravel()

    factor = scipy.linalg.cho_factor(information, overwrite_a=True, check_finite=False)
    step = scipy.linalg.cho_solve(factor, gradient, check_finite=False)
    pose_step = step[:end].reshape(frames, 6)
    shared_step = step[end:]
    explained = pose_coupling @ pose_step[observations.frame][..., None]
    point_gradient -= sum_by(point, explained, count)[..., 0]
    point_gradient -= shared_coupling @ shared_step
    return replace(
        bundle,
        valve_from_camera=bundle.valve_from_camera.plus(pose_step),
        points=bundle.points + (whiten.mT @ point_gradient[..., None])[..., 0],
        shared=bundle.shared + shared_step,
        shared_covariance=scipy.linalg.cho_solve(factor, np.eye(size, size - end, -end))[end:],
    )


def _with_fitted_prior_sigma(
    bundle: Bundle, observations: Observations, rig: RigModel, config: AdjustmentConfig
) -> Bundle:
    counts = np.bincount(observations.frame, minlength=len(bundle.valve_from_camera))
    observed = counts >= config.min_frame_observations
    if not observed.any():
        return bundle
    residual = rig(bundle.shared)[1].minus(bundle.valve_from_camera)[observed]
    sigmas = config.prior_widening * median_sigma(residual.reshape(-1, 2, 3), (0, 2))
    return replace(bundle, prior_sigma=np.maximum(sigmas, config.min_prior_sigmas).repeat(3))
