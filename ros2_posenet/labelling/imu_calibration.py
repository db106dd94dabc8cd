"""Fits the IMU's delay and mounting rotation, by comparing its gyro with the motion capture."""

from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.config.labelling import ImuFitConfig
from ros2_posenet.geometry.pose import Pose, exp_rotation, log_rotation
from ros2_posenet.labelling.findings import Finding, Fit, ParameterBlock, conclude
from ros2_posenet.labelling.vehicle_track import VehicleTrack
from ros2_posenet.self_calibration.turns import (
    DELAY,
    NO_GRAVITY,
    ROTATION,
    Match,
    Turns,
    mean_deviation,
    shows_gravity,
)
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.sensors.transform import Transform
from ros2_posenet.util.arrays import Array, evenly_spaced, norm

IMU_DELAY = ParameterBlock('IMU delay', 'ms', DELAY, prior=300, negligible=0.5)
IMU_ROTATION = ParameterBlock('IMU mount rotation', 'deg', ROTATION, prior=10, negligible=0.1)
_BLOCKS = (IMU_DELAY, IMU_ROTATION)
_PRIORS = np.repeat([IMU_DELAY.prior / 1e3, np.radians(IMU_ROTATION.prior)], [1, 3])


@dataclass(frozen=True, eq=False)
class ImuCalibration:
    rig: Rig
    findings: list[Finding]
    problem: str = ''  # What is wrong with the IMU, if anything.


def in_priors(x: Array, covariance: Array) -> Fit:
    """Return the delay and the rotation of a fit to turns, in the units of their blocks."""
    size = len(_PRIORS)
    return Fit(x[:size] / _PRIORS, covariance[:size, :size] / np.outer(_PRIORS, _PRIORS))


def calibrate_imu(
    rig: Rig, imu: ImuSamples, track: VehicleTrack, config: ImuFitConfig
) -> ImuCalibration:
    assert rig.imu
    assert rig.vehicle_from_imu
    given = rig.vehicle_from_imu.pose
    imu = imu[np.unique(imu.stamp_ns, return_index=True)[1]]
    as_given = ImuCalibration(rig, conclude(Fit.prior(len(_PRIORS)), _BLOCKS)[1])
    if not shows_gravity(imu, config):
        return replace(as_given, problem=NO_GRAVITY)
    turns = _turns(imu, rig.imu.delay_s, given, track, config)
    if len(turns) < config.min_windows:
        return as_given
    start = _search_delay(turns, config)
    rotation_rad = mean_deviation(turns.seen)
    if start.residual_rad > config.max_residual_share * rotation_rad:
        problem = 'the gyro does not turn as the vehicle does; it must be in rad/s, on this vehicle'
        turns_enough = rotation_rad > config.min_rotation_rad
        return replace(as_given, problem=problem) if turns_enough else as_given

    # A mount that is far off, as one upside down, starts from the closed form, not from the rig.
    far_off = _is_far_off(turns, start, config)
    base = start.rotation if far_off else np.eye(3)
    x, findings = conclude(in_priors(*turns.refine(start, base, config)), _BLOCKS)
    correction = base @ exp_rotation(np.radians(IMU_ROTATION.of(x)))
    delay_s = round(rig.imu.delay_s + float(IMU_DELAY.of(x).item()) / 1e3, 6)
    update: dict[str, object] = {'imu': rig.imu.model_copy(update={'delay_s': delay_s})}
    if far_off or IMU_ROTATION.of(x).any():
        update['vehicle_from_imu'] = Transform.of(Pose(given.rotation @ correction, given.xyz))
    if far_off:
        of_delay, of_rotation = findings
        change_deg = np.degrees(log_rotation(correction))
        findings = [of_delay, replace(of_rotation, change=change_deg, verdict='corrected')]
    return ImuCalibration(rig.model_copy(update=update), findings)


def _turns(
    imu: ImuSamples,
    delay_s: float,
    vehicle_from_imu: Pose,
    track: VehicleTrack,
    config: ImuFitConfig,
) -> Turns:
    """Return the vehicle's turns, in the IMU's frame as the rig gives it."""
    sample_s = (imu.stamp_ns - imu.stamp_ns[0]) / 1e9 - delay_s
    first_s = sample_s[0] + config.search_reach_s
    last_s = sample_s[-1] - config.search_reach_s - config.window_s
    starts_s = np.arange(first_s, last_s, config.window_s)
    starts_s = starts_s[evenly_spaced(len(starts_s), config.max_windows)]
    bounds_s = np.add.outer(starts_s, (0, config.window_s))
    poses = track.at(imu.stamp_ns[0] + (bounds_s.ravel() * 1e9).astype(np.int64))
    in_vehicle = log_rotation((poses[::2].inverse() @ poses[1::2]).rotation)
    return Turns.of(bounds_s, in_vehicle @ vehicle_from_imu.rotation, sample_s, imu.gyro, config)


def _search_delay(turns: Turns, config: ImuFitConfig) -> Match:
    def penalised(match: Match) -> float:
        return match.residual_rad * (1 + config.delay_penalty_per_s * abs(match.delay_s))

    delays_s = np.arange(-config.search_reach_s, config.search_reach_s, config.search_step_s)
    return min((turns.match(delay_s) for delay_s in delays_s), key=penalised)


def _is_far_off(turns: Turns, best: Match, config: ImuFitConfig) -> bool:
    residual_rad = mean_deviation(turns.felt(best.delay_s) - turns.seen)
    fits_worse = residual_rad > config.far_off_ratio * best.residual_rad
    return bool(fits_worse and norm(log_rotation(best.rotation)) > config.far_off_rad)
