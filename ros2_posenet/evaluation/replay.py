"""Plays a set through the estimator, in the order in which a vehicle would receive it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import tee

import numpy as np
from threadpoolctl import threadpool_limits

from ros2_posenet.core.arrays import Array
from ros2_posenet.core.pose import Pose
from ros2_posenet.core.progress import progress
from ros2_posenet.core.stamps import seconds_to_ns
from ros2_posenet.core.threads import process_map, thread_map
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.estimation.model import Model
from ros2_posenet.estimation.results import Fix, Rejected
from ros2_posenet.estimation.runtime import Device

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
    """Return the answers of vision alone, and of the fused estimate."""
    vision, seen = tee(see_all(data, estimator))
    fused = fuse(data, estimator, iter(progress(seen, 'Estimating', len(data))))
    return {'vision': Answers.of(list(vision)), 'fused': Answers.of(fused)}


def fuse(
    data: LabelledSet, estimator: Estimator, seen: Iterator[Fix | Rejected]
) -> list[Fix | Rejected]:
    fused = []
    with threadpool_limits(1):
        for take in data.takes:
            estimator.reset(take.rig)
            imu, frames = data.imu(take), range(take.start, take.stop)
            if take.rig.imu:
                imu = replace(imu, stamp_ns=imu.stamp_ns + seconds_to_ns(take.rig.imu.delay_s))
            stamps = data.capture_ns[frames] + seconds_to_ns(take.rig.camera.delay_s)
            for index, stamp_ns, samples in zip(
                frames, stamps.tolist(), imu.arrivals(stamps), strict=True
            ):
                for sample in samples:
                    estimator.add_imu(*sample)
                frame = partial(data.frame, index)
                fused.append(estimator.add_seen(stamp_ns, next(seen), frame, take.camera).fused)
    return fused


def _see(data: LabelledSet, estimator: Estimator, index: int) -> Fix | Rejected:
    seen = estimator.see(data.frame(index), data.take_of(index).camera)
    return replace(seen, pixels=np.empty((0, 2))) if isinstance(seen, Fix) else seen


def _worker(data: LabelledSet, model: Model, device: Device) -> Callable[[int], Fix | Rejected]:
    return partial(_see, data, Estimator(model, device=device))


def see_all(data: LabelledSet, estimator: Estimator) -> Iterator[Fix | Rejected]:
    """Half of a frame's work holds the interpreter lock, so a large set gets processes."""
    on_cpu = estimator.provider.startswith('CPU')
    if len(data) >= _WORTH_PROCESSES:
        worker = partial(_worker, data, estimator.model, estimator.device)
        return process_map(worker, range(len(data)), 16 if on_cpu else _GPU_PROCESSES)
    spread_over = thread_map if on_cpu else map
    return spread_over(partial(_see, data, estimator), range(len(data)))
