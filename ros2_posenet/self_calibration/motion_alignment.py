"""Puts an IMU's samples on a camera's clock, and finds its mount, from the turns that both share.

The search gives the offset in one piece of the video. The fit then grows outward from there, so
that it follows a drifting clock, and leaves out what contradicts it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.config.inertial import AlignmentConfig
from ros2_posenet.geometry.pose import (
    FORWARD_FROM_OPTICAL,
    UPRIGHT_FROM_VALVE,
    exp_rotation,
    log_rotation,
    nearest_rotation,
)
from ros2_posenet.geometry.robust import median_sigma
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.self_calibration.clock_search import TOO_SHORT, NoMatchError, find_offset
from ros2_posenet.self_calibration.turns import BIAS, DELAY, DRIFT, ROTATION, Turns
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.arrays import Array, evenly_spaced, norm
from ros2_posenet.util.errors import DataError

# A camera that looks ahead, and an IMU with x forward, y left and z up.
USUAL_CAMERA_FROM_IMU = (UPRIGHT_FROM_VALVE @ FORWARD_FROM_OPTICAL).inverse()
_TIE_BREAK = 1e-6


@dataclass(frozen=True, eq=False)
class MotionAlignment:
    imu: ImuSamples  # On the camera's clock. Only those near its frames that do not contradict it.
    offset_s: float  # How far the IMU's clock is ahead, where the fit began.
    drift: float  # How much faster it runs, in seconds a second.
    camera_from_imu: Array  # A rotation.
    gyro_bias: Array
    covariance: Array  # Of the offset, and of the rotation about the IMU's axes.
    one_axis: bool  # Whether all turning was about one axis, so that the mount about it is assumed.
    noise_rad: float  # Of a turn, about each axis.
    disagreeing_s: float  # For how long the gyro contradicts the camera.

    @property
    def offset_sigma_s(self) -> float:
        return math.sqrt(self.covariance[DELAY, DELAY].item())

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.one_axis:
            notes.append(
                "the camera turns about one axis only, so the IMU's mount about it is assumed; "
                'roll or pitch a little while filming'
            )
        if self.disagreeing_s:
            notes.append(
                f'for {self.disagreeing_s:.0f} s the gyro does not turn as the camera does, as '
                'after a cut in the video; those samples are left out'
            )
        return notes


@dataclass(frozen=True, eq=False)
class _Fit:
    sample_s: Array  # On the camera's clock.
    rotation: Array
    bias: Array
    covariance: Array
    noise_rad: float


def align_log(
    camera: Trajectory, log: ImuSamples, rig: Rig, name: str, config: AlignmentConfig
) -> MotionAlignment:
    """Align the rig's imu.file with the recording of this name, or say why that cannot be done."""
    assert rig.imu
    try:
        return align_by_motion(camera, log, rig, config)
    except NoMatchError as cause:
        raise DataError(
            f'{rig.imu.file} cannot be aligned with {name}: {cause}. Give the log of the same '
            'dive, best at 25 Hz or more, and 20 s or more of varied turning, uncut and at its '
            'true frame rate. Or leave imu out of the rig file.'
        ) from None


