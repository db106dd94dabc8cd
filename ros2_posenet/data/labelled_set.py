"""The labelled set: one HDF5 file. docs/formats.md describes its layout."""

import json
import os
import threading
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.sensors.surveyed import Surveyed
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import DataError
from ros2_posenet.util.migrations import Migration, latest_version, migrate, only_adds_keys
from ros2_posenet.util.settings import Settings

FORMAT = 'ros2_posenet set'
_CHUNK = 1 << 20  # Bytes.
_CACHED_CHUNKS = 32  # The page cache is dropped after so many are written.
_COLUMNS = ('stamp_ns', 'capture_ns', 'camera_from_valve', 'reason')
_SEGMENTS = 'takes'  # The name of their group in the file.


@dataclass(frozen=True, eq=False)
class Stored:
    """A set's labels as they were read, for migrations to change."""

    columns: dict[str, Array]
    segments: list[dict[str, Any]]


MIGRATIONS: tuple[Migration[Stored], ...] = (only_adds_keys, only_adds_keys)


class Reason(IntEnum):
    """Why a frame has no label. The numbers are stored, so they never change."""

    LABELLED = 0
    OUTSIDE_MOCAP = 1
    MOCAP_GAP = 2
    MOCAP_FROZEN = 3
    MOCAP_FLIPPED = 4
    CORRUPT_IMAGE = 5
    TEMPLATE_MOVED = 6
    CAMERA_MOVED = 7
    BAD_STAMP = 8
    REPEATED_IMAGE = 9
    NO_MOCAP = 10
    NOT_LOCATED = 11

    @property
    def text(self) -> str:
        return self.name.lower().replace('_', ' ')


class Segment(Settings):
    """Frames [start, stop) of a set: a recording, or a part of one, with one calibration."""

    name: str
    start: int
    stop: int
    camera: Camera
    rig: Rig
    label_bias: tuple[float, float] = (0, 0)
    """How far the fitted camera mount may be off: one sigma, in metres and radians."""
    label_noise: tuple[float, float] | None = None
    """The noise of the vehicle's poses, likewise. Stills and sets of version 1 do not tell it."""
    lens_checked: bool = False
    """Whether the images bore the camera out, or gave it."""
    survey: Surveyed | None = None
    """If a survey placed the labels. The bias is then the lens's, and the noise the camera's."""


class FrameStore:
    """The frames of an open file, byte for byte in one array."""

    def __init__(self, file: h5py.File) -> None:
        self._bytes = file['images/bytes']
        self._ends: Any = file['images/end'][:]
        self._layout_of: Any = file['images/layout'][:]
        self._layouts = [Layout(**fields) for fields in json.loads(file['images/layouts'][()])]

    def __len__(self) -> int:
        return len(self._ends)

    def frame(self, index: int) -> Frame:
        start = self._ends[index - 1] if index else 0
        return Frame(self._read(start, self._ends[index]), self._layouts[self._layout_of[index]])

    def _read(self, start: int, end: int) -> Array:
        return self._bytes[start:end]

    def picture(self, index: int, camera: Camera, grey: bool = False) -> Array:
        """Return BGR or grey at exactly the size of camera.working()."""
        reduce = camera.working_reduction
        frame = self.frame(index)
        small = camera.reduced(reduce)
        if frame.size == (camera.width, camera.height):
            return frame.decode(reduce, grey)
        if frame.size == (small.width, small.height):
            return frame.decode(grey=grey)
        # The stream changed resolution; the labeller has checked that its shape held.
        return cv2.resize(
            frame.decode(grey=grey), (small.width, small.height), interpolation=cv2.INTER_AREA
        )


@contextmanager
def _writing() -> Iterator[None]:
    """Wraps calls that write with HDF5, whose own errors are a page of its internals."""
    try:
        yield
    except OSError, RuntimeError:
        raise DataError(
            'The disk refused a write to the set. Check the free disk space, or choose an output '
            'on another disk.'
        ) from None


