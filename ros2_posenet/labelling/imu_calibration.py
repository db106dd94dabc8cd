"""Fits the IMU's delay and mounting rotation, by comparing its gyro with the motion capture.

Over each short window, the integrated gyro should equal the vehicle's rotation vector. A grid
search over the delay, with the rotation in closed form (Kabsch), starts a robust fit of the delay,
the rotation and the gyro's bias.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import least_squares

from ros2_posenet.config.labelling import ImuFitConfig
from ros2_posenet.geometry.pose import Pose, exp_rotation, log_rotation
from ros2_posenet.labelling.findings import Finding, Fit, ParameterBlock, conclude
from ros2_posenet.labelling.vehicle_track import VehicleTrack
from ros2_posenet.sensors.imu import GRAVITY_M_S2, ImuSamples
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.sensors.transform import Transform
from ros2_posenet.util.arrays import Array, evenly_spaced, norm

IMU_DELAY = ParameterBlock('IMU delay', 'ms', slice(0, 1), prior=300, negligible=0.5)
_ROTATION = ParameterBlock('IMU mount rotation', 'deg', slice(1, 4), prior=10, negligible=0.1)
_BLOCKS = (IMU_DELAY, _ROTATION)
_SIZE = 4  # Of those. The gyro's bias follows them in the fit.
_MEAN_NORM_PER_SIGMA = 1.6  # Of a normal vector in three dimensions.


@dataclass(frozen=True, eq=False)
class ImuCalibration:
    rig: Rig
    findings: list[Finding]
    problem: str = ''  # What is wrong with the IMU, if anything.


@dataclass(frozen=True, eq=False)
class _Windows:
    """Rotation vectors over short windows, in the IMU's frame as the rig gives it."""

    bounds_s: Array  # (N, 2)
    by_mocap: Array
    sample_s: Array
    gyro_integral: Array  # At `sample_s`.

    def by_gyro(self, delay_s: float) -> Array:
        bounds_s = self.bounds_s + delay_s
        angles = [np.interp(bounds_s, self.sample_s, axis) for axis in self.gyro_integral.T]
        return np.diff(np.stack(angles, -1), axis=1)[:, 0]


@dataclass(frozen=True, eq=False)
class _Alignment:
    delay_s: float
    rotation: Array
    residual_rad: float  # The mean.


def calibrate_imu(
    rig: Rig, imu: ImuSamples, track: VehicleTrack, config: ImuFitConfig
) -> ImuCalibration:
    assert rig.imu
    assert rig.vehicle_from_imu
    given = rig.vehicle_from_imu.pose
    imu = imu[np.unique(imu.stamp_ns, return_index=True)[1]]
    as_given = ImuCalibration(rig, conclude(Fit.prior(_SIZE), _BLOCKS)[1])
    if not abs(np.median(norm(imu.accel)) / GRAVITY_M_S2 - 1) < config.gravity_tolerance:
        problem = 'the accelerometer does not read about 9.8; it must be raw, in m/s^2'
        return replace(as_given, problem=problem)
    windows = _windows(imu, rig.imu.delay_s, given, track, config)
    if len(windows.by_mocap) < config.min_windows:
        return as_given
    start = _search_delay(windows, config)
    rotation_rad = _mean_deviation(windows.by_mocap)
    if start.residual_rad > config.max_residual_share * rotation_rad:
        problem = 'the gyro does not turn as the vehicle does; it must be in rad/s, on this vehicle'
        turns_enough = rotation_rad > config.min_rotation_rad
        return replace(as_given, problem=problem) if turns_enough else as_given

    # A mount that is far off, as one upside down, starts from the closed form, not from the rig.
    far_off = _is_far_off(windows, start, config)
    base = start.rotation if far_off else np.eye(3)
    x, findings = conclude(_refine(windows, start, base, config), _BLOCKS)
    correction = _rotation(base, x)
    delay_s = round(rig.imu.delay_s + _delay_s(x), 6)
    update: dict[str, object] = {'imu': rig.imu.model_copy(update={'delay_s': delay_s})}
    if far_off or _ROTATION.of(x).any():
        update['vehicle_from_imu'] = Transform.of(Pose(given.rotation @ correction, given.xyz))
    if far_off:
        of_delay, of_rotation = findings
        change_deg = np.degrees(log_rotation(correction))
        findings = [of_delay, replace(of_rotation, change=change_deg, verdict='corrected')]
    return ImuCalibration(rig.model_copy(update=update), findings)


