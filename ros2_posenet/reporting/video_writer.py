"""Writes pictures to an MP4 file that plays at the pace of their stamps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2

from ros2_posenet.util.arrays import Array

_PAUSE_MS = 1000  # A longer gap is cut to this.
_TICK_S = Fraction(1, 1000)


@contextmanager
def write_video(path: Path, width: int, height: int) -> Iterator[Callable[[int, Array], None]]:
    """Yield a function that takes a stamp and a BGR picture of any size."""
    size = width + width % 2, height + height % 2  # H.264 needs even sides.
    with av.open(str(path), 'w', options={'movflags': 'faststart'}) as file:
        stream = file.add_stream('libx264', 30, {'preset': 'ultrafast', 'crf': '25'})
        stream.width, stream.height = size
        stream.pix_fmt = 'yuv420p'
        stream.codec_context.time_base = _TICK_S
        last_ms = None
        shown_ms = 0

        def add(stamp_ns: int, bgr: Array) -> None:
            nonlocal last_ms, shown_ms
            stamp_ms = stamp_ns // 10**6
            shown_ms += 0 if last_ms is None else min(max(stamp_ms - last_ms, 1), _PAUSE_MS)
            last_ms = stamp_ms
            planes = cv2.cvtColor(cv2.resize(bgr, size), cv2.COLOR_BGR2YUV_I420)
            frame = av.VideoFrame.from_ndarray(planes, 'yuv420p')
            frame.pts = shown_ms
            frame.time_base = _TICK_S
            file.mux(stream.encode(frame))

        yield add
        file.mux(stream.encode())
