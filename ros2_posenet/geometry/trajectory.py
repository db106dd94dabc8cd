"""Poses over time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.arrays import Array


@dataclass(frozen=True, eq=False)
class Trajectory:
    """A batch of poses with their stamps. Look-ups need the stamps in rising order."""

    stamp_ns: Array
    poses: Pose

    def __len__(self) -> int:
        return len(self.stamp_ns)

    def __getitem__(self, index: Any) -> Trajectory:
        return Trajectory(self.stamp_ns[index], self.poses[index])

    def ordered(self) -> Trajectory:
        """Return the samples by rising stamp, with the first of each repeated stamp."""
        return self[np.unique(self.stamp_ns, return_index=True)[1]]

    def _around(self, stamp_ns: Array) -> tuple[Array, Array]:
        after = np.searchsorted(self.stamp_ns, stamp_ns).clip(max=len(self) - 1)
        return np.where(self.stamp_ns[after] <= stamp_ns, after, (after - 1).clip(0)), after

    def nearest(self, stamp_ns: Array, within_s: float) -> Pose:
        """Return the nearest sample to each stamp; missing where none is that close."""
        before, after = self._around(stamp_ns)
        early, late = (np.abs(self.stamp_ns[i] - stamp_ns) for i in (before, after))
        close = np.minimum(early, late) <= round(within_s * 1e9)
        return self.poses[np.where(early <= late, before, after)].only(close)

    def interpolate(self, stamp_ns: Array, max_gap_s: float) -> Pose:
        """Return the pose at each stamp; missing outside the samples and in longer gaps."""
        before, after = self._around(stamp_ns)
        start = self.stamp_ns[before]
        end = self.stamp_ns[after]
        elapsed = stamp_ns - start
        interval = np.maximum(end - start, 1)
        fraction = elapsed / interval
        inside = (start <= stamp_ns) & (stamp_ns <= end) & (end - start <= max_gap_s * 1e9)
        step = self.poses[after].minus(self.poses[before]) * fraction[:, None]
        inside &= np.isfinite(step).all(1)
        return self.poses[before].plus(np.where(inside[:, None], step, 0)).only(inside)
