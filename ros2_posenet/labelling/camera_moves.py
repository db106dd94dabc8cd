"""Finds the moment at which the camera was tilted or knocked."""

from dataclasses import dataclass

import numpy as np

from ros2_posenet.util.arrays import Array, norm

_LEAST_SIDE = 8
_MARGIN_NS = 1_000_000_000


@dataclass(frozen=True)
class Move:
    """The camera moved at some time between these two."""

    start_ns: int
    end_ns: int


def find_move(time_ns: Array, normal: Array, gradient: Array, least_deg: float) -> Move | None:
    """Test whether two mounts, one before a time and one after, fit far better than one.

    Each row, in order of time, holds one measurement's normal equations for the mount's rotation
    in degrees.
    """
    if len(time_ns) < 3 * _LEAST_SIDE:
        return None
    before = normal.cumsum(0)
    pull = gradient.cumsum(0)
    sides = [
        (h + 1e-3 * np.eye(3), g)
        for h, g in ((before, pull), (before[-1] - before, pull[-1] - pull))
    ]
    early, late = (np.linalg.solve(h, g[..., None])[..., 0] for h, g in sides)
    gain = (early * sides[0][1] + late * sides[1][1]).sum(1)
    gain -= gain[-1]
    gain[: _LEAST_SIDE - 1] = gain[-_LEAST_SIDE:] = 0
    best = int(gain.argmax())
    # What each measurement still pulls by, in sigmas, shows how much such fits wander anyway.
    own = np.where(np.arange(len(gain))[:, None] <= best, early[best], late[best])
    left = gradient - (normal @ own[..., None])[..., 0]
    starts = np.arange(0, len(gain), _LEAST_SIDE)
    h = np.add.reduceat(normal, starts) + 1e-3 * np.eye(3)
    g = np.add.reduceat(left, starts)
    wander = max(float(np.median((g * np.linalg.solve(h, g[..., None])[..., 0]).sum(1))) / 2.4, 0.3)
    if gain[best] < 60 * wander or norm(early[best] - late[best]) < least_deg:
        return None
    likely = np.flatnonzero(gain > gain[best] - 14 * wander)
    return Move(int(time_ns[likely[0]]) - _MARGIN_NS, int(time_ns[likely[-1] + 1]) + _MARGIN_NS)
