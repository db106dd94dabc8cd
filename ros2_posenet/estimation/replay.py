"""Plays recorded inputs to the estimator, in the order in which a vehicle would receive them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.localization.results import Estimate
from ros2_posenet.sensors.images import Frame
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.util.arrays import Array


@dataclass(frozen=True, eq=False)
class Arrival:
    """An image, and the IMU samples that have come since the one before."""

    samples: Iterable[tuple[int, Array]]
    stamp_ns: int
    frame: Frame
    camera: Camera | None


def in_order(
    imu: ImuSamples, stamp_ns: Array, images: Iterable[tuple[Frame, Camera | None]]
) -> Iterator[Arrival]:
    """Let each image arrive after the samples that are stamped no later than it is."""
    stamps = np.asarray(stamp_ns).tolist()
    for samples, stamp, (frame, camera) in zip(imu.arrivals(stamp_ns), stamps, images, strict=True):
        yield Arrival(samples, stamp, frame, camera)


def play(estimator: Estimator, arrivals: Iterable[Arrival]) -> Iterator[tuple[Arrival, Estimate]]:
    for arrival in arrivals:
        for stamp_ns, sample in arrival.samples:
            estimator.add_imu(stamp_ns, sample)
        yield arrival, estimator.add_image(arrival.stamp_ns, arrival.frame, arrival.camera)
