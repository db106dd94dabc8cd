"""Fits gravity, the lever arm and the poses' scale to the accelerometer.

With the camera at p and turned by R, and the IMU's readings f turned by Q into the same frame:

    Q f = s p'' + R'' l + Q b - g

This is linear in the scale s, the lever arm l, the bias b and gravity g, and stays true when both
sides are smoothed by one kernel.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.ndimage import convolve1d

from ros2_posenet.config.inertial import AccelFitConfig, InertialConfig
from ros2_posenet.geometry.pose import skew
from ros2_posenet.geometry.robust import cauchy_weights, median_sigma
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.self_calibration.motion_alignment import MotionAlignment
from ros2_posenet.self_calibration.turns import ROTATION, interpolate, sampled
from ros2_posenet.sensors.imu import GRAVITY_M_S2
from ros2_posenet.util.arrays import Array, norm, unit

_SCALE = 0
_LEVER = slice(1, 4)
_BIAS = slice(4, 7)
_GRAVITY = slice(7, 10)
_READING = 10  # The equation's left side, which follows the unknowns' columns.


@dataclass(frozen=True)
class Scale:
    """Metres in one of the poses' units."""

    value: float
    sigma: float
    # Regression puts all noise down to the accelerometer. The truth lies between it and the other
    # extreme, give or take `chance`.
    if_poses_noisy: float
    chance: float  # One sigma, as a share.


@dataclass(frozen=True, eq=False)
class AccelFit:
    down: Array  # A unit vector, in the poses' frame.
    down_sigma_rad: float
    lever_m: Array  # Where the IMU is, in the camera's frame.
    lever_covariance: Array
    scale: Scale | None  # None where the motion is too gentle to tell it.


@dataclass(frozen=True)
class _ScaleEvidence:
    value: float
    sigma: float
    seen: float  # The RMS of the poses' acceleration that only the scale explains, in their unit.
    residual_m_s2: float

    def scale(self, tilt_noise_rad: float, config: AccelFitConfig) -> Scale | None:
        """Errors of a pose's tilt and place go together, and may pass for slight motion."""
        least_m_s2 = max(config.min_signal_m_s2, GRAVITY_M_S2 * tilt_noise_rad)
        moves = self.seen * max(self.value, config.gross_scale) > least_m_s2
        if not (moves and self.value > config.min_sigmas * self.sigma):
            return None
        signal_m_s2 = self.value * self.seen
        dilution = (self.residual_m_s2 / signal_m_s2) ** 2
        leak = config.leak_m_s2 / signal_m_s2
        chance = math.hypot(self.sigma / self.value, config.gain_sigma, leak)
        sigma = self.value * math.hypot(chance, config.pose_noise_share * dilution)
        return Scale(self.value, sigma, self.value * (1 + dilution), chance)


def fit_accelerometer(
    camera: Trajectory, alignment: MotionAlignment, lever_m: Array, settings: InertialConfig
) -> AccelFit | None:
    """`camera` is world_from_camera, and `lever_m` a guess. None if too little time is shared."""
    config = settings.accelerometer
    rows = _equations(camera[camera.poses.valid].ordered(), alignment, settings)
    if len(rows) < config.min_rows:
        return None
    prior = _prior(lever_m, -unit(rows[..., _READING].mean(0)), alignment, settings)
    weights = np.ones(len(rows))
    sigma = config.min_sigma_m_s2
    for _ in range(config.rounds):
        # Neighbouring rows share their noise.
        products = np.einsum('n,nai,naj->nij', weights / config.rows_per_kernel, rows, rows)
        normal = products.sum(0) / sigma**2 + prior
        shares = products / sigma**2
        x = _solve(normal)
        residuals = rows @ np.r_[x, -1]
        sigma = max(float(median_sigma(residuals)), config.min_sigma_m_s2)
        weights = cauchy_weights(norm(residuals) ** 2, (config.cauchy_sigmas * sigma) ** 2)

    blocks = np.array_split(shares, min(config.blocks, len(rows)))
    left_out = np.array([_solve(normal - block.sum(0)) for block in blocks])
    jackknife = np.cov(left_out.T, bias=True) * (len(blocks) - 1)
    formal = np.linalg.inv(normal[:_READING, :_READING])
    covariance = formal + np.diag((jackknife - formal).diagonal().clip(0))

    samples = residuals.size / config.rows_per_kernel
    evidence = _ScaleEvidence(
        value=float(x[_SCALE]),
        sigma=math.sqrt(covariance[_SCALE, _SCALE]),
        seen=sigma / math.sqrt(formal[_SCALE, _SCALE] * samples),
        residual_m_s2=math.sqrt(np.mean(weights[:, None] * residuals**2)),
    )
    tilt_noise_rad = alignment.noise_rad / math.sqrt(2)  # A turn has two ends.
    tilt_sigma_rad = math.sqrt(np.trace(covariance[_GRAVITY, _GRAVITY]) / 2) / GRAVITY_M_S2
    return AccelFit(
        down=unit(x[_GRAVITY]),
        down_sigma_rad=math.hypot(tilt_sigma_rad, math.radians(config.axes_sigma_deg)),
        lever_m=x[_LEVER],
        lever_covariance=covariance[_LEVER, _LEVER],
        scale=evidence.scale(tilt_noise_rad, config),
    )