def align_by_motion(
    camera: Trajectory, imu: ImuSamples, rig: Rig, config: AlignmentConfig
) -> MotionAlignment:
    """`camera` is world_from_camera, at any scale, with missing poses. Raises NoMatchError."""
    in_log = bool(rig.imu and rig.imu.file)
    camera = camera[camera.poses.valid].ordered()
    imu = imu[np.unique(imu.stamp_ns, return_index=True)[1]]
    if len(camera) < config.min_windows:
        raise NoMatchError(TOO_SHORT.format(config.min_overlap_s))
    zero_ns = camera.stamp_ns[0]
    camera = replace(camera, stamp_ns=camera.stamp_ns - zero_ns)
    given_s = (imu.stamp_ns - zero_ns) / 1e9
    offset_s, centre_s = find_offset(camera, given_s, imu.gyro, in_log, config)
    duration_s = camera.stamp_ns[-1] / 1e9
    near = np.abs(given_s - offset_s - duration_s / 2) < duration_s / 2 + config.piece_s
    imu = imu[near]
    given_s = given_s[near]

    bounds_s, seen = _turns_between_frames(camera, config)
    turns = Turns.of(bounds_s, seen, given_s - offset_s, imu.gyro, config)
    blocks: Array = np.empty(0)
    reach_s = config.piece_s / 2
    for _ in range(2 + max(math.ceil(math.log(duration_s / reach_s, config.growth)), 0)):
        start_s = turns.bounds_s[:, 0]
        within = np.abs(start_s - centre_s) < reach_s
        used = turns[within & ~np.isin(start_s // config.block_s, blocks)]
        fit = _fit(used, in_log, config)
        turns = Turns.of(bounds_s, seen, fit.sample_s, imu.gyro, config)
        blocks = _disagreeing_blocks(turns, fit, config)
        reach_s *= config.growth

    aligned = replace(imu, stamp_ns=zero_ns + (fit.sample_s * 1e9).round().astype(np.int64))
    guess = (rig.camera_from_imu or USUAL_CAMERA_FROM_IMU).rotation
    assumed = _assumed_mount(used, fit.noise_rad, guess, config)
    drift, offset_s = np.polyfit(fit.sample_s - centre_s, given_s - fit.sample_s, 1)
    return MotionAlignment(
        imu=aligned[~np.isin(fit.sample_s // config.block_s, blocks)],
        offset_s=float(offset_s),
        drift=float(drift),
        camera_from_imu=fit.rotation if assumed is None else assumed,
        gyro_bias=fit.bias,
        covariance=fit.covariance[: ROTATION.stop, : ROTATION.stop],
        one_axis=assumed is not None,
        noise_rad=fit.noise_rad,
        disagreeing_s=len(blocks) * config.block_s,
    )


def _turns_between_frames(camera: Trajectory, config: AlignmentConfig) -> tuple[Array, Array]:
    """Return windows that begin and end on frames, which spares interpolation, and their turns."""
    time_s = camera.stamp_ns / 1e9
    knots = np.unique(time_s // config.window_s, return_index=True)[1]
    bounds_s = np.c_[time_s[knots[:-1]], time_s[knots[1:]]]
    poses = camera.poses[knots]
    seen = log_rotation((poses[:-1].inverse() @ poses[1:]).rotation)
    whole = np.diff(time_s[knots]) < config.window_s + config.max_pose_gap_s
    return bounds_s[whole], seen[whole]


def _fit(turns: Turns, drifts: bool, config: AlignmentConfig) -> _Fit:
    if len(turns) < config.min_windows:
        raise NoMatchError(TOO_SHORT.format(config.min_overlap_s))
    turns = turns[evenly_spaced(len(turns), config.max_windows)]
    match = turns.match()
    x, covariance = turns.refine(match, match.rotation, config, config.drift_prior * drifts)
    pivot_s = turns.bounds_s.mean()
    sample_s = pivot_s + (turns.sample_s - x[DELAY] - pivot_s) / (1 + x[DRIFT])
    rotation = match.rotation @ exp_rotation(x[ROTATION])
    missed = replace(turns, sample_s=sample_s).felt(bias=x[BIAS]) @ rotation.T - turns.seen
    noise_rad = max(float(median_sigma(missed)), config.min_sigma_rad)
    return _Fit(sample_s, rotation, x[BIAS], covariance, noise_rad)


def _disagreeing_blocks(turns: Turns, fit: _Fit, config: AlignmentConfig) -> Array:
    """Return the numbers of the blocks of time in which the gyro often misses the camera."""
    missed = norm(turns.felt(bias=fit.bias) @ fit.rotation.T - turns.seen)
    limit = np.maximum(config.max_miss * norm(turns.seen), config.block_sigmas * fit.noise_rad)
    blocks, block = np.unique(turns.bounds_s[:, 0] // config.block_s, return_inverse=True)
    return blocks[np.bincount(block, missed > limit) > config.block_share * np.bincount(block)]


def _assumed_mount(
    turns: Turns, noise_rad: float, guess: Array, config: AlignmentConfig
) -> Array | None:
    """Where the turns have one axis only, return the mount nearest the guess that fits them."""
    felt = turns.felt()
    seen_axes, values, felt_axes = np.linalg.svd(turns.seen.T @ (felt - felt.mean(0)))
    firmness = values[1:].sum()
    # The second term is what the two noises would correlate by chance.
    torque = noise_rad * math.sqrt(firmness + len(turns) * noise_rad**2)
    if torque < firmness * math.radians(config.max_mount_sigma_deg):
        return None
    return nearest_rotation(np.outer(seen_axes[:, 0], felt_axes[0]) + _TIE_BREAK * guess)
