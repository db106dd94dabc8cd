"""Runs the filter from frame to frame, as the state machine in modes.py decides."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.core.arrays import Array, norm
from ros2_posenet.core.imu import GRAVITY_M_S2
from ros2_posenet.core.pose import Pose
from ros2_posenet.estimation import advisor as lstm
from ros2_posenet.estimation import filter as kalman
from ros2_posenet.estimation.bridge import Bridge, Picture
from ros2_posenet.estimation.calibration.accel_sign import AccelSign
from ros2_posenet.estimation.imu_buffer import ImuBuffer
from ros2_posenet.estimation.imu_watch import JoltWatch
from ros2_posenet.estimation.limits import Limits
from ros2_posenet.estimation.modes import Decision, Finding, Mode, Standing
from ros2_posenet.estimation.results import Fix, Rejected

_GATE_CHI2 = 45.0  # Far out, for six degrees of freedom: real errors have heavy tails.
_DOUBT_CHI2 = 16.8  # Passes 99% of sound fixes.
_DISOWNED_CHI2 = 200.0  # Of a fix, from the pose that it was fused into.
_CONFLICT = (0.02, 0.035)  # Metres and radians. This far apart, the fix or the filter is wrong.
_BLURRING_RATE = 0.25  # rad/s. In a fast turn, fixes err alike from frame to frame.
_SETTLED_FIXES = 3
_SLIGHT = (3.0, 20_000_000)  # Degrees and nanoseconds. The state outlasts a smaller realignment.
_SLIGHT_SCALE = 0.05
_MAX_FRAME_GAP_NS = 1_000_000_000
_BLIND_SPELL_S = 0.3
_LONGEST_BLIND_S = 10.0  # The state is kept for this long, or for as long as it may coast.
_ADVICE_LASTS_S = 2.0  # The LSTM's velocity errs alike for about this long.
_TURN_LASTS_S = 1.0  # So does the gyro's rate under a wrong mount.
_LENS_DRIFT_S, _MOST_LENS_DRIFT = (
    0.4,
    2.5,
)  # The lens's error is added again in that time, so often.
_REPEATED_SHARE = 0.25  # Of a frame's own variance. Similar views err alike, and never average out.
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
    carried: kalman.State | None


@dataclass(frozen=True, eq=False)
class _LastFix:
    time_ns: int
    rotation: Array  # Of valve_from_imu.
    velocity: Array
    repeated: Array  # The covariance that the last fixes share by being alike.
    lasting: Array  # That, and what lasts longer still.


class Fusion:
    """Times are those of capture, on the IMU's clock. Without its samples, fixes pass through."""

    def __init__(
        self,
        camera_from_imu: Pose,
        noise: kalman.FilterNoise,
        advisor: lstm.Advisor | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.camera_from_imu, self.noise = camera_from_imu, noise
        self._advisor, self._limits = advisor, limits or Limits()
        self._variances = noise.variances
        self.imu, self.accel_sign, self._jolts = ImuBuffer(), AccelSign(), JoltWatch()
        self.mount_error = 0.0
        """By how many radians camera_from_imu may be off."""
        self.lever_error = np.zeros(3)
        """By how much its position may be."""
        self._lens_covariance = np.zeros((6, 6))  # It changes with the view, and so fakes motion.
        self.imu_silent = False
        self.standing = Standing()
        self._state: kalman.State | None = None
        self._last_fix = _LastFix(0, np.eye(3), np.zeros(3), *np.zeros((2, 6, 6)))
        self._refused_miss = np.zeros(6)  # Of the last fix. The truth may lie at either end.
        self._previous_ns = -(2**62)
        self._picture: Picture | None = None
        self._bridge: Bridge | None = None
        self._bridged: kalman.State | None = None  # Stands in for the state, where it is better.
        self._prediction: _Prediction | None = None
        self._moment: lstm.Moment | None = None
        self._conflicts = 0  # Fixes in a row that lay far from the prediction.
        self._stress = 1.0  # Raises the process noise while fixes keep surprising.

    def forget(self) -> None:
        """Drop the state. The next fix starts the filter again."""
        self.standing = Standing()
        self._state = self._bridge = self._bridged = self._prediction = None

    def realign(self, camera_from_imu: Pose, gyro_scale: float, earlier_ns: int) -> None:
        """Take a new mount and unit, and frames that are so much earlier than was thought."""
        state, old_mount = self._state, self.camera_from_imu
        same_unit = math.isclose(gyro_scale, self.imu.gains[0], rel_tol=_SLIGHT_SCALE)
        self.camera_from_imu, self.imu.gains[:3] = camera_from_imu, gyro_scale
        self._previous_ns -= earlier_ns
        self._bridge = self._bridged = self._prediction = None
        slight = (
            old_mount.distance(camera_from_imu)[1] < _SLIGHT[0] and abs(earlier_ns) < _SLIGHT[1]
        )
        if state and same_unit and slight:
            pose = state.valve_from_imu @ old_mount.inverse() @ camera_from_imu
            moved = replace(state, time_ns=state.time_ns - earlier_ns, valve_from_imu=pose)
            self._state = kalman.inherit(moved, state)
            tipped = GRAVITY_M_S2 * math.radians(old_mount.distance(camera_from_imu)[1])
            for part in (kalman.ACCEL_BIAS, kalman.GRAVITY):  # They had made up for the old mount.
                self._state.covariance[part, part] += tipped**2 * np.eye(3)
            self.accel_sign.start(self._state)
            self._last_fix = replace(self._last_fix, time_ns=self._last_fix.time_ns - earlier_ns)
            return
        self.forget()
        self.accel_sign.reopen()
        self._stress = 1.0  # The fault was not the noise's.

    def allow_for_lens(self, shift: Array, covariance: Array) -> None:
        """Take how far news of the lens has moved the next fix, and the lens's doubt in it."""
        self._lens_covariance = covariance
        if shift.any() and (state := self._state):
            more = kalman.into_state(state, self.camera_from_imu, 4 * np.outer(shift, shift))
            covariance = state.covariance.copy()
            covariance[kalman.POSE, kalman.POSE] += more
            self._state, self._prediction = replace(state, covariance=covariance), None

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
        self, state: kalman.State, time_ns: int, steps: Array
    ) -> tuple[kalman.State, Array]:
        # Past the newest sample the readings are held, which is a guess.
        held_s = max(time_ns - (self.imu.newest_ns or time_ns), 0) / 1e9
        variances = self._variances * (self._stress + (held_s / 0.03) ** 3)
        rate = steps[-1, 1:4] - state.gyro_bias
        # Under a wrong mount each turn is misread, and so tips gravity into the accelerations.
        misread2 = self.mount_error**2 * (rate @ rate) * _TURN_LASTS_S
        variances[kalman.ANGLE] += misread2
        variances[kalman.ACCEL_BIAS] += misread2 * GRAVITY_M_S2**2
        return kalman.propagate(state, time_ns, steps, variances)

    def expect(self, time_ns: int) -> Pose | None:
        """Return camera_from_valve for the frame about to be added, if the last had a fix."""
        carried = self._predict(time_ns).carried
        tracking = self._last_fix.time_ns == self._previous_ns
        if carried and tracking and self.standing.accepted >= _SETTLED_FIXES:
            return self.camera_from_imu @ carried.valve_from_imu.inverse()
        return None

    def consult(self) -> Array:
        """Tell the LSTM of the last frame, if that is still due. Few poses wait for its advice."""
        moment, self._moment = self._moment, None
        return self._advisor.advise(moment) if self._advisor and moment else np.zeros(lstm.OUTPUTS)

    def add_frame(
        self, time_ns: int, seen: Fix | Rejected, picture: Picture | None = None
    ) -> Outcome:
        """With pictures, corners of the scene steady the pose while the valve is out of view."""
        self.consult()
        if -_MAX_FRAME_GAP_NS < time_ns - self._previous_ns <= 0:
            return Outcome(Decision.PASS, seen)  # Out of order: the filter has moved on.
        prediction, self._prediction = self._predict(time_ns), None
        earlier, self._picture, self._previous_ns = self._picture, picture, time_ns
        self.imu_silent = (steps := prediction.steps) is None
        jolted = steps is not None and self._jolts.add(steps)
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
        start: kalman.State,
        time_ns: int,
        steps: Array,
        earlier: Picture | None,
        picture: Picture | None,
    ) -> None:
        self._bridge = bridge = self._bridge or Bridge(start, earlier, self.camera_from_imu)
        self._bridged = bridge.add(*self.propagate(bridge.prior, time_ns, steps), picture)

    def _start(self, time_ns: int, fix: Fix, steps: Array, old: kalman.State | None = None) -> None:
        self.consult()
        if self._advisor:
            self._advisor.reset()
        pose, accel = fix.camera_from_valve, steps[:, 4:].mean(0)
        state = kalman.start(time_ns, pose, fix.passing, self.camera_from_imu, accel)
        self._accept(state := kalman.inherit(state, old) if old else state, fix)
        self.accel_sign.start(state)
        self._conflicts = 0

    def _accept(self, state: kalman.State, fix: Fix) -> None:
        self._state, self._refused_miss = state, np.zeros(6)
        repeated = _REPEATED_SHARE * fix.passing
        if self.standing.accepted > 1:  # A weak fix has brought in only what the filter let it.
            slope = kalman.observe(state, self.camera_from_imu)[1]
            most = self._last_fix.repeated + slope @ state.covariance @ slope.T
            repeated = min(repeated, most, key=np.trace)
        rotation, velocity = state.valve_from_imu.rotation, kalman.observe_velocity(state)[0]
        self._last_fix = _LastFix(
            state.time_ns, rotation, velocity, repeated, repeated + fix.lasting
        )

    def _blind_s(self, state: kalman.State) -> float:
        return (state.time_ns - self._last_fix.time_ns) / 1e9

    def _note(self, state: kalman.State, steps: Array, fix: Fix | None, surprise: Array) -> None:
        blind_s, velocity = self._blind_s(state), self._last_fix.velocity
        self._moment = lstm.Moment(state, steps, fix, surprise, blind_s, velocity)

    def _update(self, state: kalman.State, fix: Fix, steps: Array) -> Outcome:
        predicted, slope = kalman.observe(state, self.camera_from_imu)
        spread, miss = slope @ state.covariance @ slope.T, fix.camera_from_valve.minus(predicted)
        blur = 1 + (norm(steps[-1, 1:4] - state.gyro_bias) / _BLURRING_RATE) ** 2
        noise = blur * self.noise.fix_scale**2 * fix.passing
        innovation = miss, spread + noise
        self._note(state, steps, fix, miss / np.sqrt((spread + noise).diagonal()))
        after_blind = self._blind_s(state) > _BLIND_SPELL_S
        finding, miss, noise = self._examine(fix, miss, spread, noise, after_blind)
        decision, self.standing = self.standing.next(finding, after_blind)
        sign, fused = self.accel_sign, decision is Decision.FUSE
        if sign.weigh(fix.camera_from_valve, noise, innovation, self.camera_from_imu, fused):
            self.imu.gains[3:] = sign.sign
            steps, self._stress = steps * np.repeat([1, -1], [4, 3]), 1.0
            decision, self.standing = Standing().next(finding)
        result: Fix | Rejected = fix
        match decision:
            case Decision.FUSE:
                result = self._fuse(kalman.correct(state, slope, miss, noise), fix)
            case Decision.REFUSE:
                self._state, self._refused_miss = state, miss
                result = self.trusted(state) or CONFLICT
            case Decision.OVERRULE:
                heir = self.standing.mode is Mode.RESTARTING
                sign.reopen()
                self._start(state.time_ns, fix, steps, state if heir else None)
            case _:
                self._start(state.time_ns, fix, steps)
        return Outcome(decision, result, innovation, finding is Finding.CONFLICTS)

    def _examine(
        self, fix: Fix, miss: Array, spread: Array, noise: Array, after_blind: bool
    ) -> tuple[Finding, Array, Array]:
        """Return how the fix compares, and its miss and its noise as the LSTM has amended them."""
        metres, radians = norm(miss.reshape(2, 3))
        far = bool(metres > _CONFLICT[0] or radians > _CONFLICT[1])
        self._conflicts = (self._conflicts + 1) * far
        chi2 = float(miss @ np.linalg.solve(spread + noise, miss))
        # The LSTM judges only fixes that are in doubt, or that end a blind spell. It would misjudge
        # water that it has not seen; and when conflicts last, it is the filter that may be wrong.
        if (chi2 > _DOUBT_CHI2 or after_blind) and self._conflicts < 2:
            advice = self.consult()
            miss = miss - advice[lstm.FIX_BIAS] * np.sqrt(fix.passing.diagonal())
            scale = np.exp(advice[lstm.FIX_LOG_SCALE])
            noise = noise * scale * scale[:, None]
            chi2 = float(miss @ np.linalg.solve(spread + noise, miss))
        self._stress = min(max(self._stress * (min(chi2, 90) / 12) ** 0.15, 1.0), 1e4)
        if chi2 <= _GATE_CHI2:
            return Finding.AGREES, miss, noise
        return Finding.CONFLICTS if far else Finding.MISSES, miss, noise

    def _fuse(self, state: kalman.State, fix: Fix) -> Fix | Rejected:
        self._accept(state, fix)
        if self.standing.mode is Mode.STARTING:
            return fix  # The IMU has yet to show that it is sound.
        fused = self._report(state)
        left = fix.camera_from_valve.minus(fused.camera_from_valve)
        if left @ np.linalg.solve(fix.passing, left) > _DISOWNED_CHI2:
            # The fix has counted for next to nothing, so this image does not bear the pose out.
            fused = replace(fused, covariance=fused.covariance + np.outer(left, left))
            return fused if self._allowed(fused) and self._limits.max_coast_s else CONFLICT
        if self._limits.allow(fix.covariance) and not self._allowed(fused):
            return CONFLICT  # The LSTM has disowned the fix, and the filter knows no better.
        return replace(fix, camera_from_valve=fused.camera_from_valve, covariance=fused.covariance)

    def _coast(self, state: kalman.State, seen: Rejected, steps: Array) -> Outcome:
        self._note(state, steps, None, np.zeros(6))
        if (advice := self.consult()).any():
            velocity, slope = kalman.observe_velocity(state)
            told = self._last_fix.velocity + lstm.VELOCITY_UNIT * advice[lstm.VELOCITY_CHANGE]
            sigma = lstm.VELOCITY_SIGMA * np.exp(advice[lstm.VELOCITY_LOG_SCALE])
            noise = np.diag(sigma**2 * _ADVICE_LASTS_S / steps[:, 0].sum())
            state = kalman.correct(state, slope, told - velocity, noise)
        self._state = state
        decision, self.standing = self.standing.next(Finding.NO_FIX)
        if self._blind_s(state) > max(_LONGEST_BLIND_S, self._limits.max_coast_s):
            self.forget()
        if self._bridged and _spread(self._bridged) > _spread(state):
            self._bridged = None
        return Outcome(decision, self.trusted(self._bridged or state) or seen)

    def _report(self, state: kalman.State) -> Fix:
        pose, slope = kalman.observe(state, self.camera_from_imu)
        covariance = slope @ state.covariance @ slope.T + self._unseen(slope, state)
        return Fix(pose, covariance, coasted=True)

    def _unseen(self, slope: Array, state: kalman.State) -> Array:
        """Return the covariance of camera_from_valve that the filter knows nothing of."""
        if state.time_ns == self._last_fix.time_ns:
            return self._last_fix.lasting
        lever = self.lever_error @ self.camera_from_imu.rotation
        swing = (state.valve_from_imu.rotation - self._last_fix.rotation) @ lever
        shifts = np.array([swing, self.accel_sign.doubt(state)]) @ slope[:, kalman.POSITION].T
        misses = np.vstack([self._refused_miss, shifts])
        faked = min(self._blind_s(state) / _LENS_DRIFT_S, _MOST_LENS_DRIFT) ** 2
        return self._last_fix.lasting + misses.T @ misses + faked * self._lens_covariance

    def _allowed(self, report: Fix) -> bool:
        return self._limits.allow(report.covariance, self._limits.coast_slack)

    def trusted(self, state: kalman.State) -> Fix | None:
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
    def best(self) -> kalman.State | None:
        """The state at the last frame."""
        return self._bridged or self._state

    def pose_covariance(self, state: kalman.State) -> Array:
        """Return the whole covariance of valve_from_imu, with what the filter cannot see."""
        unseen = self._unseen(kalman.observe(state, self.camera_from_imu)[1], state)
        unseen = kalman.into_state(state, self.camera_from_imu, unseen)
        return state.covariance[kalman.POSE, kalman.POSE] + unseen


def _spread(state: kalman.State) -> float:
    return float(state.covariance[kalman.POSITION, kalman.POSITION].trace())
