"""The frames of recordings or of a set, by number and at full size."""

import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2

from ros2_posenet.data.bag_recording import IMAGE_KINDS, BagRecording, topics_of, with_image_topic
from ros2_posenet.data.camera_topics import infos_beside
from ros2_posenet.data.file_recording import FileRecording
from ros2_posenet.data.labelled_set import LabelledSet, Segment, SetWriter, create_set
from ros2_posenet.data.recording import Recording
from ros2_posenet.data.sources import open_recordings, open_sources
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.marking.marks import Job, Remark
from ros2_posenet.sensors.images import Frame
from ros2_posenet.sensors.rig import CameraSource, Rig
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import ConfigError, ImageError, PoseNetError

_SET_SUFFIXES = ('.h5', '.hdf5')
_CACHED_PICTURES = 4


@dataclass
class Part:
    """A recording, or a segment of a set."""

    picture: Callable[[int], Array]
    count: int
    camera: Camera | None = None  # What it says of its own lens.
    topic: str | None = None


class Footage:
    """Frames are numbered on across the parts, as label_bags numbers them.

    A bag has no random access, so a thread copies it into a temporary file, and the footage grows.
    Everything stays open as long as the stack.
    """

    def __init__(self, paths: Sequence[Path], rig: Rig, stack: ExitStack) -> None:
        self.name = ', '.join(path.name or str(path) for path in paths)
        self.picture = lru_cache(_CACHED_PICTURES)(self._read)
        """Return upright BGR, or raise ImageError."""
        self._parts: list[Part] = []
        self._lock = threading.RLock()
        self._closed = False
        self._error = ''
        self._stack = stack.enter_context(ExitStack())
        recordings: list[Recording] = []
        if are_sets(paths):
            for path in paths:
                data = stack.enter_context(closing(LabelledSet(path)))
                self._parts += [_part_of_set(data, segment) for segment in data.segments]
        else:
            recordings = open_recordings(paths, Rig(camera=rig.camera), stack)
        self._expected = sum(recording.frame_count for recording in recordings)
        self._reader = threading.Thread(target=self._add_all, args=[recordings], daemon=True)
        self._reader.start()
        stack.callback(self._close)

    def __len__(self) -> int:
        return sum(part.count for part in self._parts)

    def wait(self, timeout_s: float | None = None) -> bool:
        """Tell whether all frames are there."""
        self._reader.join(timeout_s)
        return not self._reader.is_alive()

    def job(self) -> Job | None:
        """Return None once all frames are there."""
        if self._error:
            return Job(Remark(self._error, 'bad'))
        if self._reader.is_alive():
            return Job(Remark('Reading the frames'), True, len(self) / max(self._expected, 1))
        return None

    def require(self, frame: int) -> None:
        if not 0 <= frame < len(self):
            raise ConfigError(f'{self.name} has no frame {frame}. Its last is {len(self) - 1}.')

    def part_of(self, frame: int) -> tuple[Part, int]:
        """Return the part, and the frame's number in it."""
        self.require(frame)
        for part in self._parts:
            if frame < part.count:
                break
            frame -= part.count
        return part, frame

    def _read(self, frame: int) -> Array:
        part, number = self.part_of(frame)
        with self._lock:
            if self._closed:
                raise ImageError('mark_panel has ended.')
            return part.picture(number)

    def _close(self) -> None:
        with self._lock:
            self._closed = True
        self._reader.join()

    def _add_all(self, recordings: list[Recording]) -> None:
        try:
            for recording in recordings:
                if isinstance(recording, FileRecording):
                    self._parts.append(Part(recording.picture, recording.frame_count))
                elif isinstance(recording, BagRecording):
                    self._copy(recording)
        except (PoseNetError, OSError) as error:
            self._error = str(error)

    def _copy(self, recording: BagRecording) -> None:
        folder = self._stack.enter_context(tempfile.TemporaryDirectory(prefix='mark_panel-'))
        copy = _Copy(self._stack.enter_context(create_set(Path(folder, 'frames.h5'))))
        recording.read_camera()
        part = Part(copy.picture, 0, recording.camera, recording.source)
        self._parts.append(part)
        for frame in recording.frames():
            with self._lock:
                if self._closed:
                    return
                copy.append(frame)
                part.count += 1


def usual_topics(paths: Sequence[Path], usual: CameraSource) -> Rig:
    """Return a rig for bags: the usual images or else the only ones, and their CameraInfo."""
    if are_sets(paths):
        return Rig()
    with ExitStack() as stack:
        sources = open_sources(paths, Rig(), stack)
        bags = [bag for source in sources if isinstance(source, list) for bag in source]
        if not bags:
            return Rig()
        known = usual.topic if usual.topic in topics_of(bags, IMAGE_KINDS) else None
        topic = known or with_image_topic(Rig(), bags).camera.topic or ''
        infos = infos_beside(topic, topics_of(bags, ['CameraInfo']))
    return Rig(
        camera=CameraSource(topic=topic, info_topic=infos.pop() if len(infos) == 1 else None)
    )


def are_sets(paths: Sequence[Path]) -> bool:
    return all(path.suffix in _SET_SUFFIXES for path in paths)


class _Copy:
    """A bag's frames. A stream may change its resolution, and clicks count in the largest."""

    def __init__(self, writer: SetWriter) -> None:
        self._writer = writer
        self._size = (0, 0)

    def append(self, frame: Frame) -> None:
        self._writer.append(frame)
        with suppress(ImageError):
            self._size = max(self._size, frame.size)

    def picture(self, number: int) -> Array:
        return cv2.resize(self._writer.frame(number).decode(), self._size)


def _part_of_set(data: LabelledSet, segment: Segment) -> Part:
    def picture(number: int) -> Array:
        return data.frame(segment.start + number).decode()

    return Part(picture, segment.stop - segment.start, segment.camera, segment.rig.camera.topic)
