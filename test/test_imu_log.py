import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pymavlink import DFReader, mavutil
from pymavlink.dialects.v20 import common

from ros2_posenet.data.imu_log import RUN_GAP_NS, read_imu_log
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sim.tlog import write_tlog
from ros2_posenet.util.errors import DataError

# Level and at rest but for a turn to starboard, as ArduSub reports it: x forward, z down.
ACCEL_MG = (10, 20, -1000)
GYRO_MRAD_S = (1, 2, 300)
AS_MAVROS = [0.001, -0.002, -0.3, 0.0980665, -0.196133, 9.80665]
NO_FIELD = (0, 0, 0)


def raw(n, start_s=5):
    time_us = round((start_s + n / 10) * 1e6) % 2**32
    return common.MAVLink_raw_imu_message(time_us, *ACCEL_MG, *GYRO_MRAD_S, *NO_FIELD)


def scaled(n):
    return common.MAVLink_scaled_imu_message(5000 + 100 * n, *ACCEL_MG, *GYRO_MRAD_S, *NO_FIELD)


def highres(n):
    readings = [*np.multiply(ACCEL_MG, 9.80665e-3), *np.divide(GYRO_MRAD_S, 1e3)]
    return common.MAVLink_highres_imu_message(5_000_000 + 100_000 * n, *readings, *[0] * 7, 63)


def tlog(messages, system=1, version=2, signed=False):
    link = common.MAVLink(None, system, 1)
    link.signing.secret_key = bytes(32)
    link.signing.sign_outgoing = signed
    receipt = struct.pack('>Q', 1_800_000_000_000_000)
    return b''.join(receipt + message.pack(link, version == 1) for message in messages)


def dataflash(count):
    """Two IMUs, of which the second reads nonsense."""
    names = b'TimeUS,I,GyrX,GyrY,GyrZ,AccX,AccY,AccZ,EG,EA,T,GH,AH,GHz,AHz'
    record = struct.Struct('<QBffffffIIfBBHH')
    described = struct.pack('BB4s16s64s', 91, record.size + 3, b'IMU', b'QBffffffIIfBBHH', names)
    first = [*np.divide(GYRO_MRAD_S, 1e3), *np.multiply(ACCEL_MG, 9.80665e-3)]
    rows = [
        (5_000_000 + 100_000 * n, i, *r)
        for n in range(count)
        for i, r in enumerate([first, [7] * 6])
    ]
    records = (b'\xa3\x95\x5b' + record.pack(*row, 0, 0, 30, 1, 1, 1000, 1000) for row in rows)
    return b'\xa3\x95\x80' + described + b''.join(records)


def read(tmp_path, content):
    (tmp_path / 'log').write_bytes(content)
    return read_imu_log(tmp_path / 'log')


def assert_level(imu):
    assert_allclose(np.c_[imu.gyro, imu.accel], [AS_MAVROS] * len(imu), rtol=1e-6)


@pytest.mark.parametrize(
    'content',
    [
        tlog(map(raw, range(40))),
        tlog(map(raw, range(40)), version=1),
        tlog(map(raw, range(40)), signed=True),
        tlog(map(scaled, range(40))),
        tlog(map(highres, range(40))),
        tlog(raw(n) for pair in range(20) for n in (2 * pair + 1, 2 * pair, 2 * pair)),
        dataflash(40),
    ],
    ids=['raw', 'mavlink 1', 'signed', 'scaled', 'highres', 'swapped and doubled', 'bin'],
)
def test_every_form_reads_as_mavros_would_publish_it(tmp_path, content):
    imu = read(tmp_path, content)
    assert imu.stamp_ns.tolist() == [5 * 10**9 + n * 10**8 for n in range(40)]
    assert_level(imu)


def test_pymavlink_reads_our_files_alike(tmp_path):
    row = np.array([AS_MAVROS] * 20) * 1.0001  # Counts are rounded towards zero.
    write_tlog(tmp_path / 'a.tlog', ImuSamples(np.arange(20) * 10**8, row[:, :3], row[:, 3:]))
    assert_level(read_imu_log(tmp_path / 'a.tlog'))
    theirs = mavutil.mavlogfile(str(tmp_path / 'a.tlog'))
    message = theirs.recv_match(type='RAW_IMU')
    theirs.close()
    assert (message.time_usec, message.zacc, message.zgyro) == (60_000_000, -1000, 300)

    (tmp_path / 'a.BIN').write_bytes(dataflash(40))
    with DFReader.DFReader_binary(str(tmp_path / 'a.BIN')) as theirs:
        assert theirs.recv_match(type='IMU').GyrZ == pytest.approx(0.3)


def test_a_second_compass_is_not_taken_for_an_imu(tmp_path):
    compass = (common.MAVLink_scaled_imu2_message(n, *[0] * 6, 1, 2, 3) for n in range(400))
    assert len(read(tmp_path, tlog([*compass, *map(raw, range(40))]))) == 40


def test_reboots_and_other_vehicles_are_kept_apart_but_a_wrap_is_not(tmp_path):
    wrapping = (raw(n, 2**32 / 1e6 - 2.05) for n in range(40))
    content = (
        tlog(wrapping) + tlog(map(raw, range(20)), system=2) + tlog(raw(n, 0) for n in range(30))
    )
    imu = read(tmp_path, content + tlog(map(raw, range(-50, -25))))
    steps_ns = np.diff(imu.stamp_ns)
    assert steps_ns.min() > 0
    assert np.flatnonzero(steps_ns == RUN_GAP_NS).tolist() == [69, 94]
    assert len(imu) == 115


@pytest.mark.parametrize('seed', range(5))
def test_damage_costs_only_the_samples_that_it_hits(tmp_path, seed):
    rng = np.random.default_rng(seed)
    for whole in (tlog(map(raw, range(200))), dataflash(200)):
        content = bytearray(whole[: -rng.integers(1, 60)])
        for at in sorted(rng.integers(200, len(content), 4), reverse=True):
            content[at : at + 30] = rng.bytes(rng.integers(70))
        imu = read(tmp_path, content)
        assert 188 <= len(imu) <= 200
        assert np.ptp(imu.stamp_ns) < 20e9
        assert_level(imu)


@pytest.mark.parametrize(
    ('content', 'cause'),
    [
        (b'', 'no IMU samples'),
        (np.random.default_rng(0).bytes(100_000), 'no IMU samples'),
        (dataflash(0), 'no IMU samples'),
        (tlog(map(raw, range(0, 200, 5))), 'at 2 Hz'),
    ],
    ids=['empty', 'noise', 'bin without', 'slow'],
)
def test_a_useless_log_is_named(tmp_path, content, cause):
    with pytest.raises(DataError, match=cause):
        read(tmp_path, content)
    with pytest.raises(DataError, match='not a file'):
        read_imu_log(tmp_path / 'absent.tlog')