def _solve(normal: Array) -> Array:
    return np.linalg.solve(normal[:_READING, :_READING], normal[:_READING, _READING])


def _prior(
    lever_m: Array, down: Array, alignment: MotionAlignment, settings: InertialConfig
) -> Array:
    """Return its normal equations, with the right side as their last column."""
    config = settings.accelerometer
    rows = np.zeros((8, _READING + 1))
    rows[:3, _LEVER] = np.eye(3) / config.lever_prior_m
    rows[:3, _READING] = lever_m / config.lever_prior_m
    # An error of the mount turns gravity, which passes for a bias.
    by_mount = skew(alignment.imu.accel.mean(0))
    bias_covariance = by_mount @ alignment.covariance[ROTATION, ROTATION] @ by_mount.T
    bias_covariance += np.eye(3) * config.bias_prior_m_s2**2
    rows[3:6, _BIAS] = np.linalg.inv(np.linalg.cholesky(bias_covariance))
    rows[6, _GRAVITY] = down / config.gravity_prior_m_s2
    rows[6, _READING] = GRAVITY_M_S2 / config.gravity_prior_m_s2
    rows[7, [_SCALE, _READING]] = 1 / config.scale_prior
    return rows.T @ rows


def _equations(camera: Trajectory, alignment: MotionAlignment, settings: InertialConfig) -> Array:
    """Return (N, 3, 11): each unknown's factor and the reading, where neither sensor has a gap."""
    config = settings.accelerometer
    step_s = config.step_s
    imu = alignment.imu
    camera_from_imu = alignment.camera_from_imu
    world_from_camera = camera.interpolate(imu.stamp_ns, config.max_pose_gap_s)
    posed = world_from_camera.valid
    if posed.sum() < config.min_rows:
        return np.empty((0, 3, _READING + 1))
    force = world_from_camera[posed].rotate(imu.accel[posed] @ camera_from_imu.T)
    zero_ns = imu.stamp_ns[posed][0]
    sample_s = (imu.stamp_ns[posed] - zero_ns) / 1e9
    time_s = np.arange(0, sample_s[-1], step_s)
    cells_s = np.add.outer(time_s, (-step_s / 2, step_s / 2))
    speeds = interpolate(
        cells_s, sample_s, cumulative_trapezoid(force, sample_s, axis=0, initial=0)
    )
    poses = camera.interpolate(zero_ns + (time_s * 1e9).astype(np.int64), config.max_pose_gap_s)

    rows = np.full((len(time_s), 3, _READING + 1), np.nan)
    rows[1:-1, :, _SCALE] = np.diff(poses.xyz, 2, axis=0) / step_s**2
    rows[1:-1, :, _LEVER] = np.diff(poses.rotation, 2, axis=0) / step_s**2
    rows[..., _BIAS] = poses.rotation @ camera_from_imu
    rows[..., _GRAVITY] = -np.eye(3)
    rows[..., _READING] = (speeds[:, 1] - speeds[:, 0]) / step_s
    gaps = settings.alignment.model_copy(update={'min_gap_s': config.max_pose_gap_s})
    rows[~sampled(cells_s, sample_s, gaps)] = np.nan
    kernel = np.hanning(round(config.kernel_s / step_s) + 1)
    rows = convolve1d(rows, kernel / kernel.sum(), 0, mode='constant', cval=np.nan)
    rows = rows[:: len(kernel) // config.rows_per_kernel]
    return rows[np.isfinite(rows).all((1, 2))]
