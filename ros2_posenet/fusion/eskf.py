"""An error-state Kalman filter for the IMU's motion in the valve frame.

The state is the IMU's position p, orientation R and velocity v, the biases of the gyro and the
accelerometer, and gravity g, which the valve frame need not be aligned with. With readings w, a:

    p' = v      R' = R [w - gyro bias]x      v' = R (a - accel bias) + g

The error of (p, R) is the delta of Pose.plus, so the angle error lies in the valve frame.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from ros2_posenet.geometry.pose import Pose, exp_rotation, log_rotation, skew
from ros2_posenet.sensors.imu import GRAVITY_M_S2
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.settings import Settings

POSE = slice(0, 6)
POSITION, ANGLE, VELOCITY, GYRO_BIAS, ACCEL_BIAS, GRAVITY = (
    slice(n, n + 3) for n in range(0, 18, 3)
)
_EYE3 = np.eye(3)
_EYE = np.eye(18)
_START_SIGMA = np.repeat([0, 0, 0.5, 0.03, 0.2, 1.0], 3)
Positive = Annotated[float, Field(gt=0)]


class FilterNoise(Settings):
    """Densities, per root second. train_fusion tunes them; the defaults suit a shaken MEMS IMU."""

    gyro: Positive = 1e-3
    accel: Positive = 0.015
    gyro_walk: Positive = 5e-5
    accel_walk: Positive = 1e-3
    fix_scale: Positive = 1.0
    """By how much the filter widens a fix's sigmas."""

    @property
    def variances(self) -> Array:
        return np.repeat([0, self.gyro, self.accel, self.gyro_walk, self.accel_walk, 0], 3) ** 2


@dataclass(frozen=True, eq=False)
class FilterState:
    time_ns: int
    valve_from_imu: Pose
    rest: Array  # Velocity, gyro bias, accelerometer bias and gravity.
    covariance: Array

    @property
    def velocity(self) -> Array:
        return self.rest[:3]

    @property
    def gyro_bias(self) -> Array:
        return self.rest[3:6]

    def plus(self, delta: Array, covariance: Array) -> FilterState:
        pose = self.valve_from_imu.plus(delta[POSE])
        return FilterState(self.time_ns, pose, self.rest + delta[6:], covariance)

    def minus(self, other: FilterState) -> Array:
        return np.r_[self.valve_from_imu.minus(other.valve_from_imu), self.rest - other.rest]


def start(
    time_ns: int, fix: Pose, covariance: Array, camera_from_imu: Pose, accel: Array
) -> FilterState:
    """Begin at a fix of camera_from_valve, taking the vehicle to be barely accelerating."""
    valve_from_imu = fix.inverse() @ camera_from_imu
    rest = np.r_[np.zeros(9), -valve_from_imu.rotate(accel)]
    state = FilterState(time_ns, valve_from_imu, rest, np.diag(_START_SIGMA**2))
    state.covariance[POSE, POSE] = into_state(state, camera_from_imu, covariance)
    return state


def into_state(state: FilterState, camera_from_imu: Pose, covariance: Array) -> Array:
    """Turn a covariance of camera_from_valve into one of valve_from_imu."""
    back = np.linalg.inv(observe(state, camera_from_imu)[1][:, POSE])
    return back @ covariance @ back.T


def inherit(new: FilterState, old: FilterState) -> FilterState:
    """Give a fresh start what an old state of the same moment knew, with more doubt."""
    turn = np.eye(12)
    turn[:3, :3] = turn[9:, 9:] = new.valve_from_imu.rotation @ old.valve_from_imu.rotation.T
    covariance = new.covariance.copy()
    covariance[6:, 6:] = 2 * turn @ old.covariance[6:, 6:] @ turn.T
    covariance[VELOCITY, VELOCITY] += 0.1**2 * _EYE3
    return FilterState(new.time_ns, new.valve_from_imu, turn @ old.rest, covariance)


def remount(state: FilterState, earlier_ns: int, old_from_new: Pose) -> FilterState:
    """Return the state of an IMU that is mounted a little differently from what was thought."""
    pose = state.valve_from_imu @ old_from_new
    new = inherit(
        FilterState(state.time_ns - earlier_ns, pose, state.rest, state.covariance), state
    )
    tipped = GRAVITY_M_S2 * norm(log_rotation(old_from_new.rotation))
    for part in (ACCEL_BIAS, GRAVITY):  # They had made up for the old mount.
        new.covariance[part, part] += tipped**2 * _EYE3
    return new


