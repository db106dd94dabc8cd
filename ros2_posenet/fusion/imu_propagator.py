"""Runs ahead of the filter, which stays at the last frame, to the IMU's newest sample."""

from dataclasses import dataclass

import numpy as np

from ros2_posenet.fusion import eskf
from ros2_posenet.fusion.fusion import Fusion
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.arrays import Array

# The valve frame turned z-up: x into the panel, y left, z up.
UPRIGHT_FROM_VALVE = Pose(np.diag([1.0, -1, -1]), np.zeros(3))
_UPRIGHT = np.kron(np.eye(2), UPRIGHT_FROM_VALVE.rotation)
_GLIDE_NS = 32_000_000  # For this long the covariance is kept, which spares a fast IMU's cost.


@dataclass(frozen=True, eq=False)
class Odometry:
    time_ns: int
    upright_from_imu: Pose
    twist: Array  # Linear then angular velocity, in the IMU's frame.
    pose_covariance: Array
    twist_covariance: Array


class ImuPropagator:
    def __init__(self, fusion: Fusion) -> None:
        self._fusion = fusion
        self._base: eskf.FilterState | None = None  # The filter's state that this has set out from.
        self._state: eskf.FilterState | None = None
        self._covariances: tuple[Array, Array] | None = None  # None if the state is not trusted.

    def odometry(self) -> Odometry | None:
        """Return the IMU's motion at its newest sample, if that is known well enough."""
        fusion = self._fusion
        imu = self._fusion.imu
        if fusion.best is not self._base:
            self._base = self._state = fusion.best
        if (state := self._state) is None or (time_ns := imu.newest_ns or 0) <= state.time_ns:
            return None
        if state is not self._base and time_ns - state.time_ns < _GLIDE_NS:
            state = eskf.glide(state, time_ns, imu.newest)
        elif (steps := imu.steps(state.time_ns, time_ns)) is not None:
            state = self._state = fusion.propagate(state, time_ns, steps)[0]
            self._covariances = self._spread(state) if fusion.trusted(state) else None
        else:
            return None
        if self._covariances is None:
            return None
        pose = state.valve_from_imu
        rate = imu.newest[:3] - state.gyro_bias
        twist = np.concatenate([state.velocity @ pose.rotation, rate])
        return Odometry(time_ns, UPRIGHT_FROM_VALVE @ pose, twist, *self._covariances)

    def _spread(self, state: eskf.FilterState) -> tuple[Array, Array]:
        slope = eskf.observe_velocity(state)[1]
        twist = np.diag([0, 0, 0, *[100 * self._fusion.noise.gyro**2] * 3])
        twist[:3, :3] = slope @ state.covariance @ slope.T
        return _UPRIGHT @ self._fusion.pose_covariance(state) @ _UPRIGHT.T, twist
