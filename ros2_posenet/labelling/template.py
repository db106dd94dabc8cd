"""Where the template stood, taken robustly over the run, and when it was moved."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from ros2_posenet.config.labelling import TemplateConfig
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.util.arrays import Array, evenly_spaced
from ros2_posenet.util.stamps import seconds_to_ns

_ALWAYS = 2**62


@dataclass(frozen=True, eq=False)
class StaticInterval:
    """A time during which the template stood still."""

    start_ns: int
    end_ns: int
    world_from_template: Pose

    def shifted(self, by_ns: int) -> StaticInterval:
        return replace(self, start_ns=self.start_ns + by_ns, end_ns=self.end_ns + by_ns)


STILL_AT_ORIGIN = [StaticInterval(-_ALWAYS, _ALWAYS, Pose.identity())]


def template_at(intervals: list[StaticInterval], time_ns: Array) -> Pose:
    """Return world_from_template at each time; missing while it was moving."""
    starts_ns = np.array([interval.start_ns for interval in intervals])
    ends_ns = np.array([interval.end_ns for interval in intervals])
    poses = Pose.stack([interval.world_from_template for interval in intervals])
    number = np.searchsorted(starts_ns, time_ns, 'right') - 1
    return poses[number].only(time_ns <= ends_ns[number])


def find_static_intervals(measured: Trajectory, config: TemplateConfig) -> list[StaticInterval]:
    """Return them in order, given valid samples. Between two, the template was moving."""
    blocks, means = _block_means(measured, config)
    tolerance = np.array([config.min_move_m, config.min_move_deg])
    if len(means) > config.min_blocks:
        noise = np.median(_distances(means[1:], means[:-1]), 0)
        tolerance = np.maximum(tolerance, config.outlier_medians * noise)
    still_runs = _still_runs(means, tolerance, config)
    samples = [np.concatenate([blocks[number] for number in run]) for run in still_runs]

    intervals: list[StaticInterval] = []
    for n, pose in _credible_poses(measured, samples, tolerance, config):
        # A move may begin or end inside a block, so the outer blocks are not trusted.
        first_block = blocks[still_runs[n][0]]
        last_block = blocks[still_runs[n][-1]]
        start_ns = int(measured.stamp_ns[first_block[-1]]) if intervals else -_ALWAYS
        end_ns = int(measured.stamp_ns[last_block[0]])
        if intervals and (_distances(pose, intervals[-1].world_from_template) < tolerance).all():
            intervals[-1] = replace(intervals[-1], end_ns=end_ns)
        else:
            intervals.append(StaticInterval(start_ns, end_ns, pose))
    intervals[-1] = replace(intervals[-1], end_ns=_ALWAYS)
    return intervals


def _distances(first: Pose, second: Pose) -> Array:
    """Return metres and degrees, along the last axis."""
    return np.stack(first.distance(second), -1)


def _robust_mean(poses: Pose, config: TemplateConfig) -> Pose:
    """Return the mean of the poses near the medoid, which flips cannot drag away."""
    candidates = poses[evenly_spaced(len(poses), config.medoid_samples)]
    rows = np.c_[candidates.xyz, candidates.rotation.reshape(-1, 9)]
    pairwise = np.abs(rows[:, None] - rows).sum(2)
    medoid = candidates[int(np.median(pairwise, 1).argmin())]
    distances = _distances(poses, medoid)
    bound = config.outlier_medians * np.median(distances, 0) + 1e-9
    inliers = poses[(distances <= bound).all(1)]
    return Pose(Rotation.from_matrix(inliers.rotation).mean().as_matrix(), inliers.xyz.mean(0))


def _block_means(measured: Trajectory, config: TemplateConfig) -> tuple[list[Array], Pose]:
    """Return the samples of each block of time, and its mean pose."""
    block_of = (measured.stamp_ns - measured.stamp_ns[0]) // seconds_to_ns(config.block_s)
    blocks = np.split(np.arange(len(measured)), np.flatnonzero(np.diff(block_of)) + 1)
    thinned = (block[evenly_spaced(len(block), config.block_samples)] for block in blocks)
    return blocks, Pose.stack([_robust_mean(measured.poses[block], config) for block in thinned])


def _still_runs(means: Pose, tolerance: Array, config: TemplateConfig) -> list[list[int]]:
    """Return the runs of blocks that stay at one pose."""
    runs = [[0]]
    for number in range(1, len(means)):
        run = runs[-1]
        # A run's first blocks may hold the end of a move.
        reference = run[min(len(run) // 2, config.min_blocks - 1)]
        if (_distances(means[number], means[reference]) < tolerance).all():
            run.append(number)
        else:
            runs.append([number])
    longest = max(runs, key=len)
    return [run for run in runs if len(run) >= config.min_blocks or run is longest]


def _credible_poses(
    measured: Trajectory, samples: list[Array], tolerance: Array, config: TemplateConfig
) -> Iterator[tuple[int, Pose]]:
    """Yield the number and pose of each run that is not mistaken markers; missing if in doubt."""
    poses = Pose.stack([_robust_mean(measured.poses[run], config) for run in samples])
    steps = _distances(measured.poses[1:], measured.poses[:-1]) / tolerance
    same = np.array([(_distances(poses, poses[n]) < tolerance).all(1) for n in range(len(samples))])
    main = int(np.argmax(same @ [len(run) for run in samples]))
    at_main = same[main]
    for n in range(len(samples)):
        from_main = _distances(poses[n], poses[main])
        metres, degrees = from_main
        # A real move passes through the poses between; mistaken markers get there in one step.
        start = samples[n - 1][-1] if n else 0
        stop = samples[n + 1][0] if n + 1 < len(samples) else len(measured)
        around = steps[max(start - config.block_samples, 0) : stop + config.block_samples]
        whole_way = (from_main / tolerance).max()
        abrupt = not at_main[n] and around.max() > config.abrupt_share * whole_way
        returns = at_main[:n].any() and at_main[n:].any()
        flipped = abrupt and degrees > config.flip_deg
        if (abrupt and returns) or (flipped and metres < config.flip_in_place_m):
            continue
        yield n, Pose.missing() if flipped else poses[n]
