"""Runs the filter from frame to frame, as the state machine in modes.py decides."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.config.fusion import DEFAULT_FUSION, FilterNoise, FusionConfig
from ros2_posenet.fusion import eskf, learned_noise
from ros2_posenet.fusion.accel_sign import NEGATED_STEPS, AccelSign
from ros2_posenet.fusion.eskf import FilterState
from ros2_posenet.fusion.gating import FixGate
from ros2_posenet.fusion.imu_buffer import ImuBuffer
from ros2_posenet.fusion.jolt_watch import JoltWatch
from ros2_posenet.fusion.learned_noise import FilterSnapshot, LearnedNoiseModel
from ros2_posenet.fusion.modes import Agreement, Decision, FilterStatus, Mode
from ros2_posenet.fusion.smoother import Picture, VisualInertialSmoother
from ros2_posenet.fusion.unmodelled_errors import UnmodelledErrors
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.limits import Limits
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.sensors.imu import GRAVITY_M_S2
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.stamps import seconds_to_ns

CONFLICT = Rejected('the fix and the IMU conflict')
NO_IMU = 'no IMU samples at the time of the images'
_LONG_AGO_NS = -(2**62)


@dataclass(frozen=True, eq=False)
class Outcome:
    decision: Decision
    result: Fix | Rejected
    innovation: tuple[Array, Array] | None = None  # With its covariance.
    conflict: bool = False  # Whether the fix lay so far off that it or the filter was wrong.


@dataclass(frozen=True, eq=False)
class _Prediction:
    time_ns: int
    steps: Array | None  # The IMU's, since the last frame; None if it was silent.
    state: FilterState | None


class Fusion:
    """Times are those of capture, on the IMU's clock. Without its samples, fixes pass through."""

    def __init__(
        self,
        camera_from_imu: Pose,
        noise: FilterNoise,
        noise_model: LearnedNoiseModel | None = None,
        limits: Limits | None = None,
        config: FusionConfig = DEFAULT_FUSION,
    ) -> None:
        self.camera_from_imu = camera_from_imu
        self.noise = noise
        self.config = config
        self.imu = ImuBuffer(config)
        self.accel_sign = AccelSign(config.accel_sign)
        self.gate = FixGate(noise_model, config.gate)
        self.unmodelled = UnmodelledErrors(config.unmodelled)
        self.mount_error = 0.0
        """By how many radians camera_from_imu may be off."""
        self.imu_silent = False
        self.status = FilterStatus(config=config.modes)
        self._limits = limits or Limits()
        self._process_noise = eskf.process_noise(noise, config.misalignment_walk)
        self._jolts = JoltWatch(config.jolt)
        self._max_gap_ns = seconds_to_ns(config.max_frame_gap_s)
        self._state: FilterState | None = None
        self._last_fix_ns = 0
        self._last_fix_velocity = np.zeros(3)
        self._last_frame_ns = _LONG_AGO_NS
        self._last_picture: Picture | None = None
        self._smoother: VisualInertialSmoother | None = None
        self._smoothed: FilterState | None = None  # Stands in for the state, where it is better.
        self._prediction: _Prediction | None = None  # Kept from `predict_pose` for `add_frame`.

    @property
    def state(self) -> FilterState | None:
        """The best state at the last frame."""
        return self._smoothed or self._state

    def add_frame(
        self, time_ns: int, measured: Fix | Rejected, picture: Picture | None = None
    ) -> Outcome:
        """With pictures, corners of the scene steady the pose while the valve is out of view."""
        self.gate.run_noise_model()
        if -self._max_gap_ns < time_ns - self._last_frame_ns <= 0:
            return Outcome(Decision.PASS, measured)  # Out of order: the filter has moved on.
        prediction = self._predict(time_ns)
        last_picture = self._last_picture
        self._prediction = None
        self._last_picture = picture
        self._last_frame_ns = time_ns
        steps = prediction.steps
        self.imu_silent = steps is None
        jolted = steps is not None and self._jolts.add(steps, isinstance(measured, Rejected))
        if jolted:
            self.accel_sign.reopen()
        if steps is None or prediction.state is None or jolted:
            return self._begin_anew(time_ns, measured, steps)

        self.accel_sign.propagate(self.propagate, time_ns, steps)
        if isinstance(measured, Rejected):
            self._smoothed = self._smooth(time_ns, steps, last_picture, picture)
            return self._coast(prediction.state, measured, steps)
        state = prediction.state
        if self._smoothed:
            state, _ = self.propagate(self._smoothed, time_ns, steps)
        self._end_smoothing()
        return self._update(state, measured, steps)

    def predict_pose(self, time_ns: int) -> Pose | None:
        """Return camera_from_valve for the frame about to be added, if the last had a fix."""
        state = self._predict(time_ns).state
        tracking = self._last_fix_ns == self._last_frame_ns
        if state and tracking and self.status.accepted >= self.config.predicting_fixes:
            return self.camera_from_imu @ state.valve_from_imu.inverse()
        return None

    def propagate(
        self, state: FilterState, time_ns: int, steps: Array
    ) -> tuple[FilterState, Array]:
        """Like eskf.propagate, with the process noise that holds at present."""
        held_s = max(time_ns - (self.imu.newest_ns or time_ns), 0) / 1e9
        scale = self.gate.process_noise_scale + (held_s / self.config.held_reading_s) ** 3
        variances = self._process_noise * scale
        # Under a wrong mount each turn is misread, and so tips gravity into the accelerations.
        turn_rate = steps[-1, 1:4] - state.gyro_bias
        misread2 = self.mount_error**2 * (turn_rate @ turn_rate) * self.config.turn_lasts_s
        variances[eskf.ANGLE] += misread2
        variances[eskf.ACCEL_BIAS] += misread2 * GRAVITY_M_S2**2
        return eskf.propagate(state, time_ns, steps, variances)

    def coasted_fix(self, state: FilterState) -> Fix | None:
        """Return the pose of a state that no fix vouches for, if it may be published."""
        if not self.status.may_coast:
            return None
        longest_s = self._limits.max_coast_s
        if self.status.mode is Mode.TRACKING:  # Odometry runs on between two fixes.
            longest_s = max(longest_s, self.config.blind_spell_s)
        if self._blind_s(state) > longest_s:
            return None
        pose, jacobian = eskf.observe(state, self.camera_from_imu)
        covariance = jacobian @ state.covariance @ jacobian.T + self._unmodelled(state, jacobian)
        return Fix(pose, covariance, coasted=True) if self._may_coast_with(covariance) else None

    def pose_covariance(self, state: FilterState) -> Array:
        """Return the whole covariance of valve_from_imu, with what the filter does not model."""
        _, jacobian = eskf.observe(state, self.camera_from_imu)
        unmodelled = eskf.into_state(state, self.camera_from_imu, self._unmodelled(state, jacobian))
        return state.covariance[eskf.POSE, eskf.POSE] + unmodelled

    def forget(self) -> None:
        """Drop the state. The next fix starts the filter again."""
        self.status = self.status.idle()
        self._state = None
        self._prediction = None
        self._end_smoothing()

    def realign(self, camera_from_imu: Pose, gyro_scale: float, earlier_ns: int) -> None:
        """Take a new mount and unit, and frames that are so much earlier than was thought."""
        config = self.config
        old_from_new = self.camera_from_imu.inverse() @ camera_from_imu
        slight = (
            self.camera_from_imu.distance(camera_from_imu)[1] < config.slight_mount_deg
            and abs(earlier_ns) < seconds_to_ns(config.slight_delay_s)
            and math.isclose(gyro_scale, self.imu.gains[0], rel_tol=config.slight_gyro_scale)
        )
        self.camera_from_imu = camera_from_imu
        self.imu.gains[:3] = gyro_scale
        self._last_frame_ns -= earlier_ns
        self._last_fix_ns -= earlier_ns
        self._prediction = None
        self._end_smoothing()
        if not slight:
            self.forget()
            self.accel_sign.reopen()
            self.gate.process_noise_scale = 1.0  # The fault was not the noise's.
        elif self._state:
            self._state = eskf.remount(self._state, earlier_ns, old_from_new, config.start)
            self.accel_sign.start(self._state)

    def allow_for_lens(self, shift: Array, covariance: Array) -> None:
        """Take how far news of the lens has moved the next fix, and the lens's doubt in it."""
        self.unmodelled.lens = covariance
        if self._state and shift.any():
            error = self.config.lens_shift_sigmas * shift
            self._state = eskf.loosen(self._state, self.camera_from_imu, np.outer(error, error))
            self._prediction = None

    def _predict(self, time_ns: int) -> _Prediction:
        if self._prediction and self._prediction.time_ns == time_ns:
            return self._prediction
        state = None
        if 0 < time_ns - self._last_frame_ns <= self._max_gap_ns:
            steps = self.imu.steps(self._last_frame_ns, time_ns)
            if self._state and steps is not None:
                state, _ = self.propagate(self._state, time_ns, steps)
        else:
            steps = self.imu.steps(time_ns - seconds_to_ns(self.config.start_window_s), time_ns)
        self._prediction = _Prediction(time_ns, steps, state)
        return self._prediction

    def _begin_anew(self, time_ns: int, measured: Fix | Rejected, steps: Array | None) -> Outcome:
        self.forget()
        if steps is None or isinstance(measured, Rejected):
            return Outcome(Decision.PASS, measured)
        decision, self.status = self.status.next(Agreement.AGREES)
        self._start(time_ns, measured, steps)
        return Outcome(decision, measured)

    def _start(self, time_ns: int, fix: Fix, steps: Array, old: FilterState | None = None) -> None:
        """`old` is a state whose velocity, biases and gravity are worth keeping."""
        config = self.config.start
        pose = fix.camera_from_valve
        accel = steps[:, 4:].mean(0)
        state = eskf.start(
            time_ns, pose, fix.random_covariance, self.camera_from_imu, accel, config
        )
        if old:
            state = eskf.inherit(state, old, config)
        self._accept(state, fix)
        self.accel_sign.start(state)
        self.gate.restart()

    def _accept(self, state: FilterState, fix: Fix, posterior: Array | None = None) -> None:
        self._state = state
        self._last_fix_ns = state.time_ns
        self._last_fix_velocity, _ = eskf.observe_velocity(state)
        self.unmodelled.accept(state, fix, posterior)

    def _update(self, state: FilterState, fix: Fix, steps: Array) -> Outcome:
        predicted_pose, jacobian = eskf.observe(state, self.camera_from_imu)
        predicted = jacobian @ state.covariance @ jacobian.T
        turn_rate = norm(steps[-1, 1:4] - state.gyro_bias)
        blur = 1 + (turn_rate / self.config.blurring_rate) ** 2
        noise = blur * self.noise.fix_scale**2 * fix.random_covariance
        innovation = fix.camera_from_valve.minus(predicted_pose)
        covariance = predicted + noise
        self._take_snapshot(state, steps, fix, innovation / np.sqrt(covariance.diagonal()))

        after_blind = self._blind_s(state) > self.config.blind_spell_s
        verdict = self.gate.examine(fix, innovation, predicted, noise, after_blind)
        decision, self.status = self.status.next(verdict.agreement, after_blind)
        negated = self.accel_sign.weigh(
            fix.camera_from_valve,
            verdict.noise,
            (innovation, covariance),
            self.camera_from_imu,
            fused=decision is Decision.FUSE,
        )
        if negated:
            self.imu.gains[3:] = self.accel_sign.sign
            self.gate.process_noise_scale = 1.0
            steps = steps * NEGATED_STEPS
            decision, self.status = self.status.idle().next(verdict.agreement)

        result: Fix | Rejected = fix
        match decision:
            case Decision.FUSE:
                corrected = eskf.correct(state, jacobian, verdict.innovation, verdict.noise)
                result = self._fuse(corrected, fix)
            case Decision.REFUSE:
                self._state = state
                self.unmodelled.refused_innovation = verdict.innovation
                result = self.coasted_fix(state) or CONFLICT
            case Decision.OVERRULE:
                self.accel_sign.reopen()
                keeps_biases = self.status.mode is Mode.RESTARTING
                self._start(state.time_ns, fix, steps, state if keeps_biases else None)
            case _:
                self._start(state.time_ns, fix, steps)
        conflict = verdict.agreement is Agreement.CONFLICTS
        return Outcome(decision, result, (innovation, covariance), conflict)

    def _fuse(self, corrected: FilterState, fix: Fix) -> Fix | Rejected:
        pose, jacobian = eskf.observe(corrected, self.camera_from_imu)
        posterior = jacobian @ corrected.covariance @ jacobian.T
        self._accept(corrected, fix, posterior)
        if self.status.mode is Mode.STARTING:
            return fix  # The IMU has yet to show that it is sound.
        covariance = posterior + self._unmodelled(corrected, jacobian)
        residual = fix.camera_from_valve.minus(pose)
        if residual @ np.linalg.solve(fix.random_covariance, residual) <= self.config.disowned_chi2:
            return replace(fix, camera_from_valve=pose, covariance=covariance)
        # The fix has counted for next to nothing, so this image does not bear the pose out.
        self.unmodelled.refused_innovation = residual
        covariance = covariance + np.outer(residual, residual)
        if self._limits.max_coast_s and self._may_coast_with(covariance):
            return Fix(pose, covariance, coasted=True)
        return CONFLICT

    def _smooth(
        self, time_ns: int, steps: Array, last_picture: Picture | None, picture: Picture | None
    ) -> FilterState | None:
        """The smoother begins at the last frame, whose state and picture it needs."""
        if not self.status.proven:
            return None
        if self._smoother is None:
            if not (self._state and last_picture and picture):
                return None
            self._smoother = VisualInertialSmoother(
                self._state, last_picture, self.camera_from_imu, self.config.smoother
            )
        prior, transition = self.propagate(self._smoother.prior, time_ns, steps)
        return self._smoother.add(prior, transition, picture)

    def _end_smoothing(self) -> None:
        self._smoother = None
        self._smoothed = None

    def _coast(self, state: FilterState, rejected: Rejected, steps: Array) -> Outcome:
        self._take_snapshot(state, steps, None, np.zeros(6))
        output = self.gate.run_noise_model()
        if output.any():
            state = self._with_learned_velocity(state, output, steps[:, 0].sum())
        self._state = state
        decision, self.status = self.status.next(Agreement.NO_FIX)
        if self._blind_s(state) > max(self.config.max_blind_s, self._limits.max_coast_s):
            self.forget()
        if self._smoothed and _position_variance(self._smoothed) > _position_variance(state):
            self._smoothed = None
        return Outcome(decision, self.coasted_fix(self._smoothed or state) or rejected)

    def _with_learned_velocity(
        self, state: FilterState, output: Array, seconds: float
    ) -> FilterState:
        velocity, jacobian = eskf.observe_velocity(state)
        change = learned_noise.VELOCITY_UNIT * output[learned_noise.VELOCITY_CHANGE]
        sigma = learned_noise.VELOCITY_SIGMA * np.exp(output[learned_noise.VELOCITY_LOG_SCALE])
        noise = np.diag(sigma**2 * self.config.learned_velocity_lasts_s / seconds)
        return eskf.correct(state, jacobian, self._last_fix_velocity + change - velocity, noise)

    def _take_snapshot(
        self, state: FilterState, steps: Array, fix: Fix | None, normalised_innovation: Array
    ) -> None:
        self.gate.snapshot = FilterSnapshot(
            state, steps, fix, normalised_innovation, self._blind_s(state), self._last_fix_velocity
        )

    def _blind_s(self, state: FilterState) -> float:
        return (state.time_ns - self._last_fix_ns) / 1e9

    def _unmodelled(self, state: FilterState, jacobian: Array) -> Array:
        of_sign = self.accel_sign.position_error(state)
        return self.unmodelled.covariance(state, jacobian, self._blind_s(state), of_sign)

    def _may_coast_with(self, covariance: Array) -> bool:
        return self._limits.allow(covariance, self._limits.coast_slack)


def _position_variance(state: FilterState) -> float:
    return float(state.covariance[eskf.POSITION, eskf.POSITION].trace())
