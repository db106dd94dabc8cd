"""Finds the lag between the images and the motion capture, from the motion that both saw."""

import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.cleaning import VehicleTrack
from ros2_posenet.labelling.pairs import Pairs, unexplained
from ros2_posenet.util.arrays import Array, evenly_spaced
from ros2_posenet.util.progress import progress

_STEP_NS = 20_000_000
_WIDE_STEP_NS = 100_000_000
_REACH_NS = 1_500_000_000
_TRIED_PAIRS = 60


def _scores(
    pairs: Pairs, rays: Array, track: VehicleTrack, mount: Pose, lags_ns: Array, least: int
) -> Array:
    start_ns = pairs.time_ns[:, 0]
    (first_ns, last_ns) = track.stamp_ns[[0, -1]]
    scores = np.full(len(lags_ns), np.inf)
    for n, lag_ns in enumerate(progress(lags_ns, 'Matching clocks', len(lags_ns))):
        first, last = np.searchsorted(start_ns, [first_ns + lag_ns, last_ns + lag_ns])
        if last - first >= least:
            some = first + evenly_spaced(last - first, _TRIED_PAIRS)
            poses = track.at(pairs.time_ns[some].ravel() - lag_ns) @ mount
            scores[n] = unexplained(rays[some, :, :16], poses, min(least, _TRIED_PAIRS // 2))
    return scores


def best_delay(
    pairs: Pairs, camera: Camera, track: VehicleTrack, mount: Pose, near_ns: int
) -> tuple[int, float]:
    """Return the best lag within 1.5 s of `near_ns`, and the share of motion unexplained."""
    lags_ns = near_ns + np.arange(-_REACH_NS, _REACH_NS + 1, _STEP_NS)
    rays = pairs.rays(camera)
    scores = _scores(pairs, rays, track, mount, lags_ns, 6)
    # In steady motion every lag fits about as well, and then the given one stays.
    best = int(
        (
            scores * (1 + 0.2 * np.abs(lags_ns - near_ns) / _REACH_NS) + 1e-3 * (lags_ns != near_ns)
        ).argmin()
    )
    return int(lags_ns[best]), float(scores[best])


def find_lag(pairs: Pairs, camera: Camera, track: VehicleTrack, mount: Pose) -> int | None:
    """Return how far the images' clock is ahead of a file's; None unless one lag stands out."""
    if len(pairs) < 12:
        return None
    first_ns, last_ns = track.stamp_ns[[0, -1]]
    lags_ns = np.arange(
        pairs.time_ns.min() - last_ns, pairs.time_ns.max() - first_ns, _WIDE_STEP_NS
    )
    overlap = min((last_ns - first_ns) / np.ptp(pairs.time_ns), 1)
    least = max(min(int(0.3 * overlap * len(pairs)), _TRIED_PAIRS), 10)
    scores = _scores(pairs, pairs.rays(camera), track, mount, lags_ns, least)
    lag_ns, score = best_delay(pairs, camera, track, mount, int(lags_ns[scores.argmin()]))
    rival = scores[np.abs(lags_ns - lag_ns) > _REACH_NS].min(initial=np.inf)
    return lag_ns if score < min(0.6 * rival, 0.4) else None
