"""Plays a set through the estimator, in the order in which a vehicle would receive it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from ros2_posenet.core.arrays import Array
from ros2_posenet.core.pose import Pose
from ros2_posenet.core.progress import progress
from ros2_posenet.core.stamps import seconds_to_ns
from ros2_posenet.core.threads import process_map, thread_map
from ros2_posenet.data.labelled_set import LabelledSet, Take
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.estimation.limits import Limits
from ros2_posenet.estimation.model import Model
from ros2_posenet.estimation.results import Fix, Rejected
from ros2_posenet.estimation.runtime import Device
from ros2_posenet.mapping.motion import twists_of

_WORTH_PROCESSES = 600  # Frames.
_GPU_PROCESSES = 3  # Each takes a CUDA context's worth of the GPU's memory.


@dataclass(frozen=True, eq=False)
class Answers:
    """What one method said of each frame."""

    poses: Pose
    covariance: Array
    reasons: list[str]  # Empty where there is a pose.

    @staticmethod
    def of(results: Sequence[Fix | Rejected]) -> Answers:
        none = Fix(Pose.missing(), np.full((6, 6), np.nan))
        fixes = [result if isinstance(result, Fix) else none for result in results]
        return Answers(
            Pose.stack([fix.camera_from_valve for fix in fixes]),
            np.array([fix.covariance for fix in fixes]),
            [result.reason if isinstance(result, Rejected) else '' for result in results],
        )


def replay(data: LabelledSet, estimator: Estimator) -> dict[str, Answers]:
    """Return the answers of each frame alone, and those that the node would publish.

    A PoseNet also has raw ones: the network's own, which nothing has checked.
    """
    fused = Answers.of(fuse(data, estimator))
    # One frame does not show how a rolling shutter moved. The labels would, but must not help.
    twists = twists_of(fused.poses, (data.capture_ns - data.capture_ns[0]) / 1e9)
    answers = {'vision': Answers.of(see_all(data, estimator, twists)), 'fused': fused}
    if estimator.card.architecture == 'landmarks':
        return answers
    raw = Estimator(estimator.model.raw(), device=estimator.device)
    return {'raw': Answers.of(see_all(data, raw))} | answers


def fuse(data: LabelledSet, estimator: Estimator) -> list[Fix | Rejected]:
    """Give the estimator every IMU sample and every frame, as the node does."""
    with threadpool_limits(1):
        results = (result for take in data.takes for result in _fly(data, take, estimator))
        return list(progress(results, 'Tracking', len(data)))


def _fly(data: LabelledSet, take: Take, estimator: Estimator) -> Iterator[Fix | Rejected]:
    estimator.reset(take.rig)
    imu, frames = data.imu(take), range(take.start, take.stop)
    if take.rig.imu:
        imu = replace(imu, stamp_ns=imu.stamp_ns + seconds_to_ns(take.rig.imu.delay_s))
    stamps = data.capture_ns[frames] + seconds_to_ns(take.rig.camera.delay_s)
    for index, stamp_ns, samples in zip(frames, stamps.tolist(), imu.arrivals(stamps), strict=True):
        for sample in samples:
            estimator.add_imu(*sample)
        yield _bare(estimator.add_image(stamp_ns, data.frame(index), take.camera).fused)


def _bare(result: Fix | Rejected) -> Fix | Rejected:
    """Drop the matched points, which a long set would fill the memory with."""
    if isinstance(result, Rejected):
        return result
    return replace(result, pixels=np.empty((0, 2)), observations=None)


def _see(
    data: LabelledSet, twists: Array | None, estimator: Estimator, index: int
) -> Fix | Rejected:
    twist = None if twists is None else twists[index]
    return _bare(estimator.see(data.frame(index), data.take_of(index).camera, twist))


def _worker(
    data: LabelledSet, twists: Array | None, model: Model, device: Device, limits: Limits
) -> Callable[[int], Fix | Rejected]:
    return partial(_see, data, twists, Estimator(model, device=device, limits=limits))


def see_all(
    data: LabelledSet, estimator: Estimator, twists: Array | None = None
) -> list[Fix | Rejected]:
    """Half of a frame's work holds the interpreter lock, so a large set gets processes."""
    on_cpu, frames = estimator.provider.startswith('CPU'), range(len(data))
    if len(data) >= _WORTH_PROCESSES:
        worker = partial(_worker, data, twists, estimator.model, estimator.device, estimator.limits)
        results = process_map(worker, frames, 16 if on_cpu else _GPU_PROCESSES)
    else:
        spread_over = thread_map if on_cpu else map
        results = spread_over(partial(_see, data, twists, estimator), frames)
    with threadpool_limits(1):
        return list(progress(results, 'Locating', len(data)))
