"""Where the template stood, taken robustly over the run, and when it was moved."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ros2_posenet.core.arrays import Array, spread
from ros2_posenet.core.pose import Pose
from ros2_posenet.core.trajectory import Trajectory

_BLOCK_S = 1.0
_LEAST_MOVE = np.array([0.003, 0.3])  # Metres and degrees.
_FLIP_DEG = 45.0
_ALWAYS = 2**62


@dataclass(frozen=True, eq=False)
class Stand:
    """A time during which the template stood still."""

    start_ns: int
    end_ns: int
    world_from_template: Pose


STILL_AT_ORIGIN = [Stand(-_ALWAYS, _ALWAYS, Pose.identity())]


def _apart(a: Pose, b: Pose) -> Array:
    return np.stack(a.distance(b), -1)


def robust_mean(poses: Pose) -> Pose:
    """Return the mean of the poses near the most central one, which flips cannot drag away."""
    some = poses[spread(len(poses), 200)]
    flat = np.c_[some.xyz, some.rotation.reshape(-1, 9)]
    centre = some[int(np.median(np.abs(flat[:, None] - flat).sum(2), 1).argmin())]
    apart = _apart(poses, centre)
    near = poses[(apart <= 4 * np.median(apart, 0) + 1e-9).all(1)]
    return Pose(Rotation.from_matrix(near.rotation).mean().as_matrix(), near.xyz.mean(0))


def find_stands(seen: Trajectory) -> list[Stand]:
    """Return the stands in order, given valid samples. Between two, the template was moving."""
    block = (seen.stamp_ns - seen.stamp_ns[0]) // round(_BLOCK_S * 1e9)
    blocks = np.split(np.arange(len(seen)), np.flatnonzero(np.diff(block)) + 1)
    means = Pose.stack([robust_mean(seen.poses[part[spread(len(part), 25)]]) for part in blocks])
    limit = _LEAST_MOVE
    if len(means) > 3:
        limit = np.maximum(limit, 4 * np.median(_apart(means[1:], means[:-1]), 0))

    stretches = [[0]]
    for number in range(1, len(blocks)):
        first = stretches[-1][:5][len(stretches[-1][:5]) // 2]
        if (_apart(means[number], means[first]) < limit).all():
            stretches[-1].append(number)
        else:
            stretches.append([number])
    longest = max(stretches, key=len)
    main = robust_mean(means[longest])

    merged: list[tuple[list[int], Pose]] = []
    for stretch in (s for s in stretches if len(s) >= 3 or s is longest):
        pose = robust_mean(means[stretch])
        metres, degrees = pose.distance(main)
        if degrees > _FLIP_DEG and metres < 0.3:
            continue  # Mistaken markers: a template that is turned this far is also carried off.
        if merged and (_apart(pose, merged[-1][1]) < limit).all():
            merged[-1][0].extend(stretch)
        else:
            merged.append((list(stretch), pose))

    stands = []
    for number, (stretch, _) in enumerate(merged):
        # A move may begin or end inside a block, so the outer blocks are not trusted.
        start = seen.stamp_ns[blocks[stretch[0]][-1]] if number else -_ALWAYS
        end = seen.stamp_ns[blocks[stretch[-1]][0]] if number < len(merged) - 1 else _ALWAYS
        samples = seen.poses[np.concatenate([blocks[b] for b in stretch])]
        stands.append(Stand(int(start), int(end), robust_mean(samples)))
    return stands


def template_at(stands: list[Stand], time_ns: Array) -> Pose:
    """Return world_from_template at each time; missing while it was moving."""
    number = np.searchsorted([stand.start_ns for stand in stands], time_ns, 'right') - 1
    still = time_ns <= np.array([stand.end_ns for stand in stands])[number]
    return Pose.stack([stand.world_from_template for stand in stands])[number].only(still)
