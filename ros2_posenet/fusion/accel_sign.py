"""Tells whether the accelerometer is negated, as by a driver that reports gravity and not force.

The filter learns gravity's direction, and so runs under either sign. Only the vehicle's own
accelerations tell them apart. So a rival filter runs under the other sign, until the fixes decide.
"""

from collections.abc import Callable

import numpy as np

from ros2_posenet.fusion import eskf
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.arrays import Array

Propagate = Callable[[eskf.FilterState, int, Array], tuple[eskf.FilterState, Array]]
# Logarithms of the odds for the sign in use.
_CONFIRMED = 10.0
_REJECTED = -8.0
_MOST_A_FIX = 3.0  # One outlier must not decide.
_TEMPERED = 0.5  # Neighbouring fixes err alike, so each counts for this much.
_DOUBT = 0.25  # Of the rivals' squared distance goes into the covariance, at even odds or worse.
NEGATED_STEPS = np.repeat([1, -1], [4, 3])
_NEGATED_STATE = np.repeat([1, -1], [12, 6])  # The accelerometer's bias, and gravity.


class AccelSign:
    def __init__(self) -> None:
        self.sign = 1.0
        self._log_odds = 0.0
        self._rival: eskf.FilterState | None = None  # None once the sign is confirmed.

    def reopen(self) -> None:
        """Doubt the sign from the filter's next start."""
        self._log_odds = 0.0

    def start(self, state: eskf.FilterState) -> None:
        self._rival = None
        if self._log_odds < _CONFIRMED:
            rest = state.rest * _NEGATED_STATE[6:]
            covariance = state.covariance * np.outer(_NEGATED_STATE, _NEGATED_STATE)
            self._rival = eskf.FilterState(state.time_ns, state.valve_from_imu, rest, covariance)

    def carry(self, propagate: Propagate, time_ns: int, steps: Array) -> None:
        if self._rival:
            self._rival = propagate(self._rival, time_ns, steps * NEGATED_STEPS)[0]

    def weigh(
        self, fix: Pose, noise: Array, own: tuple[Array, Array], camera_from_imu: Pose, fused: bool
    ) -> bool:
        """Take a fix, with the filter's own innovation. Tell whether the sign has been changed."""
        if self._rival is None:
            return False
        predicted, slope = eskf.observe(self._rival, camera_from_imu)
        misses = np.array([own[0], fix.minus(predicted)])
        own_chi2, chi2 = (misses * np.linalg.solve(own[1], misses.T).T).sum(1)
        surprise = max(min(own_chi2, chi2) / 6, 1)  # The noise may be more than the filter thinks.
        gain = _TEMPERED * (chi2 - own_chi2) / (2 * surprise)
        self._log_odds += min(max(gain, -_MOST_A_FIX), _MOST_A_FIX)
        if self._log_odds >= _CONFIRMED:
            self._rival = None
        elif fused:
            self._rival = eskf.correct(self._rival, slope, misses[1], noise)
        if rejected := self._log_odds <= _REJECTED:
            self.sign = -self.sign
            self._log_odds = -self._log_odds
        return bool(rejected)

    def doubt(self, state: eskf.FilterState) -> Array:
        """Return an error of the state's position that the doubt in the sign stands for."""
        if (rival := self._rival) is None:
            return np.zeros(3)
        ahead = rival.velocity * (state.time_ns - rival.time_ns) / 1e9
        apart = rival.valve_from_imu.xyz + ahead - state.valve_from_imu.xyz
        return apart * np.sqrt(_DOUBT * min(np.exp(-self._log_odds / 2), 1))
