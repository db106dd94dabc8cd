"""The IMU records of a DataFlash log (.BIN), whose FMT records describe all the others.

pymavlink's own reader decodes every record of a log without GPS before it yields the first. So
only its table of formats is used, and the records are found by their headers.
"""

import re
from collections.abc import Iterator
from mmap import mmap

import numpy as np

from ros2_posenet.sensors.imu import ImuSamples

MAGIC = b'\xa3\x95'
_HEADER_BYTES = 3  # The magic, and the record's type.
_IMU_FORMAT = re.compile(MAGIC + b'\x80(.)(.)IMU\0(.{16})(.{64})', re.DOTALL)
_GYRO = ('GyrX', 'GyrY', 'GyrZ')  # rad/s
_ACCEL = ('AccX', 'AccY', 'AccZ')  # m/s^2


def read_dataflash(content: mmap) -> Iterator[ImuSamples]:
    """Yield the first IMU's samples, in the order of logging and in the autopilot's axes."""
    if not (described := _IMU_FORMAT.search(content)):
        return
    kind, length, codes, names = described.groups()
    layout = _layout(codes, names)
    if not (layout and layout.itemsize == ord(length) - _HEADER_BYTES):
        return
    # Records have no checksum. A whole one is followed by the next, or by the end.
    record = MAGIC + re.escape(kind) + b'(.{%d})(?=%s|\\Z)' % (layout.itemsize, MAGIC)
    packed = bytearray()
    for match in re.finditer(record, content, re.DOTALL):
        packed += match[1]
    rows = np.frombuffer(packed, layout)
    if 'I' in (layout.names or ()):  # Older versions call the other IMUs' records IMU2 and IMU3.
        rows = rows[rows['I'] == 0]
    with np.errstate(invalid='ignore'):  # Damage may read as a signalling NaN.
        gyro, accel = (
            np.stack([rows[x] for x in axes], 1, dtype=float) for axes in (_GYRO, _ACCEL)
        )
    yield ImuSamples(rows['TimeUS'].astype(np.int64) * 1000, gyro, accel)


def _layout(codes: bytes, names: bytes) -> np.dtype | None:
    """Return a record's fields; None if they are not those of an IMU."""
    from pymavlink.DFReader import FORMAT_TO_STRUCT  # Slow to import.

    try:
        types = ['<' + FORMAT_TO_STRUCT[code][0] for code in codes.rstrip(b'\0').decode()]
        columns = names.rstrip(b'\0').decode().split(',')
        layout = np.dtype(list(zip(columns, types, strict=True)))
    except KeyError, TypeError, ValueError:
        return None
    return layout if {'TimeUS', *_GYRO, *_ACCEL} <= set(columns) else None
