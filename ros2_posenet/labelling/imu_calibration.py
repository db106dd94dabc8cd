"""Fits the IMU's delay and mounting rotation, by comparing its gyro with the motion capture."""

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import least_squares

from ros2_posenet.geometry.pose import Pose, exp_rotation, log_rotation
from ros2_posenet.labelling.cleaning import VehicleTrack
from ros2_posenet.labelling.findings import Finding, Fit, Group, conclude
from ros2_posenet.sensors.imu import GRAVITY_M_S2, ImuSamples
from ros2_posenet.sensors.rig import Rig, Transform
from ros2_posenet.util.arrays import Array, evenly_spaced, norm

_DELAY = Group('IMU delay', 'ms', slice(0, 1), prior=300, negligible=0.5)
_TURN = Group('IMU mount rotation', 'deg', slice(1, 4), prior=10, negligible=0.1)
_BIAS_PRIOR = 0.1  # rad/s
_WINDOW_S = 0.4
_REACH_S = 1.5


def calibrate_imu(rig: Rig, imu: ImuSamples, track: VehicleTrack) -> tuple[Rig, list[Finding], str]:
    """Return the calibrated rig, the findings, and what is wrong with the IMU, if anything."""
    assert rig.imu
    assert rig.vehicle_from_imu
    given = rig.vehicle_from_imu.pose
    imu = imu[np.unique(imu.stamp_ns, return_index=True)[1]]
    unknown = conclude(Fit(np.zeros(4), np.eye(4)), [_DELAY, _TURN])[1]
    if not 0.7 < np.median(norm(imu.accel)) / GRAVITY_M_S2 < 1.3:
        return rig, unknown, 'the accelerometer does not read about 9.8; it must be raw, in m/s^2'
    seconds = (imu.stamp_ns - imu.stamp_ns[0]) / 1e9 - rig.imu.delay_s
    starts = np.arange(seconds[0] + _REACH_S, seconds[-1] - _REACH_S - _WINDOW_S, _WINDOW_S)
    ends = starts[evenly_spaced(len(starts), 3000), None] + (0, _WINDOW_S)
    poses = track.at(imu.stamp_ns[0] + (ends.ravel() * 1e9).astype(np.int64))
    turns = log_rotation((poses[::2].inverse() @ poses[1::2]).rotation)
    silences = np.r_[0, np.cumsum(np.diff(seconds) > max(0.1, 3 * np.median(np.diff(seconds))))]
    heard = np.ptp(np.interp(np.add(ends, (-0.4, 0.4)), seconds, silences), axis=1) == 0
    usable = np.isfinite(turns[:, 0]) & heard
    if usable.sum() < 12:
        return rig, unknown, ''
    # In the IMU's frame as given.
    turns = turns[usable] @ given.rotation
    ends = ends[usable]
    angle = cumulative_trapezoid(imu.gyro, seconds, axis=0, initial=0)

    def felt(delay_s: float) -> Array:
        at = np.stack([np.interp(ends + delay_s, seconds, axis) for axis in angle.T], -1)
        return at[:, 1] - at[:, 0]

    centred = turns - turns.mean(0)
    delays = np.arange(-_REACH_S, _REACH_S, 0.02)
    fits = [_align(felt(delay), centred) for delay in delays]
    best = int(
        np.argmin([miss * (1 + 0.1 * abs(d)) for (_, miss), d in zip(fits, delays, strict=True)])
    )
    turn, miss = fits[best]
    if miss > 0.5 * (signal := float(np.mean(norm(centred)))):
        problem = 'the gyro does not turn as the vehicle does; it must be in rad/s, on this vehicle'
        return rig, unknown, problem if signal > 0.01 else ''
    # A mount that is far off, as one upside down, starts from the closed form, not from the rig.
    as_given = felt(delays[best]) - turns
    far_off = (
        np.mean(norm(as_given - as_given.mean(0))) > 3 * miss and norm(log_rotation(turn)) > 0.5
    )
    base = turn if far_off else np.eye(3)

    def rotation(x: Array) -> Array:
        return base @ exp_rotation(np.radians(x[_TURN.columns] * _TURN.prior))

    def residual(x: Array) -> Array:
        gyro = felt(x[0] * _DELAY.prior / 1e3) - x[4:] * _BIAS_PRIOR * _WINDOW_S
        return np.r_[(gyro @ rotation(x).T - turns).ravel() / max(miss / 1.6, 1e-5), x]

    start = np.r_[delays[best] * 1e3 / _DELAY.prior, np.zeros(6)]
    # As an offset from zero: SciPy's first step is only as long as its start, however tiny.
    fit = least_squares(lambda dx: residual(start + dx), 0 * start, loss='soft_l1', f_scale=3.0)
    fit.x += start
    covariance = np.linalg.inv(fit.jac.T @ fit.jac)[:4, :4]
    x, findings = conclude(Fit(fit.x[:4], covariance), [_DELAY, _TURN])
    update: dict[str, object] = {}
    if far_off or x[_TURN.columns].any():
        update['vehicle_from_imu'] = Transform.of(Pose(given.rotation @ rotation(x), given.xyz))
    if far_off:
        change = np.degrees(log_rotation(rotation(x)))
        findings[1] = Finding(_TURN.name, _TURN.unit, change, findings[1].sigma, 'corrected')
    delay_s = round(rig.imu.delay_s + float(x[0]) * _DELAY.prior / 1e3, 6)
    update['imu'] = rig.imu.model_copy(update={'delay_s': delay_s})
    return rig.model_copy(update=update), findings, ''


def _align(felt: Array, centred: Array) -> tuple[Array, float]:
    """Return the rotation that best takes one set of turns to the other, and the mean miss."""
    felt = felt - felt.mean(0)
    u, _, vt = np.linalg.svd(centred.T @ felt)
    turn = u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt
    return turn, float(np.mean(norm(felt @ turn.T - centred)))
