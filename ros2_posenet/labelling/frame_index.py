"""Copies a recording's frames into the set, checking each on the way."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ros2_posenet.data.labelled_set import SetWriter
from ros2_posenet.data.recording import Recording
from ros2_posenet.geometry.camera import Camera, same_shape
from ros2_posenet.sensors.images import Frame
from ros2_posenet.sensors.repeats import RepeatWatch
from ros2_posenet.sensors.rig import Rig, fixed_intrinsics
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import BagError, ConfigError, ImageError
from ros2_posenet.util.progress import progress
from ros2_posenet.util.threads import read_ahead, thread_map


@dataclass(frozen=True, eq=False)
class FrameIndex:
    """The frames of one recording, which begin at `start` in the set."""

    start: int
    corrupt: Array
    repeated: Array  # The picture before, sent again with a new stamp.
    size: tuple[int, int]  # Width and height as filmed; the largest, if they change.
    camera: Camera | None
    pixel_aspect: float = 1.0  # fy / fx, for a lens that is not given.


def _checked(recording: Recording, frame: Frame) -> tuple[Frame, tuple[int, int] | ImageError]:
    """Return what to store, and the size as filmed."""
    try:
        return recording.for_set(frame), frame.size
    except ImageError as error:
        return frame, error


def copy_frames(recording: Recording, rig: Rig, writer: SetWriter) -> FrameIndex:
    given = fixed_intrinsics(rig.camera)  # Read first, so that a bad file fails at once.
    start = len(writer)
    corrupt = bytearray()
    repeated = bytearray()
    first_error = None
    watch = RepeatWatch()
    sizes: set[tuple[int, int]] = set()
    checked = read_ahead(thread_map(partial(_checked, recording), recording.frames()))
    for frame, shape in progress(checked, 'Reading', recording.frame_count):
        writer.append(frame)
        repeated.append(watch.add(frame.data))
        corrupt.append(isinstance(shape, ImageError))
        if isinstance(shape, ImageError):
            first_error = first_error or shape
        else:
            sizes.add(shape)
    if not sizes:
        raise BagError(
            f'No frame of {recording.source} in {recording.name} can be read. {first_error}'
        )
    size = max(sizes)
    camera = given or recording.camera
    if not all(same_shape(other, size) for other in sizes):
        shapes = ' and '.join(f'{width}x{height}' for width, height in sizes)
        raise BagError(
            f'The images in {recording.name} change shape, between {shapes}, so no one '
            "calibration fits them. Split the bag where the camera's mode changed."
        )
    try:
        camera = camera and camera.resized(*size)
    except ConfigError as error:
        raise ConfigError(f'{recording.name}: {error}') from None
    faults = np.array(corrupt, bool), np.array(repeated, bool)
    return FrameIndex(start, *faults, size, camera, recording.pixel_aspect)
