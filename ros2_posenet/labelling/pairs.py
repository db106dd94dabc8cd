"""Corners followed over short hops, and how well a camera motion explains them.

This needs no map and no parallax, so it is where calibration starts.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ros2_posenet.features.klt import find_corners, track
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.arrays import Array, evenly_spaced, norm
from ros2_posenet.util.progress import progress
from ros2_posenet.util.threads import thread_map

_HOP_S = 0.27
_CORNERS = 40
_LEAST = 8
_MOST_PAIRS = 2500
_NEAREST_M = 0.15


@dataclass(frozen=True, eq=False)
class Pairs:
    """One row a hop. Rows with few corners repeat them, so that all are as long."""

    time_ns: Array  # (N, 2): the images' times, before and after.
    pixels: Array  # (N, 2, corners, 2)

    def __len__(self) -> int:
        return len(self.time_ns)

    def __getitem__(self, index: Any) -> Pairs:
        return Pairs(*(getattr(self, field.name)[index] for field in fields(self)))

    @property
    def flow_px(self) -> Array:
        return np.median(norm(self.pixels[:, 1] - self.pixels[:, 0]), 1)

    def rays(self, camera: Camera) -> Array:
        return camera.unproject(self.pixels.reshape(-1, 2)).reshape(len(self), 2, _CORNERS, 3)


def track_pairs(grey: Callable[[int], Array], frames: Array, time_ns: Array) -> Pairs:
    """Follow corners through the given frames, whose times those are."""
    step_s = np.diff(time_ns) / 1e9
    hop = max(round(_HOP_S / max(np.median(step_s), 1e-3)), 1) if len(step_s) else 1
    starts = np.arange(0, len(frames) - hop, hop)
    starts = starts[
        [0 < step_s[s : s + hop].min() <= step_s[s : s + hop].sum() < 1.5 for s in starts]
    ]
    starts = starts[evenly_spaced(len(starts), _MOST_PAIRS)].tolist()

    def follow(start: int) -> Array | None:
        corners = find_corners(first := grey(int(frames[start])), 2 * _CORNERS, spacing_px=14)
        through = start + 1 + evenly_spaced(hop, 4)
        seen = track(first, corners, ((n, grey(int(frames[n]))) for n in through))
        end = seen[seen.frame == start + hop]
        if len(end) < _LEAST:
            return None
        return np.stack([corners[end.point], end.pixel])[:, np.arange(_CORNERS) % len(end)]

    followed = progress(thread_map(follow, starts), 'Following corners', len(starts))
    found = {
        start: pixels for start, pixels in zip(starts, followed, strict=True) if pixels is not None
    }
    index = np.array(list(found), int)[:, None] + (0, hop)
    return Pairs(time_ns[index], np.array(list(found.values())).reshape(-1, 2, _CORNERS, 2))


def misfit(rays: Array, world_from_camera: Pose) -> Array:
    """Return (N, corners, 2): how far each corner lands from anywhere that its depth could put it.

    The poses alternate before and after. Without translation, this tests the rotation alone.
    """
    motion = world_from_camera[1::2].inverse() @ world_from_camera[::2]
    turned = rays[:, 0] @ motion.rotation.transpose(0, 2, 1)
    after = rays[:, 1, :, :2]
    at_infinity = turned[..., :2] - after * turned[..., 2:]
    slope = motion.xyz[:, None, :2] - after * motion.xyz[:, None, 2:]
    nearness = -(at_infinity * slope).sum(-1) / ((slope * slope).sum(-1) + 1e-18)
    return at_infinity + nearness.clip(0, 1 / _NEAREST_M)[..., None] * slope


def unexplained(rays: Array, world_from_camera: Pose, least: int = 6) -> float:
    """Return the share of the image motion that the poses fail to explain; inf for few poses."""
    miss = np.median(norm(misfit(rays, world_from_camera)), 1)
    if (posed := np.isfinite(miss)).sum() < least:
        return np.inf
    flow = np.median(norm(rays[posed, 1] - rays[posed, 0]), 1)
    return float(np.minimum(miss[posed], 2 * flow + 0.002).sum() / (flow.sum() + 1e-9))