class SetWriter(FrameStore):
    """Streams frames into a new file, where they can be read back, then adds the labels."""

    @_writing()
    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self._bytes = file.create_dataset(
            'images/bytes', (0,), np.uint8, maxshape=(None,), chunks=(_CHUNK,)
        )
        self._ends = array('q')
        self._layout_of = array('i')
        self._layouts = []
        self._numbers: dict[Layout, int] = {}
        self._buffer = np.zeros(_CHUNK, np.uint8)
        self._size = 0  # Bytes that were appended.
        self._stored = 0  # Those of them that are in the file.
        self._lock = threading.Lock()

    def append(self, frame: Frame) -> None:
        if frame.layout not in self._numbers:
            self._numbers[frame.layout] = len(self._layouts)
            self._layouts.append(frame.layout)
        self._layout_of.append(self._numbers[frame.layout])
        data = frame.data
        while data.size:
            at = self._size % _CHUNK
            piece = data[: _CHUNK - at]
            data = data[_CHUNK - at :]
            self._size += piece.size
            if piece.size < _CHUNK:
                self._buffer[at : at + piece.size] = piece
            if not self._size % _CHUNK:
                self._store(piece if piece.size == _CHUNK else self._buffer)
        self._ends.append(self._size)

    @_writing()
    def _store(self, chunk: Array) -> None:
        number = (self._size - 1) // _CHUNK
        self._bytes.id.set_extent((self._size,))
        self._bytes.id.write_direct_chunk((number * _CHUNK,), chunk)
        self._stored = self._size
        if not (number + 1) % _CACHED_CHUNKS:  # Gigabytes would otherwise churn through memory.
            os.posix_fadvise(self._file.id.get_vfd_handle(), 0, 0, os.POSIX_FADV_DONTNEED)

    def _read(self, start: int, end: int) -> Array:
        with self._lock:
            if end > self._stored:
                self._store(self._buffer)
        return super()._read(start, end)

    @_writing()
    def add_mesh(self, vertices: Array, faces: Array) -> None:
        self._file['mesh/vertices'] = vertices
        self._file['mesh/faces'] = faces

    @_writing()
    def finish(
        self,
        columns: dict[str, Array],
        segments: Sequence[tuple[Segment, ImuSamples]],
    ) -> None:
        """Write stamp_ns, capture_ns, camera_from_valve, reason and the segments."""
        file = self._file
        if self._size > self._stored:
            self._store(self._buffer)
        file['images/end'] = np.array(self._ends, np.int64)
        file['images/layout'] = np.array(self._layout_of, np.int32)
        file['images/layouts'] = json.dumps([asdict(layout) for layout in self._layouts])
        for name, column in columns.items():
            file[name] = column
        file['reason'].attrs['names'] = json.dumps({r.value: r.text for r in Reason})
        for number, (segment, imu) in enumerate(segments):
            group = file.create_group(f'{_SEGMENTS}/{number}')
            group['about'] = segment.model_dump_json(exclude_none=True)
            group['imu_ns'] = imu.stamp_ns
            group['gyro'] = imu.gyro
            group['accel'] = imu.accel
        # Last, so that half a set never opens.
        file.attrs.update(format=FORMAT, format_version=latest_version(MIGRATIONS))


@contextmanager
def create_set(path: Path) -> Iterator[SetWriter]:
    with _writing():
        file = h5py.File(path, 'w', rdcc_nbytes=0)
    try:
        yield SetWriter(file)
    finally:
        with _writing():
            file.close()


def _read_latest(file: h5py.File, path: Path) -> Stored:
    version = int(file.attrs['format_version'])
    if version > latest_version(MIGRATIONS):
        raise DataError(f'{path} comes from a newer ros2_posenet. Upgrade to open it.')
    if version < 1:
        raise ValueError(f'there is no format_version {version}')
    groups = file[_SEGMENTS]
    stored = Stored(
        columns={name: file[name][:] for name in _COLUMNS},
        segments=[json.loads(groups[f'{n}/about'][()]) for n in range(len(groups))],
    )
    migrate(stored, version, MIGRATIONS)
    return stored


class LabelledSet(FrameStore):
    """A set, open for reading. Images stay on disk, and the rest is in the latest version."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise DataError(f'{path} is not a file. Give the .h5 file that label_bags wrote.')
        try:
            # Without a chunk cache HDF5 reads one frame, not the whole chunk around it.
            self._file = h5py.File(path, 'r', rdcc_nbytes=0)
            stored = _read_latest(self._file, path)
            super().__init__(self._file)
            self.stamp_ns = stored.columns['stamp_ns']
            self.capture_ns = stored.columns['capture_ns']
            self.camera_from_valve = Pose.from_row(stored.columns['camera_from_valve'])
            self.reason = stored.columns['reason']
            self.segments = [Segment.model_validate(about) for about in stored.segments]
        except (OSError, KeyError, ValueError) as error:
            raise DataError(
                f'{path} is not a whole labelled set ({error!s:.80}). Make it with label_bags.'
            ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return LabelledSet, (self.path,)

    def close(self) -> None:
        self._file.close()

    def segment_of(self, index: int) -> Segment:
        following = bisect_right(self.segments, index, key=lambda segment: segment.start)
        return self.segments[following - 1]

    @property
    def recording(self) -> Array:
        """For each frame, a number that those of one recording share."""
        numbers = np.unique([segment.name for segment in self.segments], return_inverse=True)[1]
        return np.repeat(numbers, [segment.stop - segment.start for segment in self.segments])

    def imu(self, segment: Segment) -> ImuSamples:
        """Return a segment's IMU samples, on the clock of capture_ns."""
        group = self._file[f'{_SEGMENTS}/{self.segments.index(segment)}']
        return ImuSamples(group['imu_ns'][:], group['gyro'][:], group['accel'][:])

    def mesh(self) -> tuple[Array, Array] | None:
        """Return the vertices and faces that the images were rendered from, if they were."""
        group = self._file.get('mesh')
        return None if group is None else (group['vertices'][:], group['faces'][:])


def open_sets(paths: Sequence[Path]) -> list[LabelledSet]:
    if not paths:
        raise DataError('No set was given. Name at least one .h5 file from label_bags.')
    return [LabelledSet(path) for path in paths]
