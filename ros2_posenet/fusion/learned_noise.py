"""What the fusion LSTM is told, and what its answer means. All zeros leaves the filter as tuned."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ros2_posenet.fusion.eskf import FilterState
from ros2_posenet.localization.results import Fix
from ros2_posenet.util.arrays import Array, norm

FEATURES = 29
MEMORY = 32
OUTPUTS = 18
# Both in units of the fix's own sigmas.
FIX_BIAS = slice(0, 6)
FIX_LOG_SCALE = slice(6, 12)
VELOCITY_CHANGE = slice(12, 15)
VELOCITY_LOG_SCALE = slice(15, 18)
# m/s. At that sigma the filter ignores the advice.
VELOCITY_UNIT = 0.1
VELOCITY_SIGMA = 3.0
# (features, hidden, cell) -> (advice, hidden, cell), each with a batch axis of one.
Step = Callable[[Array, Array, Array], list[Array]]


@dataclass(frozen=True, eq=False)
class FilterSnapshot:
    """What the filter knows as a frame comes in."""

    state: FilterState  # Carried to the frame, before any correction.
    steps: Array  # Of the IMU, since the frame before.
    fix: Fix | None
    surprise: Array  # The fix less the prediction, in sigmas.
    blind_s: float
    last_velocity: Array  # In the IMU's frame, at the last fix.

    def features(self) -> Array:
        row = np.zeros((1, FEATURES), np.float32)
        imu = self.steps[:, 1:]
        mean = imu.mean(0)
        shake = np.ptp(imu, axis=0)
        gravity = self.state.rest[9:] @ self.state.valve_from_imu.rotation
        row[0, :3] = 5 * (mean[:3] - self.state.gyro_bias)
        row[0, 3:6] = 3 * (mean[3:] - self.state.rest[6:9] + gravity)
        row[0, 6:9] = self.last_velocity / VELOCITY_UNIT
        row[0, 9:13] = 10 * self.steps[:, 0].sum(), self.blind_s, norm(shake[:3]), norm(shake[3:])
        if fix := self.fix:
            range_m = norm(fix.camera_from_valve.xyz)
            row[0, 13:17] = 1, fix.matches / 100, fix.match_share, range_m
            row[0, 17:23] = self.surprise / 2
            row[0, 23:] = np.log(fix.random_covariance.diagonal() * 1e7) / 4
        return np.arcsinh(row)


class LearnedNoiseModel:
    """Runs the LSTM one frame at a time."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self.reset()

    def reset(self) -> None:
        self._memory = [np.zeros((1, MEMORY), np.float32)] * 2

    def advise(self, moment: FilterSnapshot) -> Array:
        advice, *self._memory = self._step(moment.features(), *self._memory)
        return advice[0].astype(float)
