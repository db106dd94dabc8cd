"""The first fit of the camera's unknowns, to the epipolar residuals of frame pairs.

It minimises  sum(w |r|²) + |x|²  by iteratively reweighted least squares. The second term is the
prior, as x is in units of it. The Cauchy weights w and their scale are estimated anew in each
round. Each pair's own normal equations then show a change of the mount.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.optimize import OptimizeResult, approx_fprime, least_squares

from ros2_posenet.config.labelling import CalibrationConfig, PairFitConfig
from ros2_posenet.geometry.robust import cauchy_weights, median_sigma
from ros2_posenet.labelling.agreement import require_agreement
from ros2_posenet.labelling.camera_model import DELAY, MOUNT_POSITION, MOUNT_ROTATION, READOUT
from ros2_posenet.labelling.camera_path import CameraPath
from ros2_posenet.labelling.findings import Fit
from ros2_posenet.labelling.lag_search import LagSearch
from ros2_posenet.labelling.mount_change import MountChange, find_mount_change
from ros2_posenet.labelling.pairs import FramePairs
from ros2_posenet.util.arrays import Array, norm

type _Residuals = Callable[[Array], Array]  # From x to (pairs, corners, 2) pixels.


def shows_motion(pairs: FramePairs, config: PairFitConfig) -> bool:
    return bool((pairs.flow_px > config.min_flow_px).sum() >= config.min_pairs)


def fit_to_pairs(
    path: CameraPath, pairs: FramePairs, config: CalibrationConfig
) -> tuple[Fit, MountChange | None]:
    model = path.model
    prior = Fit.prior(model.size)
    start = _with_searched_delay(path, pairs, config)
    pairs = pairs[path.covers(start, pairs.time_ns, config.delay_margin_s).all(1)]
    if not shows_motion(pairs, config.pair_fit):
        return prior, None
    rays_of = lru_cache(1)(pairs.rays)

    def residuals(x: Array) -> Array:
        camera = path.camera(x)
        in_rays = rays_of(camera).epipolar_residuals(path.world_from_camera(x, pairs.time_ns))
        return np.nan_to_num(in_rays * camera.focal)

    # A free depth for each corner hides the mount's position and the readout time.
    free = np.flatnonzero(~prior.mask([MOUNT_POSITION, READOUT]))
    fit, hessians, gradients = _robust_fit(residuals, start, free, config.pair_fit)
    if not model.fit_mount:
        return fit, None
    rotation = MOUNT_ROTATION.columns  # No held parameter comes before these.
    change = find_mount_change(
        pairs.time_ns[:, 0],
        hessians[:, rotation, rotation] / MOUNT_ROTATION.prior**2,
        gradients[:, rotation] / MOUNT_ROTATION.prior,
        config.pair_fit.min_mount_change_deg,
        config.mount_change,
    )
    if not change:
        require_agreement(path, fit.x, pairs, config.agreement)
    return fit, change


def _with_searched_delay(path: CameraPath, pairs: FramePairs, config: CalibrationConfig) -> Array:
    """Return the rig as given, but for the delay that a grid search finds."""
    model = path.model
    x = model.zero()
    given_ns = model.delay_ns(x)
    track = path.mocap.vehicle
    search = LagSearch(pairs, path.camera(x), track, model.given_mount, config.lag_search)
    delay_ns, _ = search.near(given_ns)
    x[DELAY.columns] = (delay_ns - given_ns) / 1e6 / DELAY.prior
    return x


def _robust_fit(
    residuals: _Residuals, start: Array, free: Array, config: PairFitConfig
) -> tuple[Fit, Array, Array]:
    """Return the fit, and each pair's J'WJ and -J'Wr over the free parameters."""
    x = start.copy()
    for _ in range(config.max_rounds):
        whitening = _whitening(residuals(x), config)
        result = _solve_weighted(residuals, whitening, x, free, config)
        x[free] += result.x
        free_covariance = np.linalg.inv(result.jac.T @ result.jac)
        if (np.abs(result.x) < config.converged_sigmas * np.sqrt(free_covariance.diagonal())).all():
            break
    covariance = np.eye(len(x))
    covariance[np.ix_(free, free)] = free_covariance
    of_pairs = slice(-len(free))  # The prior's rows come last.
    whitened = result.fun[of_pairs].reshape(len(whitening), -1)
    jacobian = result.jac[of_pairs].reshape(*whitened.shape, len(free))
    return Fit(x, covariance), jacobian.mT @ jacobian, -np.vecmat(whitened, jacobian)


def _whitening(residual: Array, config: PairFitConfig) -> Array:
    """Return the root of each corner's weight, over the residuals' sigma."""
    distances_px = norm(residual)
    sigma_px = max(float(median_sigma(distances_px)), config.min_sigma_px)
    weights = cauchy_weights(distances_px**2, (config.cauchy_sigmas * sigma_px) ** 2)
    share = config.independent_corners / residual.shape[1]
    return np.sqrt(share * weights)[..., None] / sigma_px


def _solve_weighted(
    residuals: _Residuals, whitening: Array, start: Array, free: Array, config: PairFitConfig
) -> OptimizeResult:
    """Solve for a step of the free parameters. SciPy's first trust region is then one prior."""

    def whitened(step: Array) -> Array:
        x = start.copy()
        x[free] += step
        return np.r_[(residuals(x) * whitening).ravel(), x[free]]

    def jacobian(step: Array) -> Array:
        # SciPy's own step would be lost where the delay is rounded to nanoseconds.
        return approx_fprime(step, whitened, config.difference_step).reshape(-1, len(free))

    zero = np.zeros(len(free))
    return least_squares(whitened, zero, jacobian, max_nfev=config.evaluations_per_round)
