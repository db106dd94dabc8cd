"""Writes an IMU's samples as a ground station logs them from ArduSub."""

import struct
from pathlib import Path

import numpy as np

from ros2_posenet.data.imu_log import FLU_FROM_FRD
from ros2_posenet.data.imu_log_tlog import MILLI_G
from ros2_posenet.sensors.imu import ImuSamples


def write_tlog(path: Path, imu: ImuSamples, uptime_s: float = 60.0, system: int = 1) -> None:
    """Write RAW_IMU, and a heartbeat each second. `imu` has mavros's axes: y left and z up.

    Its stamps become the times of receipt. The autopilot's clock starts at `uptime_s`.
    """
    from pymavlink.dialects.v20 import common  # Slow to import.

    link = common.MAVLink(None, system, common.MAV_COMP_ID_AUTOPILOT1)
    heartbeat = link.heartbeat_encode(
        common.MAV_TYPE_SUBMARINE, common.MAV_AUTOPILOT_ARDUPILOTMEGA, 0, 0, common.MAV_STATE_ACTIVE
    )
    readings = np.c_[imu.accel * FLU_FROM_FRD / MILLI_G, imu.gyro * FLU_FROM_FRD * 1e3]
    counts = readings.astype(np.int16).tolist()  # ArduPilot too rounds towards zero.
    received_us = (imu.stamp_ns // 1000).clip(0).tolist()
    boot_us = (imu.stamp_ns - imu.stamp_ns[0]) // 1000 + round(uptime_s * 1e6)
    beats = np.diff(boot_us // 10**6, prepend=-1) > 0
    with path.open('wb') as file:
        for n, time_us in enumerate(boot_us.tolist()):
            sample = link.raw_imu_encode(time_us, *counts[n], 0, 0, 0)
            for message in (heartbeat, sample) if beats[n] else (sample,):
                file.write(struct.pack('>Q', received_us[n]) + message.pack(link))
                link.seq = (link.seq + 1) % 256
