"""Runs the filter from frame to frame, as the state machine in modes.py decides."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.config.limits import Limits
from ros2_posenet.fusion import eskf
from ros2_posenet.fusion import learned_noise as lstm
from ros2_posenet.fusion.accel_sign import NEGATED_STEPS, AccelSign
from ros2_posenet.fusion.gating import FixGate
from ros2_posenet.fusion.imu_buffer import ImuBuffer
from ros2_posenet.fusion.imu_watch import JoltWatch
from ros2_posenet.fusion.modes import Decision, Finding, Mode, Standing
from ros2_posenet.fusion.smoother import Picture, VisualInertialSmoother
from ros2_posenet.fusion.unmodelled_errors import UnmodelledErrors
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.sensors.imu import GRAVITY_M_S2
from ros2_posenet.util.arrays import Array, norm

_DISOWNED_CHI2 = 200.0  # Of a fix, from the pose that it was fused into.
_BLURRING_RATE = 0.25  # rad/s. In a fast turn, fixes err alike from frame to frame.
_SETTLED_FIXES = 3
# The state outlasts a smaller change of the mount, the delay and the gyro's scale.
_SLIGHT_DEG = 3.0
_SLIGHT_NS = 20_000_000
_SLIGHT_SCALE = 0.05
_MAX_FRAME_GAP_NS = 1_000_000_000
_BLIND_SPELL_S = 0.3
_LONGEST_BLIND_S = 10.0  # The state is kept for this long, or for as long as it may coast.
_ADVICE_LASTS_S = 2.0  # The LSTM's velocity errs alike for about this long.
_TURN_LASTS_S = 1.0  # So does the gyro's rate under a wrong mount.
CONFLICT = Rejected('the fix and the IMU conflict')
NO_IMU = 'no IMU samples at the time of the images'


@dataclass(frozen=True, eq=False)
class Outcome:
    decision: Decision
    result: Fix | Rejected
    innovation: tuple[Array, Array] | None = None  # With its covariance.
    far: bool = False  # Whether the fix lay so far off that it or the filter was wrong.


@dataclass(frozen=True, eq=False)
class _Prediction:
    time_ns: int
    steps: Array | None  # The IMU's, since the last frame; None if it was silent.
    carried: eskf.FilterState | None


class Fusion:
    """Times are those of capture, on the IMU's clock. Without its samples, fixes pass through."""

    def __init__(
        self,
        camera_from_imu: Pose,
        noise: eskf.FilterNoise,
        learned_noise: lstm.LearnedNoiseModel | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.camera_from_imu = camera_from_imu
        self.noise = noise
        self._limits = limits or Limits()
        self._variances = noise.variances
        self.imu = ImuBuffer()
        self.accel_sign = AccelSign()
        self._jolts = JoltWatch()
        self.gate = FixGate(learned_noise)
        self.unseen = UnmodelledErrors()
        self.mount_error = 0.0
        """By how many radians camera_from_imu may be off."""
        self.imu_silent = False
        self.standing = Standing()
        self._state: eskf.FilterState | None = None
        # At the last fix that was taken.
        self._fixed_ns = 0
        self._fixed_velocity = np.zeros(3)
        self._previous_ns = -(2**62)
        self._picture: Picture | None = None
        self._bridge: VisualInertialSmoother | None = None
        self._bridged: eskf.FilterState | None = (
            None  # Stands in for the state, where it is better.
        )
        self._prediction: _Prediction | None = None

    def forget(self) -> None:
        """Drop the state. The next fix starts the filter again."""
        self.standing = Standing()
        self._state = self._bridge = self._bridged = self._prediction = None

    def realign(self, camera_from_imu: Pose, gyro_scale: float, earlier_ns: int) -> None:
        """Take a new mount and unit, and frames that are so much earlier than was thought."""
        change = self.camera_from_imu.inverse() @ camera_from_imu
        slight = (
            self.camera_from_imu.distance(camera_from_imu)[1] < _SLIGHT_DEG
            and abs(earlier_ns) < _SLIGHT_NS
            and math.isclose(gyro_scale, self.imu.gains[0], rel_tol=_SLIGHT_SCALE)
        )
        self.camera_from_imu = camera_from_imu
        self.imu.gains[:3] = gyro_scale
        self._previous_ns -= earlier_ns
        self._fixed_ns -= earlier_ns
        self._bridge = self._bridged = self._prediction = None
        if not slight:
            self.forget()
            self.accel_sign.reopen()
            self.gate.stress = 1.0  # The fault was not the noise's.
        elif self._state:
            self._state = eskf.remount(self._state, earlier_ns, change)
            self.accel_sign.start(self._state)

    def allow_for_lens(self, shift: Array, covariance: Array) -> None:
        """Take how far news of the lens has moved the next fix, and the lens's doubt in it."""
        self.unseen.lens = covariance
        if self._state and shift.any():
            moved = np.outer(2 * shift, 2 * shift)
            self._state = eskf.loosen(self._state, self.camera_from_imu, moved)
            self._prediction = None

    def _predict(self, time_ns: int) -> _Prediction:
        if self._prediction is None or self._prediction.time_ns != time_ns:
            unbroken = 0 < time_ns - self._previous_ns <= _MAX_FRAME_GAP_NS
            steps = self.imu.steps(self._previous_ns if unbroken else time_ns - 10**8, time_ns)
            carried = None
            if unbroken and self._state and steps is not None:
                carried = self.propagate(self._state, time_ns, steps)[0]
            self._prediction = _Prediction(time_ns, steps, carried)
        return self._prediction

    def propagate(
        self, state: eskf.FilterState, time_ns: int, steps: Array
    ) -> tuple[eskf.FilterState, Array]:
        # Past the newest sample the readings are held, which is a guess.
        held_s = max(time_ns - (self.imu.newest_ns or time_ns), 0) / 1e9
        variances = self._variances * (self.gate.stress + (held_s / 0.03) ** 3)
        rate = steps[-1, 1:4] - state.gyro_bias
        # Under a wrong mount each turn is misread, and so tips gravity into the accelerations.
        misread2 = self.mount_error**2 * (rate @ rate) * _TURN_LASTS_S
        variances[eskf.ANGLE] += misread2
        variances[eskf.ACCEL_BIAS] += misread2 * GRAVITY_M_S2**2
        return eskf.propagate(state, time_ns, steps, variances)

    def expect(self, time_ns: int) -> Pose | None:
        """Return camera_from_valve for the frame about to be added, if the last had a fix."""
        carried = self._predict(time_ns).carried
        tracking = self._fixed_ns == self._previous_ns
        if carried and tracking and self.standing.accepted >= _SETTLED_FIXES:
            return self.camera_from_imu @ carried.valve_from_imu.inverse()
        return None

    def add_frame(
        self, time_ns: int, seen: Fix | Rejected, picture: Picture | None = None
    ) -> Outcome:
        """With pictures, corners of the scene steady the pose while the valve is out of view."""
        self.gate.consult()
        if -_MAX_FRAME_GAP_NS < time_ns - self._previous_ns <= 0:
            return Outcome(Decision.PASS, seen)  # Out of order: the filter has moved on.
        prediction = self._predict(time_ns)
        self._prediction = None
        earlier = self._picture
        self._picture = picture
        self._previous_ns = time_ns
        self.imu_silent = (steps := prediction.steps) is None
        if jolted := steps is not None and self._jolts.add(steps):
            self.accel_sign.reopen()
        if not (prediction.carried and self._state) or jolted:
            self.forget()
            if steps is None or isinstance(seen, Rejected):
                return Outcome(Decision.PASS, seen)
            decision, self.standing = self.standing.next(Finding.AGREES)
            self._start(time_ns, seen, steps)
            return Outcome(decision, seen)
        assert steps is not None
        state = prediction.carried
        self.accel_sign.carry(self.propagate, time_ns, steps)
        if isinstance(seen, Fix):
            if self._bridged:
                state = self.propagate(self._bridged, time_ns, steps)[0]
            self._bridge = self._bridged = None
            return self._update(state, seen, steps)
        self._bridged = None
        if self.standing.proven and (self._bridge or (picture and earlier)):
            self._cross(self._state, time_ns, steps, earlier, picture)
        return self._coast(state, seen, steps)

    def _cross(
        self,
        start: eskf.FilterState,
        time_ns: int,
        steps: Array,
        earlier: Picture | None,
        picture: Picture | None,
    ) -> None:
        self._bridge = bridge = self._bridge or VisualInertialSmoother(
            start, earlier, self.camera_from_imu
        )
        self._bridged = bridge.add(*self.propagate(bridge.prior, time_ns, steps), picture)

    def _start(
        self, time_ns: int, fix: Fix, steps: Array, old: eskf.FilterState | None = None
    ) -> None:
        pose = fix.camera_from_valve
        accel = steps[:, 4:].mean(0)
        state = eskf.start(time_ns, pose, fix.random_covariance, self.camera_from_imu, accel)
        self._accept(state := eskf.inherit(state, old) if old else state, fix)
        self.accel_sign.start(state)
        self.gate.restart()

    def _accept(self, state: eskf.FilterState, fix: Fix, spread: Array | None = None) -> None:
        self._state = state
        self._fixed_ns = state.time_ns
        self._fixed_velocity = eskf.observe_velocity(state)[0]
        self.unseen.accept(state, fix, spread)

    def _blind_s(self, state: eskf.FilterState) -> float:
        return (state.time_ns - self._fixed_ns) / 1e9

    def _note(
        self, state: eskf.FilterState, steps: Array, fix: Fix | None, surprise: Array
    ) -> None:
        blind_s = self._blind_s(state)
        self.gate.moment = lstm.FilterSnapshot(
            state, steps, fix, surprise, blind_s, self._fixed_velocity
        )

    def _update(self, state: eskf.FilterState, fix: Fix, steps: Array) -> Outcome:
        predicted, slope = eskf.observe(state, self.camera_from_imu)
        spread = slope @ state.covariance @ slope.T
        miss = fix.camera_from_valve.minus(predicted)
        blur = 1 + (norm(steps[-1, 1:4] - state.gyro_bias) / _BLURRING_RATE) ** 2
        noise = blur * self.noise.fix_scale**2 * fix.random_covariance
        innovation = miss, spread + noise
        self._note(state, steps, fix, miss / np.sqrt((spread + noise).diagonal()))
        after_blind = self._blind_s(state) > _BLIND_SPELL_S
        verdict = self.gate.examine(fix, miss, spread, noise, after_blind)
        finding = verdict.finding
        miss = verdict.miss
        noise = verdict.noise
        decision, self.standing = self.standing.next(finding, after_blind)
        sign = self.accel_sign
        fused = decision is Decision.FUSE
        if sign.weigh(fix.camera_from_valve, noise, innovation, self.camera_from_imu, fused):
            self.imu.gains[3:] = sign.sign
            steps = steps * NEGATED_STEPS
            self.gate.stress = 1.0
            decision, self.standing = Standing().next(finding)
        result: Fix | Rejected = fix
        match decision:
            case Decision.FUSE:
                result = self._fuse(eskf.correct(state, slope, miss, noise), fix)
            case Decision.REFUSE:
                self._state = state
                self.unseen.refused_miss = miss
                result = self.trusted(state) or CONFLICT
            case Decision.OVERRULE:
                heir = self.standing.mode is Mode.RESTARTING
                sign.reopen()
                self._start(state.time_ns, fix, steps, state if heir else None)
            case _:
                self._start(state.time_ns, fix, steps)
        return Outcome(decision, result, innovation, finding is Finding.CONFLICTS)

    def _fuse(self, state: eskf.FilterState, fix: Fix) -> Fix | Rejected:
        pose, slope = eskf.observe(state, self.camera_from_imu)
        self._accept(state, fix, spread := slope @ state.covariance @ slope.T)
        if self.standing.mode is Mode.STARTING:
            return fix  # The IMU has yet to show that it is sound.
        covariance = spread + self._unseen(slope, state)
        left = fix.camera_from_valve.minus(pose)
        if left @ np.linalg.solve(fix.random_covariance, left) > _DISOWNED_CHI2:
            # The fix has counted for next to nothing, so this image does not bear the pose out.
            coasted = Fix(pose, covariance + np.outer(left, left), coasted=True)
            return coasted if self._allowed(coasted) and self._limits.max_coast_s else CONFLICT
        return replace(fix, camera_from_valve=pose, covariance=covariance)

    def _coast(self, state: eskf.FilterState, seen: Rejected, steps: Array) -> Outcome:
        self._note(state, steps, None, np.zeros(6))
        if (advice := self.gate.consult()).any():
            velocity, slope = eskf.observe_velocity(state)
            told = self._fixed_velocity + lstm.VELOCITY_UNIT * advice[lstm.VELOCITY_CHANGE]
            sigma = lstm.VELOCITY_SIGMA * np.exp(advice[lstm.VELOCITY_LOG_SCALE])
            noise = np.diag(sigma**2 * _ADVICE_LASTS_S / steps[:, 0].sum())
            state = eskf.correct(state, slope, told - velocity, noise)
        self._state = state
        decision, self.standing = self.standing.next(Finding.NO_FIX)
        if self._blind_s(state) > max(_LONGEST_BLIND_S, self._limits.max_coast_s):
            self.forget()
        if self._bridged and _spread(self._bridged) > _spread(state):
            self._bridged = None
        return Outcome(decision, self.trusted(self._bridged or state) or seen)

    def _report(self, state: eskf.FilterState) -> Fix:
        pose, slope = eskf.observe(state, self.camera_from_imu)
        covariance = slope @ state.covariance @ slope.T + self._unseen(slope, state)
        return Fix(pose, covariance, coasted=True)

    def _unseen(self, slope: Array, state: eskf.FilterState) -> Array:
        return self.unseen.covariance(
            state, slope, self._blind_s(state), self.accel_sign.doubt(state)
        )

    def _allowed(self, report: Fix) -> bool:
        return self._limits.allow(report.covariance, self._limits.coast_slack)

    def trusted(self, state: eskf.FilterState) -> Fix | None:
        """Return the pose of a state that no fix vouches for, if it may be published."""
        if not self.standing.may_coast:
            return None
        # Odometry runs on between two fixes, which is no coasting.
        coasting = self.standing.mode is not Mode.TRACKING
        longest_s = self._limits.max_coast_s
        if self._blind_s(state) > (longest_s if coasting else max(longest_s, _BLIND_SPELL_S)):
            return None
        return report if self._allowed(report := self._report(state)) else None

    @property
    def best(self) -> eskf.FilterState | None:
        """The state at the last frame."""
        return self._bridged or self._state

    def pose_covariance(self, state: eskf.FilterState) -> Array:
        """Return the whole covariance of valve_from_imu, with what the filter cannot see."""
        unseen = self._unseen(eskf.observe(state, self.camera_from_imu)[1], state)
        unseen = eskf.into_state(state, self.camera_from_imu, unseen)
        return state.covariance[eskf.POSE, eskf.POSE] + unseen


def _spread(state: eskf.FilterState) -> float:
    return float(state.covariance[eskf.POSITION, eskf.POSITION].trace())
