"""The IMU and the motion capture, with their noise and faults."""

from collections.abc import Callable

import numpy as np

from ros2_posenet.geometry.pose import Pose, exp_rotation, log_rotation
from ros2_posenet.sensors.imu import GRAVITY_M_S2
from ros2_posenet.util.arrays import Array

_MOCAP_SIGMA = np.r_[[0.0008] * 3, np.radians([0.08] * 3)]
# A MEMS IMU on a vibrating frame. Gyro, then accelerometer.
_NOISE_DENSITY = np.repeat([3e-4, 4e-3], 3)
_START_BIAS = np.repeat([0.005, 0.05], 3)
_BIAS_WALK = np.repeat([2e-5, 5e-4], 3)


def measure_imu(
    world_from_imu: Callable[[Array], Pose], time_s: Array, rng: np.random.Generator
) -> Array:
    """Return (N, 6) gyro and accelerometer readings at evenly spaced times. World z is up."""
    h = 1e-3
    period = time_s[1] - time_s[0]
    before, now, after = (world_from_imu(time_s + shift) for shift in (-h, 0, h))
    gyro = log_rotation((before.inverse() @ after).rotation) / (2 * h)
    force = (after.xyz - 2 * now.xyz + before.xyz) / h**2 + (0, 0, GRAVITY_M_S2)
    return np.c_[gyro, now.inverse().rotate(force)] + imu_errors(len(time_s), period, rng)


def imu_errors(count: int, period_s: float, rng: np.random.Generator) -> Array:
    """Return (count, 6): wandering biases and white noise."""
    white, walk = rng.standard_normal((2, count, 6))
    bias = rng.normal(0, _START_BIAS) + (walk * _BIAS_WALK * period_s**0.5).cumsum(0)
    return bias + white * _NOISE_DENSITY / period_s**0.5


def measure_poses(truth: Pose, rng: np.random.Generator) -> Pose:
    return truth.plus(rng.normal(0, _MOCAP_SIGMA, (len(truth), 6)))


def lose_tracking(
    poses: Pose, time_s: Array, gaps_per_minute: float, rng: np.random.Generator
) -> tuple[Pose, Array]:
    """Return the poses with gaps, some followed by flipped axes, and which are still sound."""
    lost, flipped = np.zeros((2, len(poses)), bool)
    rotation = poses.rotation.copy()
    for start in rng.uniform(time_s[0], time_s[-1], round(gaps_per_minute * np.ptp(time_s) / 60)):
        end = start + rng.uniform(0.2, 2.0)
        lost |= (time_s >= start) & (time_s < end)
        if rng.random() < 0.5:
            wrong = (time_s >= end) & (time_s < end + rng.uniform(0.2, 4.0))
            half_turn = exp_rotation(np.pi * np.eye(3)[rng.integers(3)])
            rotation[wrong] = poses.rotation[wrong] @ half_turn
            flipped |= wrong
    return Pose(rotation, poses.xyz).only(~lost), ~(lost | flipped)
