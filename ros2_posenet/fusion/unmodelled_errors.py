"""The errors of a fused pose that the filter knows nothing of."""

import numpy as np

from ros2_posenet.config.fusion import UnmodelledConfig
from ros2_posenet.fusion.eskf import POSITION, FilterState
from ros2_posenet.localization.results import Fix
from ros2_posenet.util.arrays import Array


class UnmodelledErrors:
    """Covariances are those of camera_from_valve."""

    def __init__(self, config: UnmodelledConfig) -> None:
        self._config = config
        self.lens = np.zeros((6, 6))
        """The lens's part in the last fix's covariance."""
        self.lever_error = np.zeros(3)
        """By how much the IMU's position may be off, in its own frame."""
        self.refused_innovation = np.zeros(6)
        """That of a fix which was refused since the last. The truth may lie at either end."""
        self._rotation = np.eye(3)  # Of valve_from_imu, at the last fix.
        self._repeated = np.zeros((6, 6))  # The part of the fixes' noise that does not average out.
        self._at_fix = np.zeros((6, 6))

    def accept(self, state: FilterState, fix: Fix, posterior: Array | None) -> None:
        """`posterior` is the filter's own covariance after the fix; None if that has started it."""
        repeated = self._config.repeated_share * fix.random_covariance
        if posterior is not None:  # A weak fix has brought in only what the filter let it.
            repeated = min(repeated, self._repeated + posterior, key=np.trace)
        self._repeated = repeated
        self._at_fix = repeated + fix.systematic_covariance
        self._rotation = state.valve_from_imu.rotation
        self.refused_innovation = np.zeros(6)

    def covariance(
        self, state: FilterState, jacobian: Array, blind_s: float, position_error: Array
    ) -> Array:
        """`jacobian` is that of eskf.observe. `position_error` is one more error of the state."""
        if not blind_s:
            return self._at_fix
        of_lever = (state.valve_from_imu.rotation - self._rotation) @ self.lever_error
        shifts = np.array([of_lever, position_error]) @ jacobian[:, POSITION].T
        errors = np.vstack([self.refused_innovation, shifts])
        lens_drift = min(blind_s / self._config.lens_drift_s, self._config.max_lens_drift)
        return self._at_fix + errors.T @ errors + lens_drift**2 * self.lens
