"""Corners tracked between pairs of nearby frames, and how well a camera motion explains them.

This needs no map and no parallax, so it is where calibration starts.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ros2_posenet.config.labelling import PairConfig
from ros2_posenet.features.klt import find_corners, track
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.arrays import Array, evenly_spaced, norm
from ros2_posenet.util.progress import progress
from ros2_posenet.util.threads import thread_map

_MIN_PERIOD_S = 1e-3
# A pair's residual counts for at most this many times its flow, plus this much in rays.
_CAP_FLOWS = 2.0
_CAP_FLOOR = 0.002


@dataclass(frozen=True, eq=False)
class FramePairs:
    """One row a pair. Rows with few corners repeat them, so that all are as long."""

    time_ns: Array  # (N, 2): the images' times, before and after.
    pixels: Array  # (N, 2, corners, 2)
    min_depth_m: float

    def __len__(self) -> int:
        return len(self.time_ns)

    def __getitem__(self, index: Any) -> FramePairs:
        return replace(self, time_ns=self.time_ns[index], pixels=self.pixels[index])

    @property
    def flow_px(self) -> Array:
        return np.median(norm(self.pixels[:, 1] - self.pixels[:, 0]), 1)

    def rays(self, camera: Camera) -> PairRays:
        rays = camera.unproject(self.pixels.reshape(-1, 2)).reshape(*self.pixels.shape[:-1], 3)
        return PairRays(rays[:, 0], rays[:, 1], self.min_depth_m)


@dataclass(frozen=True, eq=False)
class PairRays:
    """The corners as (N, corners, 3) rays with z = 1. Poses alternate before and after."""

    before: Array
    after: Array
    min_depth_m: float

    def __getitem__(self, index: Any) -> PairRays:
        return PairRays(self.before[index], self.after[index], self.min_depth_m)

    def epipolar_residuals(self, world_from_camera: Pose) -> Array:
        """Return (N, corners, 2): how far each corner is from its epipolar segment.

        The residual is linear in the inverse depth, which takes its best value within its bounds.
        Without translation, this tests the rotation alone.
        """
        after_from_before = world_from_camera[1::2].inverse() @ world_from_camera[::2]
        rotated = self.before @ after_from_before.rotation.mT
        translation = after_from_before.xyz[:, None]
        observed = self.after[..., :2]
        at_infinity = rotated[..., :2] - observed * rotated[..., 2:]
        jacobian = translation[..., :2] - observed * translation[..., 2:]
        inverse_depth = -(at_infinity * jacobian).sum(-1) / ((jacobian**2).sum(-1) + 1e-18)
        return at_infinity + inverse_depth.clip(0, 1 / self.min_depth_m)[..., None] * jacobian

    def unexplained_flow(self, world_from_camera: Pose, min_pairs: int) -> float:
        """Return the share of the flow that the poses fail to explain; inf for too few poses."""
        residuals = np.median(norm(self.epipolar_residuals(world_from_camera)), 1)
        posed = np.isfinite(residuals)
        if posed.sum() < min_pairs:
            return np.inf
        flow = np.median(norm(self.after[posed] - self.before[posed]), 1)
        capped = np.minimum(residuals[posed], _CAP_FLOWS * flow + _CAP_FLOOR)
        return float(capped.sum() / (flow.sum() + 1e-9))


@dataclass(frozen=True, eq=False)
class GreyFrames:
    """The frames of a recording that can be decoded, in order of time."""

    read: Callable[[int], Array]  # Gives a frame's picture, by its number.
    numbers: Array
    time_ns: Array

    def __len__(self) -> int:
        return len(self.numbers)

    def only(self, mask: Array) -> GreyFrames:
        return GreyFrames(self.read, self.numbers[mask], self.time_ns[mask])

    def picture(self, index: int) -> Array:
        return self.read(int(self.numbers[index]))


def track_pairs(frames: GreyFrames, config: PairConfig) -> FramePairs:
    starts, stride = _choose_pairs(frames.time_ns, config)

    def track_pair(start: int) -> Array | None:
        first = frames.picture(start)
        corners = find_corners(first, config.detected_corners, spacing_px=config.spacing_px)
        through = start + 1 + evenly_spaced(stride, config.tracking_steps)
        observations = track(first, corners, ((n, frames.picture(n)) for n in through))
        last = observations[observations.frame == start + stride]
        if len(last) < config.min_corners:
            return None
        repeated = np.arange(config.kept_corners) % len(last)
        return np.stack([corners[last.point], last.pixel])[:, repeated]

    tracked = progress(thread_map(track_pair, starts), 'Following corners', len(starts))
    found = {start: row for start, row in zip(starts, tracked, strict=True) if row is not None}
    index = np.array(list(found), int)[:, None] + (0, stride)
    pixels = np.array(list(found.values())).reshape(-1, 2, config.kept_corners, 2)
    return FramePairs(frames.time_ns[index], pixels, config.min_depth_m)


def _choose_pairs(time_ns: Array, config: PairConfig) -> tuple[list[int], int]:
    """Return each pair's first frame, and how many frames later its second one is."""
    steps_s = np.diff(time_ns) / 1e9
    if not len(steps_s):
        return [], 1
    period_s = max(np.median(steps_s), _MIN_PERIOD_S)
    stride = max(round(config.interval_s / period_s), 1)
    starts = []
    for start in range(0, len(time_ns) - stride, stride):
        within_s = steps_s[start : start + stride]
        if within_s.min() > 0 and within_s.sum() < config.max_interval_s:
            starts.append(start)
    return [starts[n] for n in evenly_spaced(len(starts), config.max_pairs)], stride
