"""A labelled segment, and the steps that are the same with and without motion capture."""

from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.config.labelling import ClockConfig
from ros2_posenet.data.labelled_set import Reason, Segment
from ros2_posenet.data.recording import Recording
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.clocks import Timeline, repair
from ros2_posenet.labelling.findings import Finding
from ros2_posenet.labelling.frame_index import FrameIndex
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import BagError
from ros2_posenet.util.stamps import seconds_to_ns


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelledSegment:
    segment: Segment
    stamp_ns: Array
    capture_ns: Array
    camera_from_valve: Pose
    reason: Array
    imu: ImuSamples
    findings: list[Finding]
    notes: list[str]
    given_camera: Camera | None  # Before calibration.
    remarks: tuple[str, ...] = ()  # What else was measured. Unlike notes, they are no warnings.


def read_imu_samples(
    recording: Recording, rig: Rig, camera: Timeline, lag_ns: int | None, config: ClockConfig
) -> tuple[ImuSamples, list[str]]:
    """Return the samples, on the clock that has this lag, and notes on what was repaired."""
    if not rig.imu:
        return ImuSamples.empty(), []
    if not rig.imu.topic:
        return ImuSamples.empty(), [f'{rig.imu.file} is not read, as only poses can align it']
    stream = recording.imu
    if not len(stream):
        raise BagError(
            f'Every sample on {rig.imu.topic} in {recording.name} is NaN or flagged as missing. '
            'Name another topic, or leave imu out of the rig file.'
        )
    timeline = repair(stream.stamp_ns, stream.received_ns, config, camera).moved_to(lag_ns, config)
    gyro, accel = np.hsplit(stream.values, 2)
    samples = ImuSamples(timeline.time_ns, gyro, accel)[~timeline.doubtful]
    return samples, timeline.notes(rig.imu.topic)


def at_capture_time(imu: ImuSamples, rig: Rig) -> ImuSamples:
    """Take the IMU's delay out of its stamps."""
    delay_s = rig.imu.delay_s if rig.imu else 0
    return replace(imu, stamp_ns=imu.stamp_ns - seconds_to_ns(delay_s))


def with_image_faults(reason: Array, images: Timeline, index: FrameIndex, frames: slice) -> Array:
    """Return the reasons, with a fault of the image or its stamp taking precedence."""
    reason = reason.astype(np.uint8)
    # Two pictures under one stamp cannot both be of that moment.
    reason[np.r_[False, np.diff(images.time_ns[frames]) == 0]] = Reason.BAD_STAMP
    reason[images.doubtful[frames]] = Reason.BAD_STAMP
    reason[index.repeated[frames]] = Reason.REPEATED_IMAGE
    reason[index.corrupt[frames]] = Reason.CORRUPT_IMAGE
    return reason
