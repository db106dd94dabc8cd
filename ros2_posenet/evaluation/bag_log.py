"""Joins an autopilot's log to a recording. Only the motion tells how their clocks relate."""

import logging
from array import array
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ros2_posenet.config.inertial import DEFAULT_INERTIAL
from ros2_posenet.estimation import replay
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.localization.results import Fix
from ros2_posenet.self_calibration.motion_alignment import align_log
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.errors import DataError
from ros2_posenet.util.stamps import seconds_to_ns

log = logging.getLogger('ros2_posenet')


def track_by_vision(estimator: Estimator, arrivals: Iterable[replay.Arrival]) -> Trajectory:
    """Return valve_from_camera at every frame's stamp, missing where there is no fix."""
    rig = estimator.rig
    estimator.reset(rig.model_copy(update={'imu': None}))
    stamp_ns = array('q')
    rows = array('d')
    for arrival, estimate in replay.play(estimator, arrivals):
        fix = estimate.vision
        stamp_ns.append(arrival.stamp_ns)
        rows.extend(fix.camera_from_valve.row() if isinstance(fix, Fix) else np.full(7, np.nan))
    estimator.reset(rig)
    return Trajectory(np.array(stamp_ns), Pose.from_row(np.reshape(rows, (-1, 7))).inverse())


def aligned_log(track: Trajectory, imu: ImuSamples, rig: Rig, name: str) -> tuple[ImuSamples, Rig]:
    """Return the samples as a topic would stamp them, and the rig with the IMU's mount.

    Vision needs no IMU, so a log that does not match only gives a warning, and no samples.
    """
    assert rig.imu
    captured = replace(track, stamp_ns=track.stamp_ns - seconds_to_ns(rig.camera.delay_s))
    try:
        alignment = align_log(captured, imu, rig, name, DEFAULT_INERTIAL.alignment)
    except DataError as error:
        log.warning(error)
        return ImuSamples.empty(), rig
    log.info(f'Aligned {rig.imu.file} with {name}.')
    for note in alignment.notes:
        log.warning(f'In {name}, {note}.')
    stamp_ns = alignment.imu.stamp_ns + seconds_to_ns(rig.imu.delay_s)
    if rig.camera_from_imu is None:
        rig = rig.with_camera_from_imu(Pose(alignment.camera_from_imu, np.zeros(3)))
    return replace(alignment.imu, stamp_ns=stamp_ns), rig
