"""All that the IMU does for the estimator: it is checked against the fixes, and fused with them."""

from dataclasses import replace

import numpy as np

from ros2_posenet.config.limits import Limits
from ros2_posenet.config.self_calibration import ImuConfig
from ros2_posenet.fusion.eskf import FilterNoise
from ros2_posenet.fusion.fusion import CONFLICT, NO_IMU, Fusion, Outcome
from ros2_posenet.fusion.imu_propagator import ImuPropagator, Odometry
from ros2_posenet.fusion.imu_watch import StuckWatch
from ros2_posenet.fusion.learned_noise import LearnedNoiseModel
from ros2_posenet.fusion.modes import Decision
from ros2_posenet.fusion.smoother import Picture
from ros2_posenet.geometry.pose import Pose, log_rotation
from ros2_posenet.localization.motion import Motion, Twist
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.self_calibration.accel_unit import AccelUnit
from ros2_posenet.self_calibration.gyro_fit import Alignment
from ros2_posenet.self_calibration.imu_calibrator import DISAGREE, ImuCalibrator
from ros2_posenet.sensors.imu import plausible
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.stamps import is_due, seconds_to_ns

_UNTANGLING_S = 0.3  # After a conflict, the gyro needs this long to show a frozen or late picture.
NO_GRAVITY = 'the accelerometer does not show gravity, in m/s^2, g or mg'
UNTIMED = Rejected("the camera's delay is not yet known well enough for this speed")


class Inertial:
    """Takes images and samples by their own stamps. The filter runs on the IMU's."""

    def __init__(
        self, rig: Rig, noise: FilterNoise, learned_noise: LearnedNoiseModel | None, limits: Limits
    ) -> None:
        assert rig.imu
        assert rig.camera_from_imu is not None
        self._limits = limits
        self._mount = rig.camera_from_imu
        self._given_delays_s = rig.camera.delay_s, rig.imu.delay_s
        self.delays_s = self._given_delays_s
        """The best estimates of how late the camera and the IMU stamp."""
        self.fusion = Fusion(self._mount, noise, learned_noise, limits)
        self._aligned = Alignment(rig.camera.delay_s - rig.imu.delay_s, self._mount.rotation)
        self.calibrator = ImuCalibrator(self._aligned, self.fusion.imu, noise.gyro)
        self.accel_unit = AccelUnit()
        self._stuck = StuckWatch()
        self._lead = ImuPropagator(self.fusion)
        self._conflict_ns: int | None = None
        self.camera_tilted = True
        """Whether a wrong mount is put down to the camera, and not to the IMU."""

    @property
    def vision_only(self) -> str:
        """Why the IMU is not in use; empty while it is."""
        if self.accel_unit.scale is None:
            return NO_GRAVITY
        return NO_IMU if self.fusion.imu_silent else self.calibrator.fault

    @property
    def mount_correction_deg(self) -> float:
        if self._aligned.camera_from_imu is self._mount.rotation:
            return 0.0
        return float(self.fusion.camera_from_imu.distance(self._mount)[1])

    def add_sample(self, stamp_ns: int, sample: Array) -> None:
        if not plausible(sample) or self._stuck.add(sample):
            return
        if self._stuck.revived:
            self.fusion.imu.clear()
            self.doubt()
        before = self.accel_unit.scale
        self.accel_unit.add(sample[3:])
        if (scale := self.accel_unit.scale) != before:
            self.fusion.forget()  # What it has learned of gravity and the biases is void.
        if scale and scale != 1:
            sample = np.concatenate([sample[:3], scale * sample[3:]])
        self.fusion.imu.add(stamp_ns, sample)

    def imu_time(self, stamp_ns: int) -> int:
        """Return the stamp that the IMU gave to the moment of an image."""
        return stamp_ns - seconds_to_ns(self._aligned.delay_s)

    def doubt(self) -> None:
        """Take nothing that was learned from the last fixes on trust."""
        self.fusion.forget()
        self.calibrator.doubt()

    def prepare(self) -> None:
        """Do the work between two frames."""
        self.fusion.gate.consult()
        self.calibrator.prepare()
        self._follow_calibrator()

    def add_frame(
        self, stamp_ns: int, seen: Fix | Rejected, motion: Motion, picture: Picture | None
    ) -> Fix | Rejected:
        """`motion` must have taken the fix."""
        self.calibrator.add_stamp(stamp_ns)
        if isinstance(seen, Rejected):
            return self._fuse(stamp_ns, seen, picture).result
        self.calibrator.add(stamp_ns, seen)
        self._follow_calibrator()
        outcome = self._fuse(stamp_ns, self._timed(seen, motion), picture)
        if self.fusion.imu_silent:
            return seen
        if self.calibrator.fault == DISAGREE:
            return Rejected(DISAGREE)  # The images may be late by any amount.
        result = outcome.result
        if outcome.decision is Decision.OVERRULE:
            self.calibrator.doubt()  # The clocks may have jumped, or the camera been tilted.
            result = self._timed(seen, motion)
            self._conflict_ns = stamp_ns if outcome.far else None
        if not (self.calibrator.confirmed or is_due(stamp_ns, self._conflict_ns, _UNTANGLING_S)):
            return CONFLICT
        if isinstance(result, Rejected) or result.coasted or self._limits.allow(result.covariance):
            return result
        return UNTIMED if self._limits.allow(seen.covariance) else result

    def _fuse(self, stamp_ns: int, seen: Fix | Rejected, picture: Picture | None) -> Outcome:
        if self.calibrator.fault or self.accel_unit.scale is None:
            self.fusion.forget()
        return self.fusion.add_frame(self.imu_time(stamp_ns), seen, picture)

    def _timed(self, fix: Fix, motion: Motion) -> Fix:
        """Add to a fix's covariance how far the valve may have moved by the time of its stamp."""
        error_s = self.calibrator.stamp_error
        if not self.calibrator.checkable or self.fusion.imu.newest_ns is None:
            return fix
        twist = motion.twist()
        if not motion.steps:
            turning = self.fusion.camera_from_imu.rotate(self.fusion.imu.newest[:3])
            twist = Twist.unknown(fix.camera_from_valve, turning)
        return fix.with_systematic(error_s**2 * twist.over(error_s))

    def _follow_calibrator(self) -> None:
        self.fusion.mount_error = self.calibrator.mount_error
        if (found := self.calibrator.in_use) is self._aligned:
            return
        earlier_ns = seconds_to_ns(found.delay_s) - seconds_to_ns(self._aligned.delay_s)
        self._aligned = found
        turn = found.camera_from_imu @ self._mount.rotation.T
        small = norm(log_rotation(turn)) < ImuConfig().largest_tilt
        self.camera_tilted = bool(small and found.gyro_scale > 0)
        tilted = turn @ self._mount.xyz
        turned = self._mount.xyz
        xyz = tilted if self.camera_tilted else turned
        self.fusion.unseen.lever_error = (tilted - turned) @ found.camera_from_imu
        self.fusion.realign(Pose(found.camera_from_imu, xyz), found.gyro_scale, earlier_ns)
        # Only the difference of the two delays shows. No image is stamped before it is taken.
        camera_s, imu_s = self._given_delays_s
        camera_s = max(imu_s + found.delay_s, min(camera_s, 0))
        self.delays_s = camera_s, camera_s - found.delay_s

    def odometry(self) -> Odometry | None:
        if (state := self._lead.odometry()) is None:
            return None
        return replace(state, time_ns=state.time_ns - seconds_to_ns(self.delays_s[1]))
