"""Plays a set through the estimator, in the order in which a vehicle would receive it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from ros2_posenet.core.arrays import Array
from ros2_posenet.core.pose import Pose
from ros2_posenet.core.progress import progress
from ros2_posenet.core.stamps import seconds_to_ns
from ros2_posenet.core.threads import thread_map
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.estimation.results import Fix, Rejected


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
    vision, fused = [], []
    seen = thread_map(
        lambda index: estimator.see(data.frame(index), data.take_of(index).camera), range(len(data))
    )
    with threadpool_limits(1):
        for index, result in enumerate(progress(seen, 'Estimating', len(data))):
            take = data.take_of(index)
            if index == take.start:
                estimator.reset(take.rig)
                imu, sent = data.imu(take), 0
                imu_ns = imu.stamp_ns + seconds_to_ns(take.rig.imu.delay_s if take.rig.imu else 0)
                samples = np.c_[imu.gyro, imu.accel]
            stamp_ns = int(data.capture_ns[index]) + seconds_to_ns(take.rig.camera.delay_s)
            while sent < len(imu) and imu_ns[sent] <= stamp_ns:
                estimator.add_imu(int(imu_ns[sent]), samples[sent])
                sent += 1
            estimate = estimator.add_seen(stamp_ns, result)
            vision.append(_without_pixels(estimate.vision))
            fused.append(_without_pixels(estimate.fused))
    return {'vision': Answers.of(vision), 'fused': Answers.of(fused)}


def _without_pixels(result: Fix | Rejected) -> Fix | Rejected:
    return Fix(result.camera_from_valve, result.covariance) if isinstance(result, Fix) else result
