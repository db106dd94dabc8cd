"""Decodes a JPEG that is whole, however oddly it was written, and refuses one that is not.

OpenCV would not tell of damage, which can shift half of the picture sideways. libjpeg tells only
of the first thing that is wrong, so harmless oddities are removed, and then it is asked again.
"""

import re
from collections.abc import Iterator
from typing import Any

import simplejpeg

from ros2_posenet.util.arrays import Array

START = b'\xff\xd8'
_END = b'\xff\xd9'
_SEGMENT = re.compile(rb'\xff([\xc0-\xcf\xda-\xfe])(..)', re.DOTALL)  # A marker, and a length.
_PROGRESSIVE = 0xC2
_SCAN = 0xDA
_JFIF = 0xE0
_ADOBE = 0xEE
_SEQUENTIAL_SCAN = bytes([0, 63, 0])  # Every coefficient, at full precision.
_ADOBE_TRANSFORMS = (b'\0', b'\1', b'\2')
# USB cameras round the coded data up with a few bytes of anything. More may be a sign of damage.
_SLIGHT_PADDING = re.compile(r': \d extraneous bytes before marker 0xd[0-79]')
_KEPT_PADDING = 4  # Bytes. The coded data's own last ones may look like padding.


def read_size(data: Array) -> tuple[int, int]:
    """Return the width and the height, or raise ValueError."""
    try:
        height, width, _, _ = simplejpeg.decode_jpeg_header(data, strict=False)
    except KeyError as error:
        raise ValueError(f'its sampling or colour space {error} is unknown') from None
    return width, height


def decode(data: Array, space: str, min_width: int, min_height: int) -> Array:
    """Return BGR or GRAY, as small as the minimum allows, or raise ValueError."""
    options = {'colorspace': space, 'min_width': min_width, 'min_height': min_height}
    try:
        return _decode(data, options)
    except ValueError:
        return _decode(_tidied(data.tobytes()), options)


def _decode(data: Array | bytes, options: dict[str, Any]) -> Array:
    try:
        return simplejpeg.decode_jpeg(data, **options)
    except ValueError as error:
        if not _SLIGHT_PADDING.search(str(error)):
            raise
    return simplejpeg.decode_jpeg(data, strict=False, **options)


def _segments(data: bytes) -> Iterator[tuple[int, bytes, int]]:
    """Yield each marker up to the first scan, with its whole segment and where that ends."""
    end = len(START)
    marker = None
    while marker != _SCAN:
        if not (found := _SEGMENT.search(data, end)):
            raise ValueError('it ends before its picture begins')
        marker = found[1][0]
        end = found.end(1) + max(int.from_bytes(found[2]), 2)
        yield marker, data[found.start() : end], end


def _tidied(data: bytes) -> bytes:
    """Return the same coded picture, in a file that keeps to the standard."""
    parts = [START]
    progressive = False
    for marker, segment, end in _segments(data):
        progressive |= marker == _PROGRESSIVE
        if marker == _SCAN:
            parts.append(segment if progressive else segment[:-3] + _SEQUENTIAL_SCAN)
            parts.append(_unpadded(data[end:].partition(_END)[0]))
        elif marker == _JFIF and segment[4:9] == b'JFIF\0':
            parts.append(segment[:9] + b'\1' + segment[10:])  # The only major version.
        elif marker < _JFIF or (marker == _ADOBE and segment[15:16] in _ADOBE_TRANSFORMS):
            parts.append(segment)  # The rest is metadata, which no pixel depends on.
    return b''.join([*parts, _END])


def _unpadded(coded: bytes) -> bytes:
    """Cut a last run of one byte. If it stood in for lost data, the picture now ends early."""
    return coded[: len(coded.rstrip(coded[-1:])) + _KEPT_PADDING]
