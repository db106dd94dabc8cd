"""Finds the moment at which the camera was tilted or knocked, by a change-point test.

Each measurement gives normal equations H x = g for the mount's rotation. Those of a stretch of time
add up, and its best rotation lowers the chi-square by g' inv(H) g. The test compares the sum of
that before and after each time with its value for the whole.
"""

from dataclasses import dataclass

import numpy as np

from ros2_posenet.config.labelling import MountChangeConfig
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.stamps import seconds_to_ns

_DAMPING = 1e-3 * np.eye(3)  # A side with no measurements still has a solution.
_MEDIAN_CHI2 = 2.4  # With three degrees of freedom.


@dataclass(frozen=True)
class MountChange:
    """The camera moved on its mount at some time between these two."""

    start_ns: int
    end_ns: int


def find_mount_change(
    time_ns: Array, hessian: Array, gradient: Array, min_deg: float, config: MountChangeConfig
) -> MountChange | None:
    """Each row, in order of time, holds one measurement's H and g, for a rotation in degrees."""
    block = config.block
    if len(time_ns) < config.min_blocks * block:
        return None
    hessian_before = hessian.cumsum(0)
    gradient_before = gradient.cumsum(0)
    hessian_after = hessian_before[-1] - hessian_before
    gradient_after = gradient_before[-1] - gradient_before
    rotation_before, gain_before = _solve(hessian_before, gradient_before)
    rotation_after, gain_after = _solve(hessian_after, gradient_after)
    gain = gain_before + gain_after
    gain -= gain[-1]  # That of one mount for the whole.
    gain[: block - 1] = 0
    gain[-block:] = 0
    best = int(gain.argmax())
    if norm(rotation_before[best] - rotation_after[best]) < min_deg:
        return None

    is_before = np.arange(len(gain))[:, None] <= best
    rotation = np.where(is_before, rotation_before[best], rotation_after[best])
    variance_factor = _variance_factor(hessian, gradient - np.matvec(hessian, rotation), config)
    if gain[best] < config.min_chi2 * variance_factor:
        return None
    likely = np.flatnonzero(gain > gain[best] - config.interval_chi2 * variance_factor)
    margin_ns = seconds_to_ns(config.margin_s)
    return MountChange(
        int(time_ns[likely[0]]) - margin_ns, int(time_ns[likely[-1] + 1]) + margin_ns
    )


def _solve(hessian: Array, gradient: Array) -> tuple[Array, Array]:
    """Return each row's best rotation, and by how much that lowers the chi-square."""
    rotation = np.linalg.solve(hessian + _DAMPING, gradient[..., None])[..., 0]
    return rotation, np.vecdot(rotation, gradient)


def _variance_factor(hessian: Array, gradient: Array, config: MountChangeConfig) -> float:
    """Return how much more than they claim the fits of short blocks wander about the solution."""
    starts = np.arange(0, len(gradient), config.block)
    _, gains = _solve(np.add.reduceat(hessian, starts), np.add.reduceat(gradient, starts))
    return max(float(np.median(gains)) / _MEDIAN_CHI2, config.min_variance_factor)
