"""The errors of a fused pose that the filter knows nothing of."""

import numpy as np

from ros2_posenet.fusion import eskf
from ros2_posenet.localization.results import Fix
from ros2_posenet.util.arrays import Array

_REPEATED_SHARE = 0.25  # Of a frame's own variance. Similar views err alike, and never average out.
_LENS_DRIFT_S = 0.4  # The lens's error changes with the view. Coasting adds it again in this time.
_MOST_LENS_DRIFT = 2.5  # And so many times at most.


class UnmodelledErrors:
    """Covariances are those of camera_from_valve."""

    def __init__(self) -> None:
        self.lens = np.zeros((6, 6))
        """The lens's part in the last fix's covariance."""
        self.lever_error = np.zeros(3)
        """By how much the IMU's position may be off, in its own frame."""
        self.refused_miss = np.zeros(6)
        """That of a fix which was refused since the last. The truth may lie at either end."""
        self._rotation = np.eye(3)  # Of valve_from_imu, at the last fix.
        self._repeated = self._lasting = np.zeros((6, 6))

    def accept(self, state: eskf.FilterState, fix: Fix, spread: Array | None) -> None:
        """`spread` is the filter's own covariance after the fix; None if the fix has started it."""
        repeated = _REPEATED_SHARE * fix.random_covariance
        if spread is not None:  # A weak fix has brought in only what the filter let it.
            repeated = min(repeated, self._repeated + spread, key=np.trace)
        self._repeated = repeated
        self._lasting = repeated + fix.systematic_covariance
        self._rotation = state.valve_from_imu.rotation
        self.refused_miss = np.zeros(6)

    def covariance(
        self, state: eskf.FilterState, slope: Array, blind_s: float, shift: Array
    ) -> Array:
        """`slope` is that of eskf.observe. `shift` is one more error of the state's position."""
        if not blind_s:
            return self._lasting
        swing = (state.valve_from_imu.rotation - self._rotation) @ self.lever_error
        shifts = np.array([swing, shift]) @ slope[:, eskf.POSITION].T
        misses = np.vstack([self.refused_miss, shifts])
        drift = min(blind_s / _LENS_DRIFT_S, _MOST_LENS_DRIFT)
        return self._lasting + misses.T @ misses + drift**2 * self.lens
