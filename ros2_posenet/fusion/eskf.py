"""An error-state Kalman filter (ESKF) for the IMU's motion in the valve frame.

The state is the IMU's position p, orientation R and velocity v, the biases bg and ba of the gyro
and the accelerometer, gravity g, which the valve frame need not be aligned with, and the small turn
m by which the IMU's axes are off those of its mount. With the readings turned by Exp(m) to w and a:

    p' = v        R' = R [w - bg]x        v' = R (a - ba) + g

The error of (p, R) is the delta (dp, dr) of Pose.plus, so the angle error lies in the valve frame:
R_true = Exp(dr) R. With the specific force f = R (a - ba), the error moves as

    dp' = dv        dr' = -R (dbg + [w]x dm)        dv' = -[f]x dr - R (dba + [a]x dm) + dg

`propagate` integrates that over a frame. A fix measures camera_from_valve = C T^-1, for the mount
C and T = (R, p). If Q is its rotation, its own error is

    -Q (dp + [p]x dr)  in position,  and  -Q dr  in angle.
"""

from dataclasses import dataclass

import numpy as np

from ros2_posenet.config.fusion import FilterNoise, StartConfig
from ros2_posenet.geometry.pose import Pose, exp_rotation, log_rotation, skew
from ros2_posenet.sensors.imu import GRAVITY_M_S2
from ros2_posenet.util.arrays import Array, norm

# The parts of the error state.
SIZE = 21
POSITION = slice(0, 3)
ANGLE = slice(3, 6)
VELOCITY = slice(6, 9)
GYRO_BIAS = slice(9, 12)
ACCEL_BIAS = slice(12, 15)
GRAVITY = slice(15, 18)
MISALIGNMENT = slice(18, 21)
POSE = slice(0, 6)
VECTORS = slice(6, 21)
_MOTION = slice(0, 9)
_BIASES = slice(9, 15)
_EYE3 = np.eye(3)
_EYE = np.eye(SIZE)


@dataclass(frozen=True, eq=False)
class FilterState:
    time_ns: int
    valve_from_imu: Pose
    vectors: Array  # The five below, end to end.
    covariance: Array

    @property
    def velocity(self) -> Array:
        return self.vectors[:3]

    @property
    def gyro_bias(self) -> Array:
        return self.vectors[3:6]

    @property
    def accel_bias(self) -> Array:
        return self.vectors[6:9]

    @property
    def gravity_in_valve(self) -> Array:
        return self.vectors[9:12]

    @property
    def misalignment(self) -> Array:
        return self.vectors[12:]

    def aligned(self, readings: Array) -> Array:
        """Turn (..., 6) readings of the gyro and the accelerometer to the mount's axes."""
        turned = readings.reshape(-1, 3) @ exp_rotation(self.misalignment).T
        return turned.reshape(readings.shape)

    def plus(self, delta: Array, covariance: Array) -> FilterState:
        pose = self.valve_from_imu.plus(delta[POSE])
        return FilterState(self.time_ns, pose, self.vectors + delta[VECTORS], covariance)

    def minus(self, other: FilterState) -> Array:
        return np.r_[self.valve_from_imu.minus(other.valve_from_imu), self.vectors - other.vectors]


def process_noise(noise: FilterNoise, misalignment_walk: float) -> Array:
    """Return the variance that each number of the error state gains in a second."""
    densities = [0, noise.gyro, noise.accel, noise.gyro_walk, noise.accel_walk, 0]
    return np.repeat([*densities, misalignment_walk], 3) ** 2


