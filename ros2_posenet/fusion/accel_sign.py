"""Tells whether the accelerometer is negated, as by a driver that reports gravity and not force.

The filter learns gravity's direction, and so runs under either sign. Only the vehicle's own
accelerations tell them apart. So a rival filter runs under the other sign, until a sequential
probability ratio test on the fixes decides.
"""

from collections.abc import Callable

import numpy as np

from ros2_posenet.config.fusion import AccelSignConfig
from ros2_posenet.fusion import eskf
from ros2_posenet.fusion.eskf import FilterState
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.arrays import Array

Propagate = Callable[[FilterState, int, Array], tuple[FilterState, Array]]
NEGATED_STEPS = np.repeat([1, -1], [4, 3])
_NEGATED_STATE = np.repeat([1, -1, 1], [12, 6, 3])  # The accelerometer's bias, and gravity.


class AccelSign:
    def __init__(self, config: AccelSignConfig) -> None:
        self._config = config
        self.sign = 1.0
        self._log_odds = 0.0
        self._rival: FilterState | None = None  # None once the sign is confirmed.

    def reopen(self) -> None:
        """Doubt the sign from the filter's next start."""
        self._log_odds = 0.0

    def start(self, state: FilterState) -> None:
        self._rival = None
        if self._log_odds < self._config.confirmed_odds:
            vectors = state.vectors * _NEGATED_STATE[eskf.VECTORS]
            covariance = state.covariance * np.outer(_NEGATED_STATE, _NEGATED_STATE)
            self._rival = FilterState(state.time_ns, state.valve_from_imu, vectors, covariance)

    def propagate(self, propagate: Propagate, time_ns: int, steps: Array) -> None:
        if self._rival:
            self._rival, _ = propagate(self._rival, time_ns, steps * NEGATED_STEPS)

    def weigh(
        self, fix: Pose, noise: Array, own: tuple[Array, Array], camera_from_imu: Pose, fused: bool
    ) -> bool:
        """Take a fix, and the filter's own innovation with its covariance.

        Tell whether the sign has been changed.
        """
        if self._rival is None:
            return False
        config = self._config
        own_innovation, covariance = own
        predicted, jacobian = eskf.observe(self._rival, camera_from_imu)
        innovation = fix.minus(predicted)
        both = np.array([own_innovation, innovation])
        own_nis, rival_nis = (both * np.linalg.solve(covariance, both.T).T).sum(1)
        # The noise may be more than the filter thinks.
        variance = max(min(own_nis, rival_nis) / len(innovation), 1)
        gain = config.tempering * (rival_nis - own_nis) / (2 * variance)
        self._log_odds += min(max(gain, -config.max_odds_a_fix), config.max_odds_a_fix)
        if self._log_odds >= config.confirmed_odds:
            self._rival = None
        elif fused:
            self._rival = eskf.correct(self._rival, jacobian, innovation, noise)
        if self._log_odds > config.rejected_odds:
            return False
        self.sign = -self.sign
        self._log_odds = -self._log_odds
        return True

    def position_error(self, state: FilterState) -> Array:
        """Return the error of the state's position that the doubt in the sign stands for."""
        if (rival := self._rival) is None:
            return np.zeros(3)
        ahead = rival.velocity * (state.time_ns - rival.time_ns) / 1e9
        apart = rival.valve_from_imu.xyz + ahead - state.valve_from_imu.xyz
        return apart * np.sqrt(self._config.doubt_share * min(np.exp(-self._log_odds / 2), 1))
