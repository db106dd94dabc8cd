"""Copies recordings into a set, and offers their frames to structure from motion as one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ros2_posenet.config.labelling import ClockConfig
from ros2_posenet.data.labelled_set import SetWriter
from ros2_posenet.data.recording import Recording
from ros2_posenet.labelling.camera_model import guess_camera
from ros2_posenet.labelling.clocks import Timeline
from ros2_posenet.labelling.frame_index import FrameIndex, copy_frames
from ros2_posenet.labelling.image_times import image_timeline
from ros2_posenet.labelling.sfm.scene import ImageSequence
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.sensors.survey import Survey
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import BagError

_BETWEEN_RECORDINGS_S = 10.0  # So that no frames of two recordings count as neighbours.


@dataclass(frozen=True, eq=False)
class CopiedRecording:
    recording: Recording
    index: FrameIndex
    images: Timeline

    @property
    def frames(self) -> slice:
        """Its numbers in the set."""
        return slice(self.index.start, self.index.start + len(self.images.time_ns))


def copy_recordings(
    recordings: Sequence[Recording], rig: Rig, writer: SetWriter, config: ClockConfig
) -> list[CopiedRecording]:
    """The set must be empty, as a survey counts frames from 0."""
    copies: list[CopiedRecording] = []
    for recording in recordings:
        index = copy_frames(recording, rig, writer)
        copies.append(CopiedRecording(recording, index, image_timeline(recording, config)))
        first = copies[0]
        if (index.size, index.camera) != (first.index.size, first.index.camera):
            raise BagError(
                f'{first.recording.name} and {recording.name} differ in their image size or '
                'calibration, and one survey needs one camera. Label them into separate sets.'
            )
    return copies


def as_sequence(
    copies: Sequence[CopiedRecording], writer: SetWriter, survey: Survey | None
) -> ImageSequence:
    first = copies[0].index
    sized = guess_camera(*first.size)
    steps_s = [np.r_[_BETWEEN_RECORDINGS_S, np.diff(each.images.time_ns) / 1e9] for each in copies]
    step_s = np.concatenate(steps_s)
    faults = [each.index.corrupt | each.index.repeated | each.images.doubtful for each in copies]
    return ImageSequence(
        name=' + '.join(each.recording.name for each in copies),
        grey=lambda frame: writer.picture(frame, sized, grey=True),
        time_s=step_s.cumsum() - _BETWEEN_RECORDINGS_S,
        usable=~np.concatenate(faults) & (step_s != 0),
        size=first.size,
        camera=first.camera,
        pixel_aspect=first.pixel_aspect,
        clicks=_clicks(survey, len(step_s)) if survey else {},
    )


def _clicks(survey: Survey, frame_count: int) -> dict[int, Array]:
    by_frame: dict[int, Array] = defaultdict(lambda: np.full((len(survey.points), 2), np.nan))
    for number, point in enumerate(survey.points):
        for frame, pixel in point.pixels.items():
            by_frame[frame][number] = pixel
    return {frame: pixels for frame, pixels in by_frame.items() if 0 <= frame < frame_count}
