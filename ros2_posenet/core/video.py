"""H.264 and H.265 packets into frames, shared by the labeller and the node."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

import av

from ros2_posenet.core.errors import ImageError
from ros2_posenet.core.images import Frame

T = TypeVar('T')
_CODECS = {'264': 'h264', '265': 'hevc', 'hevc': 'hevc'}
_MAX_REORDER = 32


def video_codec(msg: Any) -> str | None:
    """Return the codec of an FFMPEGPacket, CompressedVideo or CompressedImage; None for stills."""
    name = (msg.format if hasattr(msg, 'format') else msg.encoding).lower()
    codec = next((codec for word, codec in _CODECS.items() if word in name), None)
    if codec is None and (hasattr(msg, 'pts') or hasattr(msg, 'timestamp')):
        raise ImageError(f'The video codec {name!r} cannot be read. Use H.264 or H.265.')
    return codec


class VideoDecoder(Generic[T]):
    """Gives each packet's tag back once: with its frame, or with None if that cannot be trusted.

    A frame is built on those before it, so after damage none is trusted until the next keyframe.
    """

    def __init__(self, codec: str) -> None:
        self._context: Any = av.CodecContext.create(codec, 'r')
        self._context.thread_count = 1  # Threads hold frames back, and hide damage.
        self._waiting: dict[int, T] = {}
        self._count = 0
        self._sound = False

    def add(self, data: Any, tag: T) -> list[tuple[T, Frame | None]]:
        if not len(data):  # An empty packet would end the stream.
            return [(tag, None)]
        packet = av.Packet(bytes(data))
        packet.pts = self._count
        self._waiting[self._count] = tag
        self._count += 1
        return self._decode(packet, self._count - _MAX_REORDER)

    def flush(self) -> list[tuple[T, Frame | None]]:
        return self._decode(None, self._count)

    def _decode(self, packet: Any, overdue: int) -> list[tuple[T, Frame | None]]:
        try:
            pictures = self._context.decode(packet)
        except av.FFmpegError:
            pictures, self._sound = [], False
        done: list[tuple[T, Frame | None]] = []
        for picture in (p for p in pictures if p.pts in self._waiting):
            if picture.key_frame:
                done += self._give_up(picture.pts)
            self._sound = (self._sound or picture.key_frame) and not picture.is_corrupt
            frame = Frame.from_bgr(picture.to_ndarray(format='bgr24')) if self._sound else None
            done.append((self._waiting.pop(picture.pts), frame))
        return done + self._give_up(overdue)

    def _give_up(self, before: int) -> list[tuple[T, Frame | None]]:
        return [(self._waiting.pop(n), None) for n in list(self._waiting) if n < before]
