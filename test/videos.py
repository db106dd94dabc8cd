"""Tiny video files whose pictures all differ."""

from fractions import Fraction

import av
import cv2
import numpy as np

SIZE = (96, 64)


def scenes(count, size=SIZE):
    """A smooth, colourful scene that slides by, two pixels a frame."""
    width, height = size
    coarse = np.random.default_rng(0).integers(30, 226, (5, 8 + count // 6, 3), np.uint8)
    wide = cv2.resize(coarse, (width + 2 * count, height), interpolation=cv2.INTER_CUBIC)
    return [np.ascontiguousarray(wide[:, 2 * n : 2 * n + width]) for n in range(count)]


def write_video(
    path,
    pictures,
    times_ms=None,
    *,
    codec='libx264',
    pixels='yuv420p',
    x264='',
    prepare=lambda stream: None,
    keep=lambda number: True,
    convert=None,
    sound=False,
    **container,
):
    """`keep` chooses packets, `prepare` sets up the stream, and `convert` goes to reformat."""
    options = {'crf': '12', 'x264-params': f'keyint=10:scenecut=0:{x264}'}
    with av.open(str(path), 'w', container_options=container) as file:
        audio = file.add_stream('aac', 8000, layout='mono') if sound else None
        stream = file.add_stream(codec, 25, options if codec == 'libx264' else {})
        stream.cctx.height, stream.cctx.width = pictures[0].shape[:2]
        stream.cctx.pix_fmt = pixels
        stream.cctx.time_base = Fraction(1, 1000)
        stream.cctx.thread_count = 1
        prepare(stream)
        packets = []
        for number, bgr in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(bgr, 'bgr24')
            frame = frame.reformat(format=pixels, **convert or {})
            frame.pts = 40 * number if times_ms is None else times_ms[number]
            frame.time_base = Fraction(1, 1000)
            frame.pict_type = 0
            packets += stream.encode(frame)
        file.mux([each for n, each in enumerate(packets + stream.encode()) if keep(n)])
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), 'fltp', 'mono')
            silence.sample_rate = 8000
            file.mux(audio.encode(silence) + audio.encode())
    return path


def shown_by_opencv(path):
    """Return each picture with its time in milliseconds."""
    capture = cv2.VideoCapture(str(path))
    shown = []
    while (picture := capture.read()[1]) is not None:
        shown.append((picture, capture.get(cv2.CAP_PROP_POS_MSEC)))
    return shown
