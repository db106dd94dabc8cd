"""Takes the white noise out of motion capture, as far as the data shows that to be safe."""

import math

import numpy as np

from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.util.arrays import Array, evenly_spaced

_HALF_WINDOWS = (3, 5, 7, 10, 14, 20, 28, 40)  # Samples.
_WITH_BIAS = math.sqrt(1 + 1 / 8)  # At the best window, the squared bias is 1/8 of the variance.


def smooth(trajectory: Trajectory, piece: Array) -> tuple[Trajectory, Array]:
    """Fit parabolas within each piece, over the window that best predicts left-out samples.

    Also return the share of the noise that is left, in position and in rotation.
    """
    left = np.ones(2)
    if len(trajectory) < 50:
        return trajectory, left
    rows = trajectory.poses.row()
    turned = np.einsum('ni,ni->n', rows[1:, 3:], rows[:-1, 3:]) < 0
    rows[1:, 3:] *= (1 - 2 * (np.cumsum(turned) % 2))[:, None]
    seconds = (trajectory.stamp_ns - trajectory.stamp_ns[0]) / 1e9
    trial = evenly_spaced(len(rows), 2000)
    for part, columns in enumerate((slice(0, 3), slice(3, 7))):
        values = rows[:, columns].copy()
        misses = [
            np.abs(_fit(seconds, values, piece, trial, half, False) - values[trial]).mean()
            for half in _HALF_WINDOWS
        ]
        if best := int(np.argmin(misses)):  # If the narrowest wins, motion outweighs the noise.
            for at in np.array_split(np.arange(len(rows)), len(rows) // 5000 + 1):
                rows[at, columns] = _fit(seconds, values, piece, at, _HALF_WINDOWS[best], True)
            left[part] = _noise_gain(_HALF_WINDOWS[best])
    return Trajectory(trajectory.stamp_ns, Pose.from_row(rows)), left


def white_noise(poses: Pose) -> Array:
    """Return the sigmas of a path's samples, in metres and radians, from fourth differences."""
    fourth = np.diff(poses[1:].minus(poses[:-1]), 3, axis=0).reshape(-1, 2, 3)
    return 1.48 * np.median(np.abs(fourth), (0, 2)) / math.sqrt(math.comb(8, 4))


def _noise_gain(half: int) -> float:
    """Return the norm of the smoother's impulse response, with a share for the motion it misses."""
    at = np.arange(4 * half + 1)
    response = _fit(1.0 * at, 1.0 * (at == 2 * half)[:, None], 0 * at, at, half, True)
    return _WITH_BIAS * float(np.linalg.norm(response))


def _fit(seconds: Array, values: Array, piece: Array, at: Array, half: int, own: bool) -> Array:
    offset = np.arange(-half, half + 1)
    near = (at[:, None] + offset).clip(0, len(values) - 1)
    weight = (1 - np.abs(offset / (half + 1)) ** 3) ** 3 * (own | (offset != 0))
    weight = weight * ((piece[near] == piece[at, None]) & (near == at[:, None] + offset))
    basis = (seconds[near] - seconds[at, None])[..., None] ** np.arange(3)
    weighted = (basis * weight[..., None]).transpose(0, 2, 1)
    change = weighted @ (values[near] - values[at, None])
    return values[at] + np.linalg.solve(weighted @ basis + 1e-12 * np.eye(3), change)[:, 0]
