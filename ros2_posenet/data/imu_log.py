"""Reads the IMU out of an ArduSub log: a ground station's .tlog, or the autopilot's own .BIN."""

import mmap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.ndimage import median_filter

from ros2_posenet.data.imu_log_dataflash import MAGIC, read_dataflash
from ros2_posenet.data.imu_log_tlog import read_tlog
from ros2_posenet.sensors.imu import BEYOND_ANY_IMU, ImuSamples
from ros2_posenet.util.errors import DataError

MAX_BYTES = 4 * 2**30
MAX_HOURS = 24  # Of samples.
MIN_RATE_HZ = 5  # Fusion takes a slower IMU as silent.
FLU_FROM_FRD = np.array([1, -1, -1])
RUN_GAP_NS = 24 * 3600 * 10**9
_MIN_RUN_SAMPLES = 10
_REWIND_NS = 2 * 10**9  # Packets come out of order by less; a reboot goes back by more.
_WRAP_NS = 2**32 * 1000  # Older versions count RAW_IMU's microseconds in 32 bits.
_RATE_SLACK = 0.9  # The autopilot sends a little slower than it is asked to.
_HOW_TO_LOG = (
    'Give the .BIN of the same dive, raise the rate of RAW_IMU to 25 Hz or more for the next '
    'one, or leave imu out of the rig file.'
)


def read_imu_log(path: Path) -> ImuSamples:
    """Return the samples as mavros would publish them: x forward, y left and z up.

    Stamps rise, and count from the autopilot's start. A *run* is one vehicle's samples between
    two reboots. Each further run follows a day after the last, so that none is taken for another.
    """
    runs = [run for stream in _streams(path) for run in _runs(stream)]
    if not runs:
        raise DataError(
            f'{path} holds no IMU samples of ArduSub: RAW_IMU, SCALED_IMU or HIGHRES_IMU in a '
            f'.tlog, or IMU in a .BIN. {_HOW_TO_LOG}'
        )
    for n in range(1, len(runs)):
        start_ns = runs[n - 1].stamp_ns[-1] + RUN_GAP_NS
        runs[n] = replace(runs[n], stamp_ns=runs[n].stamp_ns - runs[n].stamp_ns[0] + start_ns)
    periods_s = [np.median(np.diff(run.stamp_ns)) / 1e9 for run in runs]
    if (rate_hz := 1 / min(periods_s)) < _RATE_SLACK * MIN_RATE_HZ:
        raise DataError(
            f'{path} holds the IMU at {rate_hz:.2g} Hz, and {MIN_RATE_HZ} Hz is the least that '
            f'is of use. {_HOW_TO_LOG}'
        )
    if (hours := np.dot(periods_s, [len(run) for run in runs]) / 3600) > MAX_HOURS:
        raise DataError(f'{path} lasts {hours:.0f} h, over the limit of {MAX_HOURS} h. Split it.')
    return ImuSamples(
        np.concatenate([run.stamp_ns for run in runs]),
        np.concatenate([run.gyro for run in runs]) * FLU_FROM_FRD,
        np.concatenate([run.accel for run in runs]) * FLU_FROM_FRD,
    )


def _streams(path: Path) -> list[ImuSamples]:
    if not path.is_file():
        raise DataError(f'{path} is not a file. Set imu.file to the .tlog or .BIN of the dive.')
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise DataError(f'{path} is over the limit of {MAX_BYTES >> 30} GB for a log. Split it.')
    if not size:
        return []
    try:
        with path.open('rb') as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
            read = read_dataflash if content[: len(MAGIC)] == MAGIC else read_tlog
            return list(read(content))
    except OSError as error:
        raise DataError(f'{path} cannot be read: {error.strerror}. Check imu.file.') from None


def _runs(stream: ImuSamples) -> Iterator[ImuSamples]:
    """Split at reboots, and drop what is damaged or logged twice."""
    stream = stream[(np.abs(np.c_[stream.gyro, stream.accel]) < BEYOND_ANY_IMU).all(1)]
    if len(stream) < _MIN_RUN_SAMPLES:
        return
    wraps = np.abs(np.diff(stream.stamp_ns) + _WRAP_NS) < _REWIND_NS
    stamp_ns = stream.stamp_ns + _WRAP_NS * np.r_[0, wraps.cumsum()]
    usual_ns = median_filter(stamp_ns.astype(float), 5, mode='mirror')
    stream = replace(stream, stamp_ns=stamp_ns)[np.abs(stamp_ns - usual_ns) < _REWIND_NS]
    reboots = np.flatnonzero(np.diff(stream.stamp_ns) < -_REWIND_NS) + 1
    for rows in np.split(np.arange(len(stream)), reboots):
        first_of_each = np.unique(stream.stamp_ns[rows], return_index=True)[1]
        if len(first_of_each) >= _MIN_RUN_SAMPLES:
            yield stream[rows[first_of_each]]
