"""All that the IMU adds to a recording whose poses come from its own images."""

from dataclasses import dataclass, field, replace

import numpy as np

from ros2_posenet.config.inertial import InertialConfig
from ros2_posenet.config.labelling import LabellingConfig
from ros2_posenet.data.imu_log import read_imu_log
from ros2_posenet.data.recording import Recording
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.labelling.clocks import Timeline
from ros2_posenet.labelling.findings import Finding
from ros2_posenet.labelling.inertial.accelerometer import fit_accelerometer
from ros2_posenet.labelling.inertial.corrections import correct_delay, correct_mounts
from ros2_posenet.labelling.inertial.scale_check import check_scale
from ros2_posenet.labelling.segments import at_capture_time, read_imu_samples
from ros2_posenet.self_calibration.clock_search import NoMatchError
from ros2_posenet.self_calibration.motion_alignment import (
    MotionAlignment,
    align_by_motion,
    align_log,
)
from ros2_posenet.self_calibration.turns import NO_GRAVITY, shows_gravity
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.stamps import seconds_to_ns


@dataclass(frozen=True, eq=False)
class InertialCalibration:
    rig: Rig
    """capture_ns is the images' time_ns less this rig's camera.delay_s."""
    imu: ImuSamples  # On the clock of capture_ns.
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # Warnings.
    alignment: MotionAlignment | None = None
    gravity_in_valve: Array | None = None  # A unit vector, down.
    gravity_sigma_rad: float | None = None
    scale: float | None = None  # The true length of the survey's metre, by the accelerometer.
    scale_sigma: float | None = None

    @property
    def remarks(self) -> tuple[str, ...]:
        """What was measured besides the rig, in sentences."""
        if not (self.alignment and self.rig.imu):
            return ()
        said = []
        if self.rig.imu.file:
            said.append(
                f'The log is aligned by motion (+- {1e3 * self.alignment.offset_sigma_s:.1f} ms). '
                f'Its clock drifts by {1e6 * self.alignment.drift:+.0f} ppm.'
            )
        if self.gravity_in_valve is not None and self.gravity_sigma_rad:
            x, y, z = self.gravity_in_valve
            said.append(
                f'Gravity is along ({x:.3f}, {y:.3f}, {z:.3f}) in the valve frame: '
                f'{np.degrees(np.arctan2(np.hypot(x, y), z)):.1f} '
                f'(+- {np.degrees(self.gravity_sigma_rad):.1f}) degrees from its z axis.'
            )
        if self.scale and self.scale_sigma:
            length = f'{self.scale:.3f} (+- {self.scale_sigma:.3f}) m'
            said.append(f'By the accelerometer, a metre of the survey is {length}.')
        else:
            said.append("The accelerometer cannot check the survey's scale in this motion.")
        return tuple(said)


def read_log(rig: Rig) -> ImuSamples | None:
    """Read imu.file, if there is one. Do so before any slow work, so that a bad one fails early."""
    return read_imu_log(rig.imu.file) if rig.imu and rig.imu.file else None


def calibrate_inertial(
    recording: Recording,
    rig: Rig,
    images: Timeline,
    camera_from_valve: Pose,
    config: LabellingConfig,
    log: ImuSamples | None = None,
    calibrate: bool = True,
) -> InertialCalibration:
    """Take a pose for each of the recording's frames, missing where there is none.

    `log` spares reading imu.file again. A log that cannot be aligned is an error, and so is a
    scale that the IMU contradicts. Without `calibrate`, a topic with a mount is taken as given.
    """
    if not rig.imu:
        return InertialCalibration(rig, ImuSamples.empty())
    capture_ns = images.time_ns - seconds_to_ns(rig.camera.delay_s)
    camera = Trajectory(capture_ns, camera_from_valve.inverse().only(~images.doubtful))
    settings = config.inertial
    if rig.imu.file:
        log = log or read_imu_log(rig.imu.file)
        alignment = align_log(camera, log, rig, recording.name, settings.alignment)
        result = InertialCalibration(rig, alignment.imu)
    else:
        imu, notes = read_imu_samples(recording, rig, images, images.lag_ns, config.clocks)
        result = InertialCalibration(rig, at_capture_time(imu, rig), notes=notes)
        if not calibrate and rig.camera_from_imu is not None:
            return result
        try:
            alignment = align_by_motion(camera, result.imu, rig, settings.alignment)
        except NoMatchError as cause:
            return _unaligned(result, cause)
        result = _on_the_imus_clock(result, alignment)
    result = _with_mounts(result, alignment, camera, recording.name, settings)
    margin_ns = seconds_to_ns(config.imu_margin_s)
    capture_ns = images.time_ns - seconds_to_ns(result.rig.camera.delay_s)
    stamp_ns = result.imu.stamp_ns
    during = (stamp_ns > capture_ns.min() - margin_ns) & (stamp_ns < capture_ns.max() + margin_ns)
    return replace(result, imu=result.imu[during])


def _unaligned(given: InertialCalibration, cause: NoMatchError) -> InertialCalibration:
    """A topic has the images' clock, nearly. So with its mount it is still of use."""
    rig = given.rig
    assert rig.imu
    problem = f'{rig.imu.topic} cannot be calibrated: {cause}'
    if rig.camera_from_imu is not None:
        note = f'{problem}; its delay and mount are taken as given, and it must be in rad/s'
        return replace(given, notes=[*given.notes, note])
    note = f'{problem}; it is left out, as the rig file does not give its mount'
    without = rig.model_copy(update={'imu': None})
    return InertialCalibration(without, ImuSamples.empty(), notes=[*given.notes, note])


def _on_the_imus_clock(
    given: InertialCalibration, alignment: MotionAlignment
) -> InertialCalibration:
    """The topic keeps its stamps and its delay, and the camera's delay takes up the offset."""
    rig, finding = correct_delay(given.rig, alignment)
    stamp_ns = alignment.imu.stamp_ns + seconds_to_ns(alignment.offset_s)
    return replace(
        given, rig=rig, imu=replace(alignment.imu, stamp_ns=stamp_ns), findings=[finding]
    )


def _with_mounts(
    given: InertialCalibration,
    alignment: MotionAlignment,
    camera: Trajectory,
    name: str,
    config: InertialConfig,
) -> InertialCalibration:
    """Add the mounts, and what the accelerometer tells."""
    notes = [*given.notes, *alignment.notes]
    fit = None
    if shows_gravity(alignment.imu, config.alignment):
        lever_m = (given.rig.camera_from_imu or Pose.identity()).xyz
        fit = fit_accelerometer(camera, alignment, lever_m, config)
    else:
        notes.append(NO_GRAVITY)
    scale = fit.scale if fit else None
    if scale:
        notes += check_scale(scale, name, config)
    rig, findings, mount_notes = correct_mounts(given.rig, alignment, fit, config)
    return replace(
        given,
        rig=rig,
        findings=[*given.findings, *findings],
        notes=[*notes, *mount_notes],
        alignment=alignment,
        gravity_in_valve=fit.down if fit else None,
        gravity_sigma_rad=fit.down_sigma_rad if fit else None,
        scale=scale.value if scale else None,
        scale_sigma=scale.sigma if scale else None,
    )
