"""Plays a set through the estimator, in the order in which a vehicle would receive it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
from threadpoolctl import threadpool_limits

from ros2_posenet.data.labelled_set import LabelledSet, Segment
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.estimation.replay import in_order, play
from ros2_posenet.geometry.twists import twists_of
from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.limits import Limits
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.model.runtime import Device
from ros2_posenet.model.valve_model import Model
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.progress import progress
from ros2_posenet.util.stamps import seconds_to_ns
from ros2_posenet.util.threads import process_map, thread_map

_WORTH_PROCESSES = 600  # Frames.
_CPU_PROCESSES = 16
_GPU_PROCESSES = 3  # Each takes a CUDA context's worth of the GPU's memory.


def replay(data: LabelledSet, estimator: Estimator) -> dict[str, Answers]:
    """Return the answers of each frame alone, and those that the node would publish.

    A PoseNet also has raw ones: the network's own, which nothing has checked.
    """
    fused = Answers.of(fuse(data, estimator))
    # One frame does not show how a rolling shutter moved. The labels would, but must not help.
    twists = twists_of(fused.poses, (data.capture_ns - data.capture_ns[0]) / 1e9)
    answers = {'vision': Answers.of(see_all(data, estimator, twists)), 'fused': fused}
    if not estimator.card.family.regresses_pose:
        return answers
    raw = Estimator(estimator.model.raw(), device=estimator.device)
    return {'raw': Answers.of(see_all(data, raw))} | answers


def fuse(data: LabelledSet, estimator: Estimator) -> list[Fix | Rejected]:
    """Give the estimator every IMU sample and every frame, as the node does."""
    with threadpool_limits(1):
        segments = (_play_segment(data, segment, estimator) for segment in data.segments)
        results = chain.from_iterable(segments)
        return list(progress(results, 'Tracking', len(data)))


def _play_segment(
    data: LabelledSet, segment: Segment, estimator: Estimator
) -> Iterator[Fix | Rejected]:
    estimator.reset(segment.rig)
    imu = data.imu(segment)
    frames = range(segment.start, segment.stop)
    if segment.rig.imu:
        imu = replace(imu, stamp_ns=imu.stamp_ns + seconds_to_ns(segment.rig.imu.delay_s))
    stamps = data.capture_ns[frames] + seconds_to_ns(segment.rig.camera.delay_s)
    images = ((data.frame(index), segment.camera) for index in frames)
    for _, estimate in play(estimator, in_order(imu, stamps, images)):
        yield _without_matches(estimate.fused)


def _without_matches(result: Fix | Rejected) -> Fix | Rejected:
    """Drop the matched points, which a long set would fill the memory with."""
    if isinstance(result, Rejected):
        return result
    return replace(result, pixels=np.empty((0, 2)), correspondences=None)


def _see(
    data: LabelledSet, twists: Array | None, estimator: Estimator, index: int
) -> Fix | Rejected:
    twist = None if twists is None else twists[index]
    return _without_matches(estimator.see(data.frame(index), data.segment_of(index).camera, twist))


def _worker(
    data: LabelledSet, twists: Array | None, model: Model, device: Device, limits: Limits
) -> Callable[[int], Fix | Rejected]:
    return partial(_see, data, twists, Estimator(model, device=device, limits=limits))


def see_all(
    data: LabelledSet, estimator: Estimator, twists: Array | None = None
) -> list[Fix | Rejected]:
    """Half of a frame's work holds the interpreter lock, so a large set gets processes."""
    on_cpu = estimator.provider.startswith('CPU')
    frames = range(len(data))
    if len(data) >= _WORTH_PROCESSES:
        worker = partial(_worker, data, twists, estimator.model, estimator.device, estimator.limits)
        results = process_map(worker, frames, _CPU_PROCESSES if on_cpu else _GPU_PROCESSES)
    else:
        map_frames = thread_map if on_cpu else map
        results = map_frames(partial(_see, data, twists, estimator), frames)
    with threadpool_limits(1):
        return list(progress(results, 'Locating', len(data)))
