"""Opens a video file, and lists its pictures from its packets, without decoding them."""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from ros2_posenet.config.inputs import INPUTS
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import BagError
from ros2_posenet.util.progress import progress

VIDEO_SUFFIXES = ('.mp4', '.m4v', '.mov', '.mkv', '.webm', '.avi')
REMUX = 'Put it into another container, with `ffmpeg -i FILE -c copy new.mp4`.'
_FORMATS = 'mov,matroska,avi'  # Others, such as playlists, would have FFmpeg open further files.
_PARSED_CODECS = ('h264', 'hevc')  # Their decoders can check a packet and skip its picture.


def open_video(path: Path) -> tuple[InputContainer, av.VideoStream]:
    """Return the file and its first video stream that is not a cover picture."""
    try:
        # Absolute, since FFmpeg takes what stands before a colon for a protocol.
        file = av.open(str(path.absolute()), container_options={'format_whitelist': _FORMATS})
    except av.FFmpegError as error:
        raise BagError(
            f'Cannot read {path} as a video: {error.strerror}. Copy it again. An MP4 or MOV whose '
            'recording was cut short has no index, which `untrunc` can rebuild.'
        ) from None
    for stream in file.streams.video:
        if not stream.disposition & Disposition.attached_pic and stream.codec_context:
            return file, stream
    file.close()
    raise BagError(f'{path} holds no video that can be decoded. Give the file with the pictures.')


def packets(file: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet[av.VideoStream]]:
    """Yield those with data, up to the end or to where the file breaks off."""
    with suppress(av.FFmpegError):
        yield from (packet for packet in file.demux(stream) if packet.size)


@dataclass(frozen=True, eq=False)
class VideoIndex:
    """Times are in the stream's time base, and rise."""

    pts: Array  # Of each picture that is shown.
    damaged: Array  # Which of those are built on a packet that is lost.
    key_pts: Array  # Of the keyframes, also those that an edit list hides.
    lost_pts: frozenset[int]  # Of the packets that the decoder refuses.

    @staticmethod
    def of(path: Path) -> VideoIndex:
        pts = array('q')
        damaged = bytearray()
        key_pts = []
        lost_pts = set()
        broken = False
        file, stream = open_video(path)
        with file:
            untimed = file.format.name == 'avi' and stream.codec_context.has_b_frames
            stream.codec_context.thread_count = 1
            stream.codec_context.skip_frame = 'ALL'
            for packet in progress(packets(file, stream), 'Indexing', stream.frames or None):
                if packet.pts is None or untimed:
                    raise BagError(f'{path} does not tell the times of its pictures. {REMUX}')
                if _is_refused(packet, stream):
                    lost_pts.add(packet.pts)
                    broken = True
                    continue
                if packet.is_keyframe:
                    key_pts.append(packet.pts)
                    broken = False
                if not packet.is_discard:
                    pts.append(packet.pts)
                    damaged.append(broken)
        order = np.argsort(pts, kind='stable')
        if (np.abs(order - np.arange(len(order))) > INPUTS.max_reorder).any():
            raise BagError(f'The clock of {path} runs backwards. Cut the video in two there.')
        return VideoIndex(
            np.array(pts, np.int64)[order],
            np.array(damaged, bool)[order],
            np.unique(np.array(key_pts, np.int64)),
            frozenset(lost_pts),
        )

    def starting_at(self, first_pts: int) -> VideoIndex:
        """A recording of a stream may begin with packets that need an earlier keyframe."""
        shown = self.pts >= first_pts
        return VideoIndex(self.pts[shown], self.damaged[shown], self.key_pts, self.lost_pts)


def _is_refused(packet: av.Packet[av.VideoStream], stream: av.VideoStream) -> bool:
    if stream.codec_context.name in _PARSED_CODECS:
        try:
            packet.decode()
        except av.FFmpegError:
            return True
    return False
