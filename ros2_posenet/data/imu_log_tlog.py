"""The IMU messages of a telemetry log: MAVLink packets, each after its time of receipt.

Most of a log is other messages. So packets are found by their headers, which also passes over
damage, and pymavlink checks and decodes only those of the stream that is chosen.
"""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from mmap import mmap

import numpy as np

from ros2_posenet.sensors.imu import ImuSamples

MILLI_G = 9.80665e-3  # ArduPilot's, in m/s^2.


@dataclass(frozen=True)
class _Message:
    """Of one kind. ArduPilot sends calibrated readings in all of them, RAW_IMU included."""

    clock: str
    tick_ns: int
    rad_s: float
    m_s2: float
    merit: float
    """Times the count, it ranks the streams. mavros too prefers the finer, and the first IMU."""


_MESSAGES = {
    105: _Message('time_usec', 10**3, 1.0, 1.0, merit=1.2),  # HIGHRES_IMU
    27: _Message('time_usec', 10**3, 1e-3, MILLI_G, merit=1.1),  # RAW_IMU
    26: _Message('time_boot_ms', 10**6, 1e-3, MILLI_G, merit=1.0),  # SCALED_IMU
    116: _Message('time_boot_ms', 10**6, 1e-3, MILLI_G, merit=0.6),  # SCALED_IMU2
    129: _Message('time_boot_ms', 10**6, 1e-3, MILLI_G, merit=0.5),  # SCALED_IMU3
}
_ID = b'[' + re.escape(bytes(_MESSAGES)) + b']'
# Of MAVLink 2 and 1. The group is the system, the component and the message's id.
_HEADERS = (
    re.compile(b'\xfd(?=.[\0\1]..(..' + _ID + b')\0\0)', re.DOTALL),
    re.compile(b'\xfe(?=..(..' + _ID + b'))', re.DOTALL),
)


def read_tlog(content: mmap) -> Iterator[ImuSamples]:
    """Yield the best stream of each sender, in the order of logging and in the autopilot's axes."""
    senders: dict[bytes, dict[int, array[int]]] = defaultdict(
        lambda: defaultdict(lambda: array('q'))
    )
    for header in _HEADERS:
        for match in header.finditer(content):
            source = match[1]
            senders[source[:2]][source[2]].append(match.start())
    for _, streams in sorted(senders.items()):
        for kind in sorted(streams, key=lambda k: -len(streams[k]) * _MESSAGES[k].merit):
            if len(samples := _decode(content, sorted(streams[kind]), _MESSAGES[kind])):
                yield samples
                break


def _decode(content: mmap, offsets: list[int], kind: _Message) -> ImuSamples:
    from pymavlink.dialects.v20 import common  # Slow to import.

    link = common.MAVLink(None)
    instances: dict[int, array[float]] = defaultdict(lambda: array('d'))
    for at in offsets:
        marker, length, flags = content[at : at + 3]
        header = common.HEADER_LEN_V1
        if marker == common.PROTOCOL_MARKER_V2:
            header = common.HEADER_LEN_V2
            length += common.MAVLINK_SIGNATURE_BLOCK_LEN * flags
        try:
            m = link.decode(bytearray(content[at : at + header + length + 2]))
        except common.MAVError:  # Damaged, cut off, or bytes that only look like a header.
            continue
        if m.xacc or m.yacc or m.zacc:  # A second compass is sent with zeros for its IMU.
            row = getattr(m, kind.clock), m.xgyro, m.ygyro, m.zgyro, m.xacc, m.yacc, m.zacc
            instances[getattr(m, 'id', 0)].extend(row)
    rows = np.reshape(max(instances.values(), key=len, default=[]), (-1, 7))
    ticks = rows[:, 0].astype(np.int64)
    return ImuSamples(ticks * kind.tick_ns, rows[:, 1:4] * kind.rad_s, rows[:, 4:] * kind.m_s2)
