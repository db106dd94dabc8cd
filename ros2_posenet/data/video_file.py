"""A video file as a recording. Frame n is the n-th picture that FFmpeg shows, upright."""

import logging
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from ros2_posenet.config.inputs import INPUTS
from ros2_posenet.data.file_recording import FileRecording, unreadable
from ros2_posenet.data.video_index import VideoIndex, open_video, packets
from ros2_posenet.geometry.camera import MAX_SIDE_PX, same_shape
from ros2_posenet.sensors.images import Frame
from ros2_posenet.sensors.planes import Orientation, upright_frame
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.errors import BagError
from ros2_posenet.util.threads import core_count

log = logging.getLogger('ros2_posenet')
_DAMAGED = unreadable('The video is damaged here, up to its next keyframe.')
_MAX_THREADS = 4  # Each holds pictures of its own.

type _Numbered = tuple[int, av.VideoFrame | None]  # None is a picture that cannot be trusted.


class VideoFile(FileRecording):
    """Its stamps are the video's own times, from its start. Close it after use."""

    def __init__(self, path: Path, rig: Rig) -> None:
        self._path = path
        self._index = VideoIndex.of(path)
        file, stream = open_video(path)
        with file:
            first = next((each for each in self._pictures(file, stream) if each), None)
            if first is None or first.pts is None:
                raise BagError(f'No picture in {path} can be decoded. Copy the file again.')
            if max(first.width, first.height) > MAX_SIDE_PX:
                raise BagError(f'{path} is over {MAX_SIDE_PX} pixels a side. Scale it down.')
            self._index = self._index.starting_at(first.pts)
            super().__init__(str(path), rig, self._stamps_ns(stream))
            self._stored_size = first.width, first.height
            self._orientation = Orientation.of(first)
            self._field_order = stream.codec_context.field_order
            self.size = self._frame(first).size
            aspect = float(stream.sample_aspect_ratio or 1)
            self.pixel_aspect = 1 / aspect if self._orientation.transpose else aspect
            self._warn_if_cut_short(file, stream)
        self._lock = threading.Lock()
        self._seekable = open_video(path)
        self._cursor: Iterator[_Numbered] = iter(())
        self._last_read: _Numbered = (self.frame_count, None)

    def close(self) -> None:
        self._seekable[0].close()

    def _stamps_ns(self, stream: av.VideoStream) -> list[int]:
        pts = self._index.pts.tolist()
        start = pts[0] if stream.start_time is None else min(stream.start_time, pts[0])
        assert stream.time_base
        tick_ns = 10**9 * stream.time_base.numerator
        return [(each - start) * tick_ns // stream.time_base.denominator for each in pts]

    def _warn_if_cut_short(self, file: InputContainer, stream: av.VideoStream) -> None:
        declared_s = (file.duration or 0) / av.time_base
        pts = self._index.pts
        end_s = int(pts[-1] + np.ptp(pts[-2:])) * float(stream.time_base or 0)
        if declared_s - end_s > INPUTS.max_shortfall_s:
            log.warning(f'The pictures of {self.name} end at {end_s:.1f} s of {declared_s:.1f} s.')

    def _read_all(self) -> Iterator[Frame]:
        file, stream = open_video(self._path)
        with file:
            for _, picture in self._numbered(self._pictures(file, stream)):
                yield self._frame(picture)

    def _read(self, number: int) -> Frame:
        """Decode on from the last picture that was read, unless a keyframe is nearer."""
        pts = self._index.pts
        keys = self._index.key_pts[self._index.key_pts <= pts[number]].tolist()
        with self._lock:
            last = self._last_read[0]
            if last > number or (keys and pts[last] < keys[-1]):
                self._seek(number, keys)
            while self._last_read[0] < number:
                self._last_read = next(self._cursor)
            return self._frame(self._last_read[1])

    def _seek(self, number: int, keys: list[int]) -> None:
        """A seek may land late, and an intra refresh shows nothing until it is complete."""
        for key in reversed(keys[1:]):
            file, stream = self._seekable
            with suppress(av.FFmpegError):
                file.seek(key, stream=stream)
                pictures = self._pictures(file, stream)
                first = next((each for each in pictures if each), None)
                if first and first.pts is not None and first.pts <= self._index.pts[number]:
                    start = int(self._index.pts.searchsorted(first.pts))
                    self._cursor = self._numbered(chain([first], pictures), start)
                    break
        else:
            self.close()
            self._seekable = open_video(self._path)
            self._cursor = self._numbered(self._pictures(*self._seekable))
        self._last_read = next(self._cursor)

    def _pictures(
        self, file: InputContainer, stream: av.VideoStream
    ) -> Iterator[av.VideoFrame | None]:
        """Yield what the decoder shows, and None for each of its errors."""
        decoder = stream.codec_context
        if not decoder.is_open:
            decoder.thread_type = 'AUTO'
            decoder.thread_count = min(core_count(), _MAX_THREADS)
        sound = (each for each in packets(file, stream) if each.pts not in self._index.lost_pts)
        for packet in chain(sound, [None]):
            try:
                yield from decoder.decode(packet)
            except av.FFmpegError:
                yield None

    def _numbered(
        self, pictures: Iterator[av.VideoFrame | None], number: int = 0
    ) -> Iterator[_Numbered]:
        """Yield every frame from `number` on. Damage lasts until a keyframe."""
        pts = self._index.pts
        broken = False
        for picture in pictures:
            if picture is None or picture.pts is None:
                broken = True
                continue
            broken = picture.is_corrupt or (broken and not picture.key_frame)
            while number < len(pts) and pts[number] < picture.pts:
                yield number, None
                number += 1
            if number < len(pts) and pts[number] == picture.pts:
                yield number, None if broken or self._index.damaged[number] else picture
                number += 1
        yield from ((missing, None) for missing in range(number, len(pts)))

    def _frame(self, picture: av.VideoFrame | None) -> Frame:
        if picture is None:
            return _DAMAGED
        if (size := (picture.width, picture.height)) != self._stored_size:
            if not same_shape(size, self._stored_size):
                raise BagError(
                    f'The pictures of {self.name} change shape at {picture.time:.1f} s, so no one '
                    "calibration fits them. Cut the video where the camera's mode changed."
                )
            picture = picture.reformat(*self._stored_size)  # As FFmpeg and OpenCV do.
        return upright_frame(picture, self._orientation, self._field_order)