def loosen(state: FilterState, camera_from_imu: Pose, covariance: Array) -> FilterState:
    """Add a covariance of camera_from_valve to the state's."""
    looser = state.covariance.copy()
    looser[POSE, POSE] += into_state(state, camera_from_imu, covariance)
    return FilterState(state.time_ns, state.valve_from_imu, state.rest, looser)


def propagate(
    state: FilterState, time_ns: int, steps: Array, variances: Array
) -> tuple[FilterState, Array]:
    """Advance by (N, 7) steps: seconds, mean gyro, mean accel. They should span under 0.2 s.

    Also returns how the error of the old state passes into that of the new.
    """
    seconds = steps[:, :1]
    turns = (steps[:, 1:4] - state.gyro_bias) * steps[:, :1]
    rotations = np.empty((len(steps) + 1, 3, 3))
    rotations[0] = state.valve_from_imu.rotation
    for n, turn in enumerate(turns):
        rotations[n + 1] = rotations[n] @ exp_rotation(turn)
    middle = (rotations[1:] + rotations[:-1]) / 2
    pushes = (middle @ (steps[:, 4:] - state.rest[6:9])[..., None])[..., 0] * seconds
    dt = float(seconds.sum())
    remaining = dt - (seconds.cumsum() - seconds[:, 0] / 2)
    push = pushes.sum(0)
    shove = remaining @ pushes
    gravity = state.rest[9:]
    position = state.valve_from_imu.xyz + state.velocity * dt + shove + gravity * (dt * dt / 2)
    rest = state.rest.copy()
    rest[:3] += push + gravity * dt

    swept = (seconds[:, 0] @ middle.reshape(-1, 9)).reshape(3, 3)
    transition = _EYE.copy()
    transition[POSITION, ANGLE] = -skew(shove)
    transition[VELOCITY, ANGLE] = -skew(push)
    transition[POSITION, VELOCITY] = transition[VELOCITY, GRAVITY] = _EYE3 * dt
    transition[POSITION, GRAVITY] = _EYE3 * (dt * dt / 2)
    transition[ANGLE, GYRO_BIAS] = transition[VELOCITY, ACCEL_BIAS] = -swept
    transition[POSITION, ACCEL_BIAS] = swept * (-dt / 2)
    transition[VELOCITY, GYRO_BIAS] = transition[VELOCITY, ANGLE] @ swept / -2
    half = np.diag(variances * (dt / 2))  # Noise enters half before the step and half after.
    covariance = transition @ (state.covariance + half) @ transition.T + half
    return FilterState(time_ns, Pose(rotations[-1], position), rest, covariance), transition


def glide(state: FilterState, time_ns: int, sample: Array) -> FilterState:
    """Advance the mean alone by a moment, on one reading."""
    dt = (time_ns - state.time_ns) / 1e9
    pose = state.valve_from_imu
    rest = state.rest.copy()
    rest[:3] += (pose.rotation @ (sample[3:] - rest[6:9]) + rest[9:]) * dt
    turned = pose.rotation @ exp_rotation((sample[:3] - state.gyro_bias) * dt)
    moved = Pose(turned, pose.xyz + (state.velocity + rest[:3]) * (dt / 2))
    return FilterState(time_ns, moved, rest, state.covariance)


def observe(state: FilterState, camera_from_imu: Pose) -> tuple[Pose, Array]:
    """Return camera_from_valve, and its 6x18 slope over the state's error."""
    camera_from_valve = camera_from_imu @ state.valve_from_imu.inverse()
    turn = camera_from_valve.rotation
    slope = np.zeros((6, 18))
    slope[:3, POSITION] = slope[3:, ANGLE] = -turn
    slope[:3, ANGLE] = -turn @ skew(state.valve_from_imu.xyz)
    return camera_from_valve, slope


def observe_velocity(state: FilterState) -> tuple[Array, Array]:
    """Return the velocity in the IMU's own frame, and its 3x18 slope."""
    back = state.valve_from_imu.rotation.T
    slope = np.zeros((3, 18))
    slope[:, VELOCITY] = back
    slope[:, ANGLE] = back @ skew(state.velocity)
    return back @ state.velocity, slope


def correct(state: FilterState, slope: Array, innovation: Array, noise: Array) -> FilterState:
    cross = slope @ state.covariance
    gain = np.linalg.solve(cross @ slope.T + noise, cross).T
    kept = _EYE - gain @ slope  # Joseph's form stays positive despite rounding.
    return state.plus(gain @ innovation, kept @ state.covariance @ kept.T + gain @ noise @ gain.T)
