"""Where the template stood, taken robustly over the run, and when it was moved."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.util.arrays import Array, evenly_spaced

_BLOCK_S = 1.0
_LEAST_MOVE = np.array([0.003, 0.3])  # Metres and degrees.
_FLIP_DEG = 45.0
_ALWAYS = 2**62


@dataclass(frozen=True, eq=False)
class StaticInterval:
    """A time during which the template stood still."""

    start_ns: int
    end_ns: int
    world_from_template: Pose


STILL_AT_ORIGIN = [StaticInterval(-_ALWAYS, _ALWAYS, Pose.identity())]


def _apart(a: Pose, b: Pose) -> Array:
    return np.stack(a.distance(b), -1)


def robust_mean(poses: Pose) -> Pose:
    """Return the mean of the poses near the most central one, which flips cannot drag away."""
    some = poses[evenly_spaced(len(poses), 200)]
    flat = np.c_[some.xyz, some.rotation.reshape(-1, 9)]
    centre = some[int(np.median(np.abs(flat[:, None] - flat).sum(2), 1).argmin())]
    apart = _apart(poses, centre)
    near = poses[(apart <= 4 * np.median(apart, 0) + 1e-9).all(1)]
    return Pose(Rotation.from_matrix(near.rotation).mean().as_matrix(), near.xyz.mean(0))


def find_stands(seen: Trajectory) -> list[StaticInterval]:
    """Return the stands in order, given valid samples. Between two, the template was moving."""
    block = (seen.stamp_ns - seen.stamp_ns[0]) // round(_BLOCK_S * 1e9)
    blocks = np.split(np.arange(len(seen)), np.flatnonzero(np.diff(block)) + 1)
    means = Pose.stack(
        [robust_mean(seen.poses[part[evenly_spaced(len(part), 25)]]) for part in blocks]
    )
    limit = _LEAST_MOVE
    if len(means) > 3:
        limit = np.maximum(limit, 4 * np.median(_apart(means[1:], means[:-1]), 0))
    stretches = [[0]]
    for number in range(1, len(blocks)):
        early = stretches[-1][min(len(stretches[-1]) // 2, 2)]
        if (_apart(means[number], means[early]) < limit).all():
            stretches[-1].append(number)
        else:
            stretches.append([number])
    longest = max(stretches, key=len)
    stretches = [stretch for stretch in stretches if len(stretch) >= 3 or stretch is longest]
    samples = [np.concatenate([blocks[number] for number in stretch]) for stretch in stretches]
    poses = Pose.stack([robust_mean(seen.poses[part]) for part in samples])

    stands: list[StaticInterval] = []
    for n, pose in _believed(seen, samples, poses, limit):
        # A move may begin or end inside a block, so the outer blocks are not trusted.
        start, end = seen.stamp_ns[
            [blocks[stretches[n][0]][-1], blocks[stretches[n][-1]][0]]
        ].tolist()
        if stands and (_apart(pose, stands[-1].world_from_template) < limit).all():
            before = stands.pop()
            start = before.start_ns
            pose = before.world_from_template
        stands.append(StaticInterval(start if stands else -_ALWAYS, end, pose))
    return [*stands[:-1], replace(stands[-1], end_ns=_ALWAYS)]


def _believed(
    seen: Trajectory, samples: list[Array], poses: Pose, limit: Array
) -> Iterator[tuple[int, Pose]]:
    """Yield the still stretches that are not mistaken markers; with a missing pose if in doubt."""
    steps = _apart(seen.poses[1:], seen.poses[:-1]) / limit
    same = np.array([(_apart(poses, poses[n]) < limit).all(1) for n in range(len(samples))])
    main = int(np.argmax(same @ [len(part) for part in samples]))
    for n in range(len(samples)):
        metres, degrees = apart = _apart(poses[n], poses[main])
        # A real move passes through the poses between; mistaken markers get there in one step.
        start = samples[n - 1][-1] if n else 0
        stop = samples[n + 1][0] if n + 1 < len(samples) else len(seen)
        around = steps[max(start - 25, 0) : stop + 25]
        abrupt = not same[main][n] and around.max() > 0.7 * (apart / limit).max()
        returns = same[main][:n].any() and same[main][n:].any()
        if not (abrupt and (returns or (degrees > _FLIP_DEG and metres < 0.02))):
            yield n, Pose.missing() if abrupt and degrees > _FLIP_DEG else poses[n]


def template_at(stands: list[StaticInterval], time_ns: Array) -> Pose:
    """Return world_from_template at each time; missing while it was moving."""
    number = np.searchsorted([stand.start_ns for stand in stands], time_ns, 'right') - 1
    still = time_ns <= np.array([stand.end_ns for stand in stands])[number]
    return Pose.stack([stand.world_from_template for stand in stands])[number].only(still)
