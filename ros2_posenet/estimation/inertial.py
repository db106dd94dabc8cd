"""All that the IMU does for the estimator: it is checked against the fixes, and fused with them."""

from dataclasses import replace

import numpy as np

from ros2_posenet.config.fusion import FilterNoise
from ros2_posenet.config.model import ModelConfig
from ros2_posenet.fusion.fusion import CONFLICT, NO_IMU, Fusion, Outcome
from ros2_posenet.fusion.imu_propagator import ImuPropagator, Odometry
from ros2_posenet.fusion.learned_noise import LearnedNoiseModel
from ros2_posenet.fusion.modes import Decision
from ros2_posenet.fusion.smoother import Picture
from ros2_posenet.geometry.pose import Pose, log_rotation
from ros2_posenet.localization.limits import Limits
from ros2_posenet.localization.motion import Motion
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.self_calibration.accel_unit import AccelUnit
from ros2_posenet.self_calibration.gyro_fit import Alignment
from ros2_posenet.self_calibration.imu_calibrator import DISAGREE, ImuCalibrator
from ros2_posenet.sensors.imu import plausible
from ros2_posenet.sensors.repeats import RepeatWatch
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.stamps import is_due, seconds_to_ns

NO_GRAVITY = 'the accelerometer does not show gravity, in m/s^2, g or mg'
UNTIMED = Rejected("the camera's delay is not yet known well enough for this speed")


