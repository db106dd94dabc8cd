"""Runs ahead of the filter, which stays at the last frame, to the IMU's newest sample."""

from dataclasses import dataclass

import numpy as np

from ros2_posenet.fusion import eskf
from ros2_posenet.fusion.eskf import FilterState
from ros2_posenet.fusion.fusion import Fusion
from ros2_posenet.geometry.pose import UPRIGHT_FROM_VALVE, Pose
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.stamps import seconds_to_ns

_UPRIGHT_JACOBIAN = np.kron(np.eye(2), UPRIGHT_FROM_VALVE.rotation)


@dataclass(frozen=True, eq=False)
class Odometry:
    time_ns: int
    upright_from_imu: Pose
    twist: Array  # Linear then angular velocity, in the IMU's frame.
    pose_covariance: Array
    twist_covariance: Array


class ImuPropagator:
    def __init__(self, fusion: Fusion) -> None:
        config = fusion.config.propagator
        self._fusion = fusion
        self._glide_ns = seconds_to_ns(config.glide_s)
        self._gyro_variance = config.gyro_bandwidth_hz * fusion.noise.gyro**2
        self._origin: FilterState | None = None  # The filter's state that this has set out from.
        self._state: FilterState | None = None
        self._covariances: tuple[Array, Array] | None = None  # None if it may not be published.

    def odometry(self) -> Odometry | None:
        """Return the IMU's motion at its newest sample, if that is known well enough."""
        state = self._propagate()
        if state is None or self._covariances is None:
            return None
        pose = state.valve_from_imu
        turn_rate = state.aligned(self._fusion.imu.newest)[:3] - state.gyro_bias
        twist = np.concatenate([state.velocity @ pose.rotation, turn_rate])
        return Odometry(state.time_ns, UPRIGHT_FROM_VALVE @ pose, twist, *self._covariances)

    def _propagate(self) -> FilterState | None:
        fusion = self._fusion
        if fusion.state is not self._origin:
            self._origin = self._state = fusion.state
        state = self._state
        time_ns = fusion.imu.newest_ns or 0
        if state is None or time_ns <= state.time_ns:
            return None
        if state is not self._origin and time_ns - state.time_ns < self._glide_ns:
            return eskf.glide(state, time_ns, fusion.imu.newest)
        if (steps := fusion.imu.steps(state.time_ns, time_ns)) is None:
            return None
        state, _ = fusion.propagate(state, time_ns, steps)
        self._state = state
        self._covariances = self._covariances_of(state) if fusion.coasted_fix(state) else None
        return state

    def _covariances_of(self, state: FilterState) -> tuple[Array, Array]:
        _, jacobian = eskf.observe_velocity(state)
        twist = self._gyro_variance * np.eye(6)
        twist[:3, :3] = jacobian @ state.covariance @ jacobian.T
        pose = _UPRIGHT_JACOBIAN @ self._fusion.pose_covariance(state) @ _UPRIGHT_JACOBIAN.T
        return pose, twist
