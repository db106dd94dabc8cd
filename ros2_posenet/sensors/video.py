"""Image and video messages into frames, shared by the labeller and the node."""

from typing import Any

import numpy as np

from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.util.errors import ImageError

_CODECS = {'264': 'h264', '265': 'hevc', 'hevc': 'hevc'}
_MAX_REORDER = 32
_UNDECODED = Frame(np.empty(0, np.uint8), Layout('video'))


def _video_codec(msg: Any) -> str | None:
    """Return the codec of an FFMPEGPacket, CompressedVideo or CompressedImage; None for stills."""
    name = (msg.format if hasattr(msg, 'format') else msg.encoding).lower()
    codec = next((codec for word, codec in _CODECS.items() if word in name), None)
    if codec is None and (hasattr(msg, 'pts') or hasattr(msg, 'timestamp')):
        raise ImageError(f'The video codec {name!r} cannot be read. Use H.264 or H.265.')
    return codec


class _VideoDecoder[T]:
    """Gives each packet's tag back once: with its frame, which is empty if it cannot be trusted.

    A frame is built on those before it, so damage restarts the decoder. FFmpeg then shows nothing
    until a keyframe, or until an intra refresh has swept the whole picture.
    """

    def __init__(self, codec: str) -> None:
        import av  # Large, and only video needs it.

        self._av = av
        self._context: Any = av.CodecContext.create(codec, 'r')
        self._context.thread_count = 1  # Threads hold frames back, and hide damage.
        self._waiting: dict[int, T] = {}
        self._count = 0
        self._started = False  # Whether a packet has been decoded since the last restart.
        self._showing = False  # Whether a picture has come out since then.

    def add(self, data: Any, tag: T) -> list[tuple[T, Frame]]:
        if not len(data):  # An empty packet would end the stream.
            return [(tag, _UNDECODED)]
        packet = self._av.Packet(bytes(data))
        packet.pts = self._count
        self._waiting[self._count] = tag
        self._count += 1
        return self._decode(packet, self._count - _MAX_REORDER)

    def flush(self) -> list[tuple[T, Frame]]:
        return self._decode(None, self._count)

    def _decode(self, packet: Any, overdue: int) -> list[tuple[T, Frame]]:
        pictures, damaged = self._watch(packet)
        if damaged:
            self._context.flush_buffers()
            self._started = False
            self._showing = False
            return self._give_up(self._count)
        done: list[tuple[T, Frame]] = []
        for picture in (p for p in pictures if p.pts in self._waiting):
            if picture.key_frame or not self._showing:
                done += self._give_up(picture.pts)
            self._showing = True
            frame = Frame.from_bgr(picture.to_ndarray(format='bgr24'))
            done.append((self._waiting.pop(picture.pts), frame))
        return done + self._give_up(overdue)

    def _watch(self, packet: Any) -> tuple[list[Any], bool]:
        """Decode a packet. After a lost one FFmpeg shows stale pictures; only its log tells."""
        log = self._av.logging
        level = log.get_level()
        log.set_level(log.DEBUG)
        log.set_skip_repeated(False)
        try:
            with log.Capture() as lines:
                pictures = self._context.decode(packet)
        except self._av.FFmpegError:
            return [], True
        finally:
            log.set_level(level)
        # A decoder that joins a stream finds a gap too, before its first packet.
        gap = self._started and any('Frame num gap' in text for _, _, text in lines)
        self._started = True
        errors = any(severity <= log.ERROR for severity, _, _ in lines)
        return pictures, gap or errors or any(picture.is_corrupt for picture in pictures)

    def _give_up(self, before: int) -> list[tuple[T, Frame]]:
        return [(self._waiting.pop(n), _UNDECODED) for n in list(self._waiting) if n < before]


class Unpacker[T]:
    """Takes a topic's messages in order. Stills come back at once; video may lag a few frames."""

    def __init__(self) -> None:
        self._video: _VideoDecoder[T] | None = None

    def add(self, msg: Any, tag: T) -> list[tuple[T, Frame]]:
        if (codec := _video_codec(msg)) is None:
            return [(tag, Frame.from_message(msg))]
        self._video = self._video or _VideoDecoder(codec)
        return self._video.add(msg.data, tag)

    def flush(self) -> list[tuple[T, Frame]]:
        return self._video.flush() if self._video else []
