"""A simulated BlueROV2 holds station on our estimate alone: python -m benchmarks.station"""

from collections import deque

import cv2
import numpy as np
import tyro

from benchmarks.common import Targets
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.geometry.pose import FORWARD_FROM_OPTICAL, UPRIGHT_FROM_VALVE, Pose
from ros2_posenet.model.valve_model import DEMO_MODEL, Model
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sensors.imu import GRAVITY_M_S2
from ros2_posenet.sim.render import Renderer
from ros2_posenet.sim.sensors import imu_errors
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.sim.vehicle import VEHICLE_FROM_CAMERA, VEHICLE_FROM_IMU
from ros2_posenet.util.arrays import Array

_HZ = 300  # Of the simulation's ticks.
_IMU_EVERY = _HZ // 50
_FRAME_EVERY = _HZ // 15
_LATENCY = round(0.15 * _HZ)
_SETTLE_S = 10
_BLACKOUT_PERIOD_S = 10
_BLACKOUT_S = 1
_START_OFFSET = np.array([-0.05, -0.05, 0.02, 0, 0, 0.05])
# Of the size published for the BlueROV2 Heavy: surge, sway, heave, roll, pitch, yaw.
_MASS = np.array([17.0, 24.2, 26.1, 0.28, 0.28, 0.28])  # With the water that it drags along.
_DRAG = np.array([4.0, 6.2, 5.2, 0.07, 0.07, 0.07])
_SQUARE_DRAG = np.array([18.2, 21.7, 37.0, 1.6, 1.6, 1.6])
_MAX_THRUST = np.array([85, 85, 120, 26, 14, 22])
_THRUST_LAG_S = 0.1
_LIFT_N = 2.0
_RIGHTING_NM = 2.3
_DRAG_ARM = np.array([-0.02, 0, -0.03])
_POLES = np.repeat([1.5, 2.25], 3)  # Of the controller, in rad/s.
# The body frame has the vehicle's axes, at the IMU.
_BODY_FROM_VEHICLE = Pose(np.eye(3), -VEHICLE_FROM_IMU.xyz)
_BODY_FROM_CAMERA = _BODY_FROM_VEHICLE @ VEHICLE_FROM_CAMERA
_BODY_FROM_IMU = _BODY_FROM_VEHICLE @ VEHICLE_FROM_IMU
_STATION = Pose(np.eye(3), np.array([-0.5, 0, 0])) @ FORWARD_FROM_OPTICAL
_BODY_ON_STATION = _STATION @ _BODY_FROM_CAMERA.inverse()


def _current(time_s: float) -> Array:
    """0.2 m/s across the panel, with gusts of up to half that."""
    gusts = np.sin(time_s * np.array([[0.31, 0.83], [0.47, 1.1], [0.37, 0.71]]) + [[0], [1], [2]])
    return np.array([0.05, 0.19, 0]) + gusts @ (0.035, 0.015) * (1, 1.5, 0.5)


class _Vehicle:
    """A rigid body in the valve frame, whose z is down."""

    def __init__(self, pose: Pose) -> None:
        self.pose = pose
        self._twist = np.zeros(6)
        self._thrust = np.zeros(6)

    def step(self, wanted: Array, time_s: float) -> Array:
        """Advance by one tick, and return what a perfect IMU would read."""
        possible = wanted.clip(-_MAX_THRUST, _MAX_THRUST)
        self._thrust += (possible - self._thrust) / (_THRUST_LAG_S * _HZ)
        rotation = self.pose.rotation
        angular_velocity = self._twist[3:]
        down = rotation[2]
        through_water = np.r_[(self._twist[:3] - _current(time_s)) @ rotation, angular_velocity]
        drag = -(_DRAG + _SQUARE_DRAG * np.abs(through_water)) * through_water
        moment = np.cross(_DRAG_ARM, drag[:3]) + _RIGHTING_NM * np.cross((0, 0, 1), down)
        acceleration = (self._thrust + drag + np.r_[-_LIFT_N * down, moment]) / _MASS
        self._twist = self._twist + np.r_[rotation @ acceleration[:3], acceleration[3:]] / _HZ
        self.pose = self.pose.plus(np.r_[self._twist[:3], rotation @ self._twist[3:]] / _HZ)
        specific_force = acceleration[:3] - GRAVITY_M_S2 * down
        return (np.array([angular_velocity, specific_force]) @ _BODY_FROM_IMU.rotation).ravel()


class _Pid:
    """Three equal poles on each axis. Without an estimate, only the integral keeps pushing."""

    def __init__(self) -> None:
        self._integral = np.zeros(6)

    def thrust(self, estimator: Estimator) -> Array:
        if (state := estimator.odometry()) is None:
            return self._integral
        body = UPRIGHT_FROM_VALVE.inverse() @ state.upright_from_imu @ _BODY_FROM_IMU.inverse()
        error = (_BODY_ON_STATION.minus(body).reshape(2, 3) @ body.rotation).ravel()
        twist = _BODY_FROM_IMU.rotate(state.twist.reshape(2, 3)).ravel()
        self._integral = self._integral + _MASS * _POLES**3 * error * _IMU_EVERY / _HZ
        return self._integral + _MASS * 3 * _POLES * (_POLES * error - twist)


def main(seconds: float = 70, seed: int = 90) -> None:
    """Hold the camera 0.5 m before the valve, in a current, with 1 s of black frames every 10 s."""
    estimator = Estimator(Model.load(DEMO_MODEL))
    renderer = Renderer(DiveSettings(seed=seed))
    vehicle = _Vehicle(_BODY_ON_STATION.plus(_START_OFFSET))
    pid = _Pid()
    wanted = np.zeros(6)
    ticks = round(seconds * _HZ)
    frames = deque[tuple[int, Frame]]()
    noise = imu_errors(ticks // _IMU_EVERY + 1, _IMU_EVERY / _HZ, np.random.default_rng(seed))
    cameras = []
    for tick in range(ticks):
        time_s = tick / _HZ
        camera = vehicle.pose @ _BODY_FROM_CAMERA
        sample = vehicle.step(wanted, time_s)
        cameras.append(camera)
        if tick % _FRAME_EVERY == 0:
            lit = time_s % _BLACKOUT_PERIOD_S < _BLACKOUT_PERIOD_S - _BLACKOUT_S
            image = renderer.picture(camera, time_s, np.zeros(2)) * np.uint8(lit)
            frames.append((tick, Frame(cv2.imencode('.jpg', image)[1].ravel(), Layout('jpeg'))))
        if frames and frames[0][0] + _LATENCY <= tick:
            taken, frame = frames.popleft()
            estimator.add_image(taken * 10**9 // _HZ, frame, renderer.camera)
        if tick % _IMU_EVERY == 0:
            estimator.add_imu(tick * 10**9 // _HZ, sample + noise[tick // _IMU_EVERY])
            wanted = pid.thrust(estimator)
    metres, degrees = Pose.stack(cameras[_SETTLE_S * _HZ :]).distance(_STATION)
    targets = Targets()
    targets.at_most('off station, RMS mm', 1e3 * np.sqrt(np.mean(metres**2)), 10)
    targets.at_most('off station, RMS deg', np.sqrt(np.mean(degrees**2)), 1)
    targets.note('off station, at most, mm', 1e3 * metres.max())
    targets.note('off station, at most, deg', degrees.max())
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