class Inertial:
    """Takes images and samples by their own stamps. The filter runs on the IMU's."""

    def __init__(
        self,
        rig: Rig,
        noise: FilterNoise,
        noise_model: LearnedNoiseModel | None,
        limits: Limits,
        config: ModelConfig,
    ) -> None:
        assert rig.imu
        assert rig.camera_from_imu is not None
        calibration = config.self_calibration
        self._config = calibration.imu
        self._limits = limits
        self._given_mount = rig.camera_from_imu
        self._given_camera_delay_s = rig.camera.delay_s
        self._given_imu_delay_s = rig.imu.delay_s
        self.camera_delay_s = rig.camera.delay_s
        """The best estimate of how late the camera stamps."""
        self.imu_delay_s = rig.imu.delay_s
        self.camera_tilted = True
        """Whether a wrong mount is put down to the camera, and not to the IMU."""
        self.fusion = Fusion(self._given_mount, noise, noise_model, limits, config.fusion)
        self._alignment = Alignment(
            rig.camera.delay_s - rig.imu.delay_s, self._given_mount.rotation
        )
        self.calibrator = ImuCalibrator(self._alignment, self.fusion.imu, noise.gyro, self._config)
        self.accel_unit = AccelUnit(calibration.accel_unit)
        self._repeats = RepeatWatch()
        self._propagator = ImuPropagator(self.fusion)
        self._conflict_ns: int | None = None

    @property
    def vision_only(self) -> str:
        """Why the IMU is not in use; empty while it is."""
        if self.accel_unit.scale is None:
            return NO_GRAVITY
        return NO_IMU if self.fusion.imu_silent else self.calibrator.fault

    @property
    def mount_correction_deg(self) -> float:
        if self._alignment.camera_from_imu is self._given_mount.rotation:
            return 0.0
        return float(self.fusion.camera_from_imu.distance(self._given_mount)[1])

    def add_sample(self, stamp_ns: int, sample: Array) -> None:
        if not plausible(sample) or self._repeats.add(sample):
            return
        if self._repeats.revived:
            self.fusion.imu.clear()
            self.doubt()
        old_scale = self.accel_unit.scale
        self.accel_unit.add(sample[3:])
        scale = self.accel_unit.scale
        if scale != old_scale:
            self.fusion.forget()  # What it has learned of gravity and the biases is void.
        if scale and scale != 1:
            sample = np.concatenate([sample[:3], scale * sample[3:]])
        self.fusion.imu.add(stamp_ns, sample)

    def imu_time(self, stamp_ns: int) -> int:
        """Return the stamp that the IMU gave to the moment of an image."""
        return stamp_ns - seconds_to_ns(self._alignment.delay_s)

    def predict_pose(self, stamp_ns: int) -> Pose | None:
        return self.fusion.predict_pose(self.imu_time(stamp_ns))

    def doubt(self) -> None:
        """Take nothing that was learned from the last fixes on trust."""
        self.fusion.forget()
        self.calibrator.doubt()

    def prepare(self) -> None:
        """Do the work between two frames."""
        self.fusion.gate.run_noise_model()
        self.calibrator.prepare()
        self._follow_calibrator()

    def add_frame(
        self, stamp_ns: int, measured: Fix | Rejected, motion: Motion, picture: Picture | None
    ) -> Fix | Rejected:
        """`motion` must have taken the fix."""
        self.calibrator.add_stamp(stamp_ns)
        if isinstance(measured, Rejected):
            if self.calibrator.delay_error > self._config.smoothing_delay_s:
                picture = None
            return self._fuse(stamp_ns, measured, picture).result
        self.calibrator.add(stamp_ns, measured)
        self._follow_calibrator()
        outcome = self._fuse(stamp_ns, self._with_timing_error(measured, motion), picture)
        if self.fusion.imu_silent:
            return measured
        if self.calibrator.fault == DISAGREE:
            return Rejected(DISAGREE)  # The images may be late by any amount.
        result = outcome.result
        if outcome.decision is Decision.OVERRULE:
            self.calibrator.doubt()  # The clocks may have jumped, or the camera been tilted.
            result = self._with_timing_error(measured, motion)
            self._conflict_ns = stamp_ns if outcome.conflict else None
        waited = is_due(stamp_ns, self._conflict_ns, self._config.after_conflict_s)
        if not (waited or self.calibrator.confirmed):
            return CONFLICT
        if isinstance(result, Rejected) or result.coasted or self._limits.allow(result.covariance):
            return result
        return UNTIMED if self._limits.allow(measured.covariance) else result

    def odometry(self) -> Odometry | None:
        if (odometry := self._propagator.odometry()) is None:
            return None
        return replace(odometry, time_ns=odometry.time_ns - seconds_to_ns(self.imu_delay_s))

    def _fuse(self, stamp_ns: int, measured: Fix | Rejected, picture: Picture | None) -> Outcome:
        if self.calibrator.fault or self.accel_unit.scale is None:
            self.fusion.forget()
        return self.fusion.add_frame(self.imu_time(stamp_ns), measured, picture)

    def _with_timing_error(self, fix: Fix, motion: Motion) -> Fix:
        """Add to a fix's covariance how far the valve may have moved by the time of its stamp."""
        if not self.calibrator.checkable or self.fusion.imu.newest_ns is None:
            return fix
        if motion.steps:
            twist = motion.twist()
        else:
            turn_rate = self.fusion.camera_from_imu.rotate(self.fusion.imu.newest[:3])
            twist = motion.prior(fix.camera_from_valve, turn_rate)
        return fix.with_systematic(motion.travel_covariance(twist, self.calibrator.stamp_error))

    def _follow_calibrator(self) -> None:
        self.fusion.mount_error = self.calibrator.mount_error
        found = self.calibrator.in_use
        if found is self._alignment:
            return
        earlier_ns = seconds_to_ns(found.delay_s) - seconds_to_ns(self._alignment.delay_s)
        self._alignment = found
        self.fusion.realign(self._place_imu(found), found.gyro_scale, earlier_ns)
        # Only the difference of the two delays shows. No image is stamped before it is taken.
        least_s = min(self._given_camera_delay_s, 0)
        self.camera_delay_s = max(self._given_imu_delay_s + found.delay_s, least_s)
        self.imu_delay_s = self.camera_delay_s - found.delay_s

    def _place_imu(self, found: Alignment) -> Pose:
        """Return camera_from_imu. Its position depends on which of the two has been turned."""
        turn = found.camera_from_imu @ self._given_mount.rotation.T
        small = norm(log_rotation(turn)) < self._config.largest_tilt
        self.camera_tilted = bool(small and found.gyro_scale > 0)
        if_imu_turned = self._given_mount.xyz
        if_camera_tilted = turn @ if_imu_turned
        lever_error = if_camera_tilted - if_imu_turned
        self.fusion.unmodelled.lever_error = lever_error @ found.camera_from_imu
        return Pose(
            found.camera_from_imu, if_camera_tilted if self.camera_tilted else if_imu_turned
        )