def start(
    time_ns: int,
    camera_from_valve: Pose,
    covariance: Array,
    camera_from_imu: Pose,
    accel: Array,
    config: StartConfig,
) -> FilterState:
    """Begin at a fix, taking the vehicle to be barely accelerating."""
    valve_from_imu = camera_from_valve.inverse() @ camera_from_imu
    vectors = np.r_[np.zeros(9), -valve_from_imu.rotate(accel), np.zeros(3)]
    sigmas = [0, 0, config.velocity, config.gyro_bias, config.accel_bias, config.gravity]
    sigmas.append(config.misalignment)
    state = FilterState(time_ns, valve_from_imu, vectors, np.diag(np.repeat(sigmas, 3) ** 2))
    state.covariance[POSE, POSE] = into_state(state, camera_from_imu, covariance)
    return state


def into_state(state: FilterState, camera_from_imu: Pose, covariance: Array) -> Array:
    """Turn a covariance of camera_from_valve into one of valve_from_imu."""
    _, jacobian = observe(state, camera_from_imu)
    inverse = np.linalg.inv(jacobian[:, POSE])
    return inverse @ covariance @ inverse.T


def inherit(new: FilterState, old: FilterState, config: StartConfig) -> FilterState:
    """Give a fresh start the vectors of an old state of the same moment, with more doubt."""
    new_from_old = new.valve_from_imu.rotation @ old.valve_from_imu.rotation.T
    turn = _EYE.copy()
    turn[VELOCITY, VELOCITY] = new_from_old
    turn[GRAVITY, GRAVITY] = new_from_old
    turn = turn[VECTORS, VECTORS]
    covariance = new.covariance.copy()
    turned = turn @ old.covariance[VECTORS, VECTORS] @ turn.T
    covariance[VECTORS, VECTORS] = config.inherited_variance * turned
    covariance[VELOCITY, VELOCITY] += config.inherited_velocity**2 * _EYE3
    covariance[MISALIGNMENT, MISALIGNMENT] += config.misalignment**2 * _EYE3  # It may be the cause.
    return FilterState(new.time_ns, new.valve_from_imu, turn @ old.vectors, covariance)


def remount(
    state: FilterState, earlier_ns: int, old_from_new: Pose, config: StartConfig
) -> FilterState:
    """Return the state of an IMU that is mounted a little differently from what was thought."""
    pose = state.valve_from_imu @ old_from_new
    moved = FilterState(state.time_ns - earlier_ns, pose, state.vectors, state.covariance)
    new = inherit(moved, state, config)
    tipped_gravity = GRAVITY_M_S2 * norm(log_rotation(old_from_new.rotation))
    for part in (ACCEL_BIAS, GRAVITY):  # They had made up for the old mount.
        new.covariance[part, part] += tipped_gravity**2 * _EYE3
    return new


def loosen(state: FilterState, camera_from_imu: Pose, covariance: Array) -> FilterState:
    """Add a covariance of camera_from_valve to the state's."""
    looser = state.covariance.copy()
    looser[POSE, POSE] += into_state(state, camera_from_imu, covariance)
    return FilterState(state.time_ns, state.valve_from_imu, state.vectors, looser)


