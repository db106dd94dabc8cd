"""Keeps a recording that has no motion capture, with its clocks repaired."""

import numpy as np

from ros2_posenet.config.labelling import ClockConfig
from ros2_posenet.data.labelled_set import Reason, Segment, SetWriter
from ros2_posenet.data.recording import Recording
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.frame_index import copy_frames
from ros2_posenet.labelling.image_times import image_timeline
from ros2_posenet.labelling.segments import (
    LabelledSegment,
    at_capture_time,
    read_imu_samples,
    with_image_faults,
)
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.errors import BagError
from ros2_posenet.util.stamps import seconds_to_ns

_NOTE = 'the rig file has no mocap and no survey, so no frame gets a pose'


def copy_unlabelled(
    recording: Recording, rig: Rig, writer: SetWriter, config: ClockConfig
) -> LabelledSegment:
    index = copy_frames(recording, rig, writer)
    if index.camera is None:
        raise BagError(
            f'{recording.name} has no camera calibration, and the rig file has no mocap or survey '
            'to label it by. Add a survey, with mark_panel. Or, to keep the frames unlabelled, set '
            "camera.calibration, or a bag's camera.info_topic."
        )
    images = image_timeline(recording, config)
    imu, imu_notes = read_imu_samples(recording, rig, images, images.lag_ns, config)
    count = len(images.time_ns)
    segment = Segment(
        name=recording.name, start=index.start, stop=len(writer), camera=index.camera, rig=rig
    )
    return LabelledSegment(
        segment=segment,
        stamp_ns=images.stamp_ns,
        capture_ns=images.time_ns - seconds_to_ns(rig.camera.delay_s),
        camera_from_valve=Pose.from_row(np.full((count, 7), np.nan)),
        reason=with_image_faults(np.full(count, Reason.NO_MOCAP), images, index, slice(None)),
        imu=at_capture_time(imu, rig),
        findings=[],
        notes=[_NOTE, *images.notes(recording.source), *imu_notes],
        given_camera=index.camera,
    )
