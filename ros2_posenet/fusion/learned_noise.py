"""The LSTM that corrects the filter's noise: what it is told, and what its output means.

An output of zeros leaves the filter as tuned. A stored network depends on every number here. To
change its inputs, add a version to FEATURE_VERSIONS and leave the old one as it is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

import numpy as np

from ros2_posenet.fusion.eskf import FilterState
from ros2_posenet.localization.results import Fix
from ros2_posenet.util.arrays import Array, norm

LATEST_FEATURES: Final = 1  # The version that train_fusion trains on.
FEATURES = 29  # How many that has.
MEMORY = 32
OUTPUTS = 18
FIX_BIAS = slice(0, 6)  # In units of the fix's own sigmas.
FIX_LOG_SCALE = slice(6, 12)  # Of the fix's noise.
VELOCITY_CHANGE = slice(12, 15)  # Since the last fix, in VELOCITY_UNIT.
VELOCITY_LOG_SCALE = slice(15, 18)  # Of VELOCITY_SIGMA.
VELOCITY_UNIT = 0.1  # m/s
VELOCITY_SIGMA = 3.0  # m/s. The filter all but ignores a velocity with this sigma.
# (features, hidden, cell) -> (output, hidden, cell), each with a batch axis of one.
Step = Callable[[Array, Array, Array], list[Array]]


@dataclass(frozen=True, eq=False)
class FilterSnapshot:
    """What the filter knows as a frame comes in."""

    state: FilterState  # Propagated to the frame, before any correction.
    steps: Array  # Of the IMU, since the frame before.
    fix: Fix | None
    normalised_innovation: Array
    blind_s: float
    last_velocity: Array  # In the IMU's frame, at the last fix.

    def features(self, version: int = LATEST_FEATURES) -> Array:
        return FEATURE_VERSIONS[version](self)


def _features_1(snapshot: FilterSnapshot) -> Array:
    """Each is scaled to about one."""
    state = snapshot.state
    readings = state.aligned(snapshot.steps[:, 1:])
    mean = readings.mean(0)
    shake = np.ptp(readings, axis=0)
    gravity_in_imu = state.gravity_in_valve @ state.valve_from_imu.rotation
    row = np.zeros(29, np.float32)
    row[0:3] = 5 * (mean[:3] - state.gyro_bias)
    row[3:6] = 3 * (mean[3:] - state.accel_bias + gravity_in_imu)
    row[6:9] = snapshot.last_velocity / VELOCITY_UNIT
    row[9] = 10 * snapshot.steps[:, 0].sum()
    row[10] = snapshot.blind_s
    row[11] = norm(shake[:3])
    row[12] = norm(shake[3:])
    if fix := snapshot.fix:
        row[13] = 1
        row[14] = fix.matches / 100
        row[15] = fix.match_share
        row[16] = norm(fix.camera_from_valve.xyz)
        row[17:23] = snapshot.normalised_innovation / 2
        row[23:29] = np.log(fix.random_covariance.diagonal() * 1e7) / 4
    return np.arcsinh(row)[None]


FEATURE_VERSIONS = {1: _features_1}


class LearnedNoiseModel:
    """Runs the LSTM one frame at a time."""

    def __init__(self, step: Step, features_version: int = LATEST_FEATURES) -> None:
        self._step = step
        self._features_version = features_version
        self.reset()

    def reset(self) -> None:
        self._memory = [np.zeros((1, MEMORY), np.float32)] * 2

    def predict(self, snapshot: FilterSnapshot) -> Array:
        output, *self._memory = self._step(snapshot.features(self._features_version), *self._memory)
        return output[0].astype(float)
