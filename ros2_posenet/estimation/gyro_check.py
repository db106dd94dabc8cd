"""Notices a gyro that does not turn as the camera does: a wrong mount, or another vehicle."""

from collections import deque

import numpy as np

from ros2_posenet.core.arrays import Array
from ros2_posenet.core.pose import log_rotation, skew
from ros2_posenet.estimation.results import Fix

_SPAN_S = 0.3  # Long enough for a turn to stand out from the noise of two fixes.
_WINDOW, _LEAST = 20, 5  # Spans.
_TOLERANCE = 0.2  # Of the rotation; a mount 14 degrees off leaves about this much.
_TILT = 0.04  # Likewise for 3 degrees.
_RATE_NOISE = 0.01  # rad/s


class GyroCheck:
    def __init__(self, camera_from_imu: Array) -> None:
        self._camera_from_imu = camera_from_imu
        self._rates: deque[Array] = deque(maxlen=_WINDOW)
        self._sum = np.zeros(7)
        self.disagrees = False

    def add(self, before: Fix, after: Fix, steps: Array) -> None:
        """Compare the turn between two fixes with the IMU's steps between them."""
        turn = before.camera_from_valve.rotation @ after.camera_from_valve.rotation.T
        seen = log_rotation(turn) @ self._camera_from_imu
        felt = steps[:, 0] @ steps[:, 1:4]
        self._sum += np.concatenate([seen, seen - felt, [steps[:, 0].sum()]])
        if self._sum[6] < _SPAN_S:
            return
        noise = np.sqrt(2 * after.passing.diagonal()[3:].sum())
        self._rates.append(np.append(self._sum[:6], noise) / self._sum[6])
        self._sum = np.zeros(7)
        if len(self._rates) < _LEAST:
            return
        rates = np.array(self._rates)
        centred = rates[:, :6] - rates[:, :6].mean(0)  # That removes the gyro's bias.
        seen, miss = centred[:, :3], centred[:, 3:]
        # A small tilt of the camera leaves a miss that one rotation explains.
        slope = skew(seen).reshape(-1, 3)
        tilt = np.linalg.solve(slope.T @ slope + 1e-6 * np.eye(3), slope.T @ miss.ravel())
        left = miss - (slope @ tilt).reshape(-1, 3)
        turning, missed, unexplained = np.median(np.square([seen, miss, left]).sum(2), 1)
        noise = 2 * (rates[:, 6] ** 2).mean()
        tilted = missed > _TILT**2 * turning + noise + (_RATE_NOISE / 5) ** 2
        tilted &= unexplained < missed / 4 and len(rates) >= 2 * _LEAST
        if tilted or missed > _TOLERANCE**2 * turning + _RATE_NOISE**2 + noise:
            self.disagrees = True
        elif missed < _TOLERANCE**2 * turning / 2:  # A still vehicle proves nothing.
            self.disagrees &= bool(unexplained < missed / 2 and missed > _TILT**2 * turning / 2)
