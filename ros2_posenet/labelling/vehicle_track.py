"""The vehicle's cleaned motion capture, and its pose at any time."""

from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.data.labelled_set import Reason
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.labelling.smoothing import white_noise
from ros2_posenet.util.arrays import Array, norm

NEAREST_WITHIN_S = 0.02  # The thesis's rule.
_UNIFORM_VARIANCE = 1 / 12  # Of a variable that is spread evenly over a width of one.


@dataclass(frozen=True, eq=False)
class VehicleTrack:
    """world_from_vehicle, and what became of each sample."""

    smoothed: Trajectory  # The samples that were kept.
    measured: Trajectory  # The same samples as they came.
    stamp_ns: Array  # Of every sample.
    reason: Array
    max_gap_s: float
    stills: bool = False  # Each pose stands alone; there is no path between them.
    noise_gain: Array | None = None  # Of smoothing, in position and rotation. None without a path.

    def shifted(self, by_ns: int) -> VehicleTrack:
        return replace(
            self,
            smoothed=replace(self.smoothed, stamp_ns=self.smoothed.stamp_ns + by_ns),
            measured=replace(self.measured, stamp_ns=self.measured.stamp_ns + by_ns),
            stamp_ns=self.stamp_ns + by_ns,
        )

    def at(self, time_ns: Array, nearest: bool = False) -> Pose:
        if nearest or self.stills:
            return self.measured.nearest(time_ns, NEAREST_WITHIN_S)
        return self.smoothed.interpolate(time_ns, self.max_gap_s)

    def noise(self, nearest: bool) -> tuple[float, float] | None:
        """Return the sigmas of what `at` gives, in metres and radians, if the path shows them."""
        if self.noise_gain is None:
            return None
        sigmas = white_noise(self.measured.poses)
        if nearest:  # The sample is up to half a step from its image, evenly.
            poses = self.smoothed.poses
            steps = poses[1:].minus(poses[:-1]).reshape(-1, 2, 3)
            step_per_axis = np.median(norm(steps), 0) / np.sqrt(3)
            sigmas = np.hypot(sigmas, step_per_axis * np.sqrt(_UNIFORM_VARIANCE))
        else:
            sigmas = sigmas * self.noise_gain
        metres, radians = sigmas.tolist()
        return metres, radians

    def why_missing(self, time_ns: Array) -> Array:
        """Return the Reason for which there would be no pose at each time."""
        after = np.searchsorted(self.stamp_ns, time_ns)
        inside = (after > 0) & (after < len(self.stamp_ns))
        after = after.clip(max=len(self.stamp_ns) - 1)
        close = np.abs(self.stamp_ns[after] - self.stamp_ns[after - 1]) <= self.max_gap_s * 1e9
        worst = np.maximum(self.reason[after], self.reason[after - 1]) * close
        return np.where(inside, np.maximum(worst, Reason.MOCAP_GAP), Reason.OUTSIDE_MOCAP)