def propagate(
    state: FilterState, time_ns: int, steps: Array, variances: Array
) -> tuple[FilterState, Array]:
    """Advance by (N, 7) steps: seconds, mean gyro, mean accel. They should span under 0.2 s.

    Also return the transition matrix, which takes the old state's error to the new one's.
    """
    seconds = steps[:, 0]
    readings = state.aligned(steps[:, 1:])
    turns = (readings[:, :3] - state.gyro_bias) * seconds[:, None]
    rotations = np.empty((len(steps) + 1, 3, 3))
    rotations[0] = state.valve_from_imu.rotation
    for n, turn in enumerate(turns):
        rotations[n + 1] = rotations[n] @ exp_rotation(turn)
    midpoints = (rotations[1:] + rotations[:-1]) / 2
    forces = (midpoints @ (readings[:, 3:] - state.accel_bias)[..., None])[..., 0]
    impulses = forces * seconds[:, None]
    dt = float(seconds.sum())
    remaining_s = dt - (seconds.cumsum() - seconds / 2)
    # The specific force, integrated once and twice.
    delta_velocity = impulses.sum(0)
    delta_position = remaining_s @ impulses
    gravity = state.gravity_in_valve
    position = state.valve_from_imu.xyz + state.velocity * dt + delta_position
    position += gravity * (dt * dt / 2)
    vectors = state.vectors.copy()
    vectors[:3] += delta_velocity + gravity * dt

    rotation_integral = (seconds @ midpoints.reshape(-1, 9)).reshape(3, 3)
    transition = _EYE.copy()
    transition[POSITION, ANGLE] = -skew(delta_position)
    transition[POSITION, VELOCITY] = _EYE3 * dt
    transition[POSITION, ACCEL_BIAS] = rotation_integral * (-dt / 2)
    transition[POSITION, GRAVITY] = _EYE3 * (dt * dt / 2)
    transition[ANGLE, GYRO_BIAS] = -rotation_integral
    transition[VELOCITY, ANGLE] = -skew(delta_velocity)
    transition[VELOCITY, GYRO_BIAS] = transition[VELOCITY, ANGLE] @ rotation_integral / -2
    transition[VELOCITY, ACCEL_BIAS] = -rotation_integral
    transition[VELOCITY, GRAVITY] = _EYE3 * dt
    # Over one frame, a misalignment acts as these biases do.
    as_biases = skew((seconds @ readings / dt).reshape(2, 3)).reshape(6, 3)
    transition[_MOTION, MISALIGNMENT] = transition[_MOTION, _BIASES] @ as_biases
    half_noise = np.diag(variances * (dt / 2))  # Half enters before the step, and half after.
    covariance = transition @ (state.covariance + half_noise) @ transition.T + half_noise
    return FilterState(time_ns, Pose(rotations[-1], position), vectors, covariance), transition


def glide(state: FilterState, time_ns: int, sample: Array) -> FilterState:
    """Advance the mean alone by a moment, on one reading."""
    dt = (time_ns - state.time_ns) / 1e9
    pose = state.valve_from_imu
    sample = state.aligned(sample)
    vectors = state.vectors.copy()
    vectors[:3] += (pose.rotation @ (sample[3:] - state.accel_bias) + state.gravity_in_valve) * dt
    rotation = pose.rotation @ exp_rotation((sample[:3] - state.gyro_bias) * dt)
    position = pose.xyz + (state.velocity + vectors[:3]) * (dt / 2)
    return FilterState(time_ns, Pose(rotation, position), vectors, state.covariance)


def observe(state: FilterState, camera_from_imu: Pose) -> tuple[Pose, Array]:
    """Return camera_from_valve, and its Jacobian over the state's error."""
    camera_from_valve = camera_from_imu @ state.valve_from_imu.inverse()
    rotation = camera_from_valve.rotation
    jacobian = np.zeros((6, SIZE))
    jacobian[:3, POSITION] = -rotation
    jacobian[:3, ANGLE] = -rotation @ skew(state.valve_from_imu.xyz)
    jacobian[3:, ANGLE] = -rotation
    return camera_from_valve, jacobian


def observe_velocity(state: FilterState) -> tuple[Array, Array]:
    """Return the velocity in the IMU's own frame, and its Jacobian."""
    imu_from_valve = state.valve_from_imu.rotation.T
    jacobian = np.zeros((3, SIZE))
    jacobian[:, VELOCITY] = imu_from_valve
    jacobian[:, ANGLE] = imu_from_valve @ skew(state.velocity)
    return imu_from_valve @ state.velocity, jacobian


def correct(state: FilterState, jacobian: Array, innovation: Array, noise: Array) -> FilterState:
    cross = jacobian @ state.covariance
    gain = np.linalg.solve(cross @ jacobian.T + noise, cross).T
    kept = _EYE - gain @ jacobian  # Joseph's form stays positive despite rounding.
    return state.plus(gain @ innovation, kept @ state.covariance @ kept.T + gain @ noise @ gain.T)
