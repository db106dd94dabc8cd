"""Takes the white noise out of motion capture, by local quadratic regression (LOESS)."""

import math

import numpy as np

from ros2_posenet.config.labelling import SmoothingConfig
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.robust import median_sigma
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.util.arrays import Array, evenly_spaced, norm

_XYZ = slice(0, 3)
_XYZW = slice(3, 7)
_WITH_BIAS = math.sqrt(1 + 1 / 8)  # At the best window, the squared bias is 1/8 of the variance.
_FOURTH_DIFFERENCE_GAIN = math.sqrt(math.comb(8, 4))  # On white noise.
_BATCH = 5000  # Samples that are fitted at once, which bounds the memory.


def smooth(
    trajectory: Trajectory, max_gap_s: float, config: SmoothingConfig
) -> tuple[Trajectory, Array]:
    """Smooth over the window that best predicts left-out samples.

    Also return the share of the noise that is left, in position and in rotation.
    """
    noise_gain = np.ones(2)
    if len(trajectory) < config.min_samples:
        return trajectory, noise_gain
    rows = _continuous_rows(trajectory.poses)
    seconds = (trajectory.stamp_ns - trajectory.stamp_ns[0]) / 1e9
    run_of = _number_runs(trajectory, max_gap_s, config)
    batches = np.array_split(np.arange(len(rows)), len(rows) // _BATCH + 1)
    for part, columns in enumerate((_XYZ, _XYZW)):
        values = rows[:, columns].copy()
        half_window = _best_half_window(seconds, values, run_of, config)
        if half_window == config.half_windows[0]:  # The motion outweighs the noise.
            continue
        for batch in batches:
            rows[batch, columns] = _regress(seconds, values, run_of, batch, half_window)
        noise_gain[part] = _noise_gain(half_window)
    return Trajectory(trajectory.stamp_ns, Pose.from_row(rows)), noise_gain


def white_noise(poses: Pose) -> Array:
    """Return the sigmas of a path's samples, in metres and radians, from fourth differences."""
    steps = poses[1:].minus(poses[:-1])
    fourth_differences = np.diff(steps, 3, axis=0).reshape(-1, 2, 3)
    return median_sigma(fourth_differences, (0, 2)) / _FOURTH_DIFFERENCE_GAIN


def _continuous_rows(poses: Pose) -> Array:
    """Return xyz and xyzw, with each quaternion's sign following the one before."""
    rows = poses.row()
    sign_changes = np.einsum('ni,ni->n', rows[1:, _XYZW], rows[:-1, _XYZW]) < 0
    rows[1:, _XYZW] *= np.where(np.cumsum(sign_changes) % 2, -1, 1)[:, None]
    return rows


def _number_runs(trajectory: Trajectory, max_gap_s: float, config: SmoothingConfig) -> Array:
    """Number the runs between gaps and leaps, across which nothing is smoothed."""
    seconds = np.diff(trajectory.stamp_ns) / 1e9
    metres = norm(np.diff(trajectory.poses.xyz, axis=0))
    fast_m_s = np.quantile(metres / seconds, config.fast_quantile)
    leaps = metres > config.leap_m + config.leap_speed_multiple * fast_m_s * seconds
    return np.r_[0, np.cumsum(leaps | (seconds > max_gap_s))]


def _best_half_window(seconds: Array, values: Array, run_of: Array, config: SmoothingConfig) -> int:
    """Choose by leave-one-out cross-validation."""
    tested = evenly_spaced(len(values), config.validation_samples)

    def mean_error(half_window: int) -> float:
        predicted = _regress(seconds, values, run_of, tested, half_window, leave_out=True)
        return float(np.abs(predicted - values[tested]).mean())

    return min(config.half_windows, key=mean_error)


def _noise_gain(half_window: int) -> float:
    """Return the norm of the smoother's impulse response, with a share for the motion it misses."""
    index = np.arange(4 * half_window + 1)
    impulse = (index == 2 * half_window).astype(float)[:, None]
    response = _regress(index.astype(float), impulse, np.zeros_like(index), index, half_window)
    return _WITH_BIAS * float(np.linalg.norm(response))


def _regress(
    seconds: Array,
    values: Array,
    run_of: Array,
    index: Array,
    half_window: int,
    leave_out: bool = False,
) -> Array:
    """Return the value at each indexed sample of a parabola through its neighbours."""
    offsets = np.arange(-half_window, half_window + 1)
    tricube = (1 - np.abs(offsets / (half_window + 1)) ** 3) ** 3
    if leave_out:
        tricube[half_window] = 0
    wanted = index[:, None] + offsets
    neighbours = wanted.clip(0, len(values) - 1)
    weights = tricube * ((neighbours == wanted) & (run_of[neighbours] == run_of[index, None]))
    design = (seconds[neighbours] - seconds[index, None])[..., None] ** np.arange(3)
    weighted = (design * weights[..., None]).mT
    normal = weighted @ design + 1e-12 * np.eye(3)
    coefficients = np.linalg.solve(normal, weighted @ (values[neighbours] - values[index, None]))
    return values[index] + coefficients[:, 0]
