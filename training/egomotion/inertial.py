"""A trajectory from the IMU alone, to supervise the ensemble.

Integration drifts without bound. But a vehicle at work stays in one area, so the biases are chosen
to keep it there, and what drift remains is filtered out with the slowest of the motion.
"""

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import butter, detrend, sosfiltfilt

from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.util.arrays import Array

_RATE_HZ = 50
_FIT_ABOVE_HZ = 0.012
_KEEP_ABOVE_HZ = 0.025
_BIAS_SIGMA = np.repeat([0.01, 0.1], 3)  # Of the gyro, then of the accelerometer.
_MAX_FIRST_GYRO_BIAS = 0.03
_POSITION_SIGMA_M = 0.5  # Of the vehicle within its area...
_POSITION_EVERY_S = 5  # ...at times that are this far apart.
_MAX_EVALUATIONS = 15


def _integrate(samples: Array, above_hz: float) -> Pose:
    rotation = exp_rotation((samples[:, :3] + np.roll(samples[:, :3], 1, 0)) / (2 * _RATE_HZ))
    span = 1
    while span < len(rotation):  # A running product, in a logarithmic number of passes.
        rotation[span:] = rotation[:-span] @ rotation[span:]
        span = 2 * span
    motion = (rotation @ samples[:, 3:, None])[..., 0]
    sections = butter(2, above_hz, 'highpass', fs=_RATE_HZ, output='sos')
    for _ in range(2):
        fast = sosfiltfilt(sections, detrend(motion, 0), 0, 'even', len(motion) - 1)
        motion = fast.cumsum(0) / _RATE_HZ
    return Pose(rotation, motion)


def dead_reckon(imu: ImuSamples) -> Trajectory:
    """Return world_from_imu, in a world of no particular place or heading."""
    imu = imu[np.unique(imu.stamp_ns, return_index=True)[1]]
    since_ns = np.arange(0, np.ptp(imu.stamp_ns), 10**9 // _RATE_HZ)
    own_ns = imu.stamp_ns - imu.stamp_ns[0]
    columns = np.c_[imu.gyro, imu.accel].T
    # Differences of the running integral average a faster IMU, where sampling would alias it.
    sums = np.c_[np.zeros(6), ((columns[:, 1:] + columns[:, :-1]) / 2 * np.diff(own_ns)).cumsum(1)]
    samples = np.array([np.gradient(np.interp(since_ns, own_ns, row), since_ns) for row in sums]).T

    def residuals(bias: Array) -> Array:
        xyz = _integrate(samples - bias * _BIAS_SIGMA, _FIT_ABOVE_HZ).xyz
        return np.r_[xyz[:: _POSITION_EVERY_S * _RATE_HZ].ravel() / _POSITION_SIGMA_M, bias]

    gyro_bias = samples[:, :3].mean(0).clip(-_MAX_FIRST_GYRO_BIAS, _MAX_FIRST_GYRO_BIAS)
    start = np.r_[gyro_bias, np.zeros(3)] / _BIAS_SIGMA
    bias = least_squares(residuals, start, max_nfev=_MAX_EVALUATIONS).x * _BIAS_SIGMA
    return Trajectory(imu.stamp_ns[0] + since_ns, _integrate(samples - bias, _KEEP_ABOVE_HZ))