def _windows(
    imu: ImuSamples,
    delay_s: float,
    vehicle_from_imu: Pose,
    track: VehicleTrack,
    config: ImuFitConfig,
) -> _Windows:
    """Return those in which neither sensor has a gap."""
    sample_s = (imu.stamp_ns - imu.stamp_ns[0]) / 1e9 - delay_s
    first_s = sample_s[0] + config.search_reach_s
    last_s = sample_s[-1] - config.search_reach_s - config.window_s
    starts_s = np.arange(first_s, last_s, config.window_s)
    starts_s = starts_s[evenly_spaced(len(starts_s), config.max_windows)]
    bounds_s = np.add.outer(starts_s, (0, config.window_s))
    poses = track.at(imu.stamp_ns[0] + (bounds_s.ravel() * 1e9).astype(np.int64))
    in_vehicle = log_rotation((poses[::2].inverse() @ poses[1::2]).rotation)

    steps_s = np.diff(sample_s)
    gaps = steps_s > max(config.min_gap_s, config.gap_periods * np.median(steps_s))
    widened_s = np.add(bounds_s, (-config.gap_margin_s, config.gap_margin_s))
    gaps_before = np.interp(widened_s, sample_s, np.r_[0, np.cumsum(gaps)])
    usable = np.isfinite(in_vehicle[:, 0]) & (gaps_before[:, 0] == gaps_before[:, 1])
    gyro_integral = cumulative_trapezoid(imu.gyro, sample_s, axis=0, initial=0)
    in_imu = in_vehicle[usable] @ vehicle_from_imu.rotation
    return _Windows(bounds_s[usable], in_imu, sample_s, gyro_integral)


def _mean_deviation(vectors: Array) -> float:
    return float(np.mean(norm(vectors - vectors.mean(0))))


def _search_delay(windows: _Windows, config: ImuFitConfig) -> _Alignment:
    def penalised(alignment: _Alignment) -> float:
        return alignment.residual_rad * (1 + config.delay_penalty_per_s * abs(alignment.delay_s))

    delays_s = np.arange(-config.search_reach_s, config.search_reach_s, config.search_step_s)
    return min((_align(windows, delay_s) for delay_s in delays_s), key=penalised)


def _align(windows: _Windows, delay_s: float) -> _Alignment:
    """Kabsch's algorithm. Centring takes out the gyro's bias."""
    by_gyro = windows.by_gyro(delay_s)
    by_gyro -= by_gyro.mean(0)
    u, _, vt = np.linalg.svd(windows.by_mocap.T @ by_gyro)
    rotation = u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt
    return _Alignment(delay_s, rotation, _mean_deviation(by_gyro @ rotation.T - windows.by_mocap))


def _is_far_off(windows: _Windows, best: _Alignment, config: ImuFitConfig) -> bool:
    residual_rad = _mean_deviation(windows.by_gyro(best.delay_s) - windows.by_mocap)
    fits_worse = residual_rad > config.far_off_ratio * best.residual_rad
    return bool(fits_worse and norm(log_rotation(best.rotation)) > config.far_off_rad)


def _delay_s(x: Array) -> float:
    return float(IMU_DELAY.of(x).item()) / 1e3


def _rotation(base: Array, x: Array) -> Array:
    return base @ exp_rotation(np.radians(_ROTATION.of(x)))


def _refine(windows: _Windows, alignment: _Alignment, base: Array, config: ImuFitConfig) -> Fit:
    sigma_rad = max(alignment.residual_rad / _MEAN_NORM_PER_SIGMA, config.min_sigma_rad)
    start = np.zeros(_SIZE + 3)
    start[IMU_DELAY.columns] = alignment.delay_s * 1e3 / IMU_DELAY.prior

    # Of an offset from the start: SciPy's first step is only as long as its start, however tiny.
    def residuals(offset: Array) -> Array:
        x = start + offset
        bias_rad = x[_SIZE:] * config.bias_prior_rad_s * config.window_s
        by_gyro = (windows.by_gyro(_delay_s(x)) - bias_rad) @ _rotation(base, x).T
        return np.r_[(by_gyro - windows.by_mocap).ravel() / sigma_rad, x]  # x is the prior's.

    zero = np.zeros_like(start)
    result = least_squares(residuals, zero, loss='soft_l1', f_scale=config.soft_l1_sigmas)
    covariance = np.linalg.inv(result.jac.T @ result.jac)
    return Fit((start + result.x)[:_SIZE], covariance[:_SIZE, :_SIZE])
