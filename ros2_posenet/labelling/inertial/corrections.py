"""Writes what was measured between camera and IMU into the rig, where the evidence is enough."""

from dataclasses import replace

import numpy as np

from ros2_posenet.config.inertial import InertialConfig
from ros2_posenet.geometry.pose import Pose, exp_rotation, log_rotation
from ros2_posenet.labelling.camera_model import DELAY, MOUNT_POSITION, MOUNT_ROTATION
from ros2_posenet.labelling.findings import Finding, Fit, ParameterBlock, conclude
from ros2_posenet.labelling.imu_calibration import IMU_DELAY, IMU_ROTATION, in_priors
from ros2_posenet.labelling.inertial.accelerometer import AccelFit
from ros2_posenet.self_calibration.motion_alignment import MotionAlignment
from ros2_posenet.sensors.rig import MAX_DELAY_S, Rig
from ros2_posenet.util.arrays import norm

IMU_POSITION = ParameterBlock('IMU mount position', 'mm', slice(0, 3), prior=100, negligible=20)
_MEASURED = 'measured'


def correct_delay(rig: Rig, alignment: MotionAlignment) -> tuple[Rig, Finding]:
    """Return the rig with the camera's delay on the IMU's clock."""
    fit = in_priors(np.r_[-alignment.offset_s, 0, 0, 0], alignment.covariance)
    _, (finding,) = conclude(fit, [replace(IMU_DELAY, name=DELAY.name)])
    delay_s = rig.camera.delay_s + finding.change.item() / 1e3
    delay_s = round(min(max(delay_s, -MAX_DELAY_S), MAX_DELAY_S), 6)
    camera = rig.camera.model_copy(update={'delay_s': delay_s})
    return rig.model_copy(update={'camera': camera}), finding


def correct_mounts(
    rig: Rig, alignment: MotionAlignment, accel: AccelFit | None, config: InertialConfig
) -> tuple[Rig, list[Finding], list[str]]:
    """Return the rig with both mounts, the findings on the one that was set, and warnings."""
    given = rig.camera_from_imu
    start = given or Pose(alignment.camera_from_imu, np.zeros(3))
    turn = log_rotation(start.rotation.T @ alignment.camera_from_imu)
    fit = in_priors(np.r_[0, turn], alignment.covariance)
    _, (of_rotation,) = conclude(fit, [IMU_ROTATION])
    notes = []
    if (degrees := np.degrees(norm(turn))) > config.far_off_deg:
        of_rotation = replace(of_rotation, change=np.degrees(turn), verdict='corrected')
        notes.append(
            f"the IMU is turned {degrees:.0f} degrees from the rig file's mounts, which are "
            'corrected; a log has the axes of mavros: x forward, y left, z up'
        )
    rotation = start.rotation @ exp_rotation(np.radians(of_rotation.change))

    lever = Fit.prior(3)
    if accel and not alignment.one_axis:
        prior_m = IMU_POSITION.prior / 1e3
        lever = Fit((accel.lever_m - start.xyz) / prior_m, accel.lever_covariance / prior_m**2)
    _, (of_position,) = conclude(lever, [IMU_POSITION])
    findings = [of_rotation, of_position]
    if given and not any(finding.change.any() for finding in findings):
        return rig, findings, notes
    mounted = rig.with_camera_from_imu(Pose(rotation, start.xyz + of_position.change / 1e3))
    if given:
        return mounted, findings, notes

    found = of_position.change.any()
    findings = [
        replace(
            of_rotation, verdict='measured but for one axis' if alignment.one_axis else _MEASURED
        ),
        replace(
            of_position,
            change=np.zeros(3),
            verdict=_MEASURED if found else 'taken as at the camera',
        ),
    ]
    if mounted.vehicle_from_camera != rig.vehicle_from_camera:
        names = MOUNT_ROTATION.name, MOUNT_POSITION.name
        findings = [replace(each, name=name) for each, name in zip(findings, names, strict=True)]
    return mounted, findings, notes
