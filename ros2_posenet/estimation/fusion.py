"""Decides what the filter believes: when it starts, which fixes it takes, and when it is lost."""

from dataclasses import replace

import numpy as np

from ros2_posenet.core.arrays import Array, norm
from ros2_posenet.core.pose import Pose
from ros2_posenet.estimation import advisor as lstm
from ros2_posenet.estimation import filter as kalman
from ros2_posenet.estimation.bridge import Bridge, Picture
from ros2_posenet.estimation.gyro_check import GyroCheck
from ros2_posenet.estimation.imu_buffer import ImuBuffer
from ros2_posenet.estimation.limits import Limits
from ros2_posenet.estimation.results import Fix, Rejected


def too_uncertain(c,s=1.0):
    return not Limits().allow(c,s)

_GATE_CHI2 = 45.0  # Far out, for six degrees of freedom: real errors have heavy tails.
_DOUBT_CHI2 = 16.8  # Passes 99% of sound fixes.
_CONFLICT = (0.02, 0.035)  # Metres and radians. This far apart, the fix or the filter is wrong.
_BLURRING_RATE = 0.25  # rad/s. In a fast turn, fixes err alike from frame to frame.
_SETTLED_FIXES, _PROVEN_FIXES = 3, 8
_MAX_FRAME_GAP_NS = 1_000_000_000
_COASTING_SLACK = 4 / 3  # Drift has lighter tails than vision's errors.
_BLIND_SPELL_S, _MAX_BLIND_S = 0.3, 10.0
_ADVICE_LASTS_S = 2.0  # The LSTM's velocity errs alike for about this long.
_REPEATED_SHARE = 0.25  # Of a frame's own variance. Similar views err alike, and never average out.
CONFLICT = Rejected('the fix and the IMU conflict')
NO_IMU = 'no IMU samples at the time of the images'
WRONG_MOUNT = 'the gyro and the camera disagree; check vehicle_from_imu and the camera tilt'


class Fusion:
    """Times are those of capture. Whenever the IMU cannot help, fixes pass through unchanged."""

    def __init__(
        self, camera_from_imu: Pose, noise: kalman.FilterNoise, advisor: lstm.Advisor | None = None
    ) -> None:
        self._camera_from_imu, self.noise, self._advisor = camera_from_imu, noise, advisor
        self._variances = noise.variances
        self.imu = ImuBuffer()
        self._gyro_check = GyroCheck(camera_from_imu.rotation)
        self._previous_ns = -(2**62)
        self._previous: Fix | Rejected | None = None
        self._state: kalman.State | None = None
        self._picture: Picture | None = None
        self._bridge: Bridge | None = None
        self._bridged: kalman.State | None = None  # Stands in for the state, where it is better.
        self._expected: tuple[int, Array | None, kalman.State | None] | None = None
        self._moment: lstm.Moment | None = None
        self._stress = 1.0  # Raises the process noise while fixes keep surprising.
        self.vision_only = ''  # Why, if so.
        self.innovation: tuple[Array, Array] | None = None  # The last, with its covariance.

    def _carry(self, time_ns: int) -> tuple[Array | None, kalman.State | None]:
        """Return the IMU's steps since the last frame, and the state that they lead to."""
        if self._expected is None or self._expected[0] != time_ns:
            unbroken = self._follows(time_ns)
            steps = self.imu.steps(self._previous_ns if unbroken else time_ns - 10**8, time_ns)
            state = self._state if unbroken else None
            if state and steps is not None:
                state = self.propagate(state, time_ns, steps)[0]
            self._expected = time_ns, steps, state
        return self._expected[1:]

    def _follows(self, time_ns: int) -> bool:
        return 0 < time_ns - self._previous_ns <= _MAX_FRAME_GAP_NS

    def expect(self, time_ns: int) -> Pose | None:
        """Return camera_from_valve for the frame about to be added, if the last had a fix."""
        steps, state = self._carry(time_ns)
        if steps is None or state is None or self._fixed_ns != self._previous_ns:
            return None
        settled = self._accepted >= _SETTLED_FIXES
        return self._camera_from_imu @ state.valve_from_imu.inverse() if settled else None

    def add_frame(
        self, time_ns: int, seen: Fix | Rejected, picture: Picture | None = None
    ) -> Fix | Rejected:
        """With pictures, corners of the scene steady the pose while the valve is out of view."""
        self.consult()
        (steps, state), before, earlier = self._carry(time_ns), self._previous, self._picture
        self.innovation = self._expected = None
        if -_MAX_FRAME_GAP_NS < time_ns - self._previous_ns <= 0:
            return seen  # Out of order: the filter has moved on.
        unbroken = self._follows(time_ns)
        self._previous_ns, self._previous, self._picture = time_ns, seen, picture
        if steps is not None and unbroken and isinstance(before, Fix) and isinstance(seen, Fix):
            self._gyro_check.add(before, seen, steps)
        self.vision_only = NO_IMU if steps is None else WRONG_MOUNT * self._gyro_check.disagrees
        if steps is None or self.vision_only:
            self._state = self._bridged = None
            return seen
        if state is None or self._state is None:
            return self._start(time_ns, seen, steps)
        if isinstance(seen, Fix):
            if self._bridged:
                state = self.propagate(self._bridged, time_ns, steps)[0]
            self._bridge = self._bridged = None
        elif picture and earlier and self._accepted >= _PROVEN_FIXES:
            self._cross(self._state, time_ns, steps, earlier, picture)
        return self._update(state, seen, steps)

    def consult(self) -> Array:
        """Tell the LSTM of the last frame, if that is still due. Few poses wait for its advice."""
        moment, self._moment = self._moment, None
        return self._advisor.advise(moment) if self._advisor and moment else np.zeros(lstm.OUTPUTS)

    def forget(self) -> None:
        """Drop the pose, which was wrong. The next fix starts the filter again."""
        self._state = self._expected = None

    def _cross(
        self, start: kalman.State, time_ns: int, steps: Array, earlier: Picture, picture: Picture
    ) -> None:
        self._bridge = bridge = self._bridge or Bridge(start, earlier, self._camera_from_imu)
        self._bridged = bridge.add(*self.propagate(bridge.prior, time_ns, steps), picture)

    def _start(
        self, time_ns: int, seen: Fix | Rejected, steps: Array, old: kalman.State | None = None
    ) -> Fix | Rejected:
        self.consult()
        self._state = self._bridge = self._bridged = None
        if isinstance(seen, Fix):
            pose, accel = seen.camera_from_valve, steps[:, 4:].mean(0)
            state = kalman.start(time_ns, pose, seen.passing, self._camera_from_imu, accel)
            self._accepted, self._conflicts, self._heir = 0, 0, old is not None
            self._accept(kalman.inherit(state, old) if old else state, seen)
            if self._advisor:
                self._advisor.reset()
        return seen

    def _accept(self, state: kalman.State, fix: Fix) -> None:
        self._state, self._fixed_ns, self._refused = state, state.time_ns, 0
        self._accepted += 1
        self._last_velocity = kalman.observe_velocity(state)[0]
        self._lasting = _REPEATED_SHARE * fix.passing + fix.lasting

    def propagate(
        self, state: kalman.State, time_ns: int, steps: Array
    ) -> tuple[kalman.State, Array]:
        # Past the newest sample the readings are held, which is a guess.
        held_s = max(time_ns - (self.imu.newest_ns or time_ns), 0) / 1e9
        variances = self._variances * (self._stress + (held_s / 0.03) ** 3)
        return kalman.propagate(state, time_ns, steps, variances)

    def _update(self, state: kalman.State, seen: Fix | Rejected, steps: Array) -> Fix | Rejected:
        fix = seen if isinstance(seen, Fix) else None
        blind_s = (state.time_ns - self._fixed_ns) / 1e9
        predicted, slope = kalman.observe(state, self._camera_from_imu)
        spread, surprise = slope @ state.covariance @ slope.T, np.zeros(6)
        if fix:
            miss = fix.camera_from_valve.minus(predicted)
            blur = 1 + (norm(steps[-1, 1:4] - state.gyro_bias) / _BLURRING_RATE) ** 2
            noise = blur * self.noise.fix_scale**2 * fix.passing
            self.innovation = miss, spread + noise
            surprise = miss / np.sqrt((spread + noise).diagonal())
        self._moment = lstm.Moment(state, steps, fix, surprise, blind_s, self._last_velocity)
        if isinstance(seen, Rejected):
            return self._coast(state, self.consult(), steps, blind_s) or seen

        metres, radians = norm(miss.reshape(2, 3))
        conflict = metres > _CONFLICT[0] or radians > _CONFLICT[1]
        chi2 = float(miss @ np.linalg.solve(spread + noise, miss))
        self._conflicts = (self._conflicts + 1) * bool(conflict)
        # The LSTM judges only fixes that are in doubt, or that end a blind spell. It would misjudge
        # water that it has not seen; and when conflicts last, it is the filter that may be wrong.
        if (chi2 > _DOUBT_CHI2 or blind_s > _BLIND_SPELL_S) and self._conflicts < 2:
            advice = self.consult()
            miss = miss - advice[lstm.FIX_BIAS] * np.sqrt(seen.passing.diagonal())
            scale = np.exp(advice[lstm.FIX_LOG_SCALE])
            noise = noise * scale * scale[:, None]
            chi2 = float(miss @ np.linalg.solve(spread + noise, miss))
        self._stress = min(max(self._stress * (min(chi2, 90) / 12) ** 0.15, 1.0), 1e4)
        if chi2 > _GATE_CHI2:
            self._state, self._refused = state, self._refused + 1
            proven = self._accepted >= _PROVEN_FIXES
            if not (proven or self._heir) or self._refused > (1 if blind_s > _BLIND_SPELL_S else 2):
                # Vision has the better case. The biases stay, unless they may be the cause.
                sound = proven and (conflict or blind_s > _BLIND_SPELL_S)
                return self._start(state.time_ns, seen, steps, state if sound else None)
            report = self._report(state)
            return CONFLICT if conflict or too_uncertain(report.covariance) else report
        state = kalman.correct(state, slope, miss, noise)
        self._accept(state, seen)
        fused = self._report(state)
        if too_uncertain(fused.covariance, _COASTING_SLACK) and not too_uncertain(seen.covariance):
            return CONFLICT  # The LSTM has disowned the fix, and the filter knows no better.
        return replace(seen, camera_from_valve=fused.camera_from_valve, covariance=fused.covariance)

    def _coast(
        self, state: kalman.State, advice: Array, steps: Array, blind_s: float
    ) -> Fix | None:
        if advice.any():
            velocity, slope = kalman.observe_velocity(state)
            told = self._last_velocity + lstm.VELOCITY_UNIT * advice[lstm.VELOCITY_CHANGE]
            sigma = lstm.VELOCITY_SIGMA * np.exp(advice[lstm.VELOCITY_LOG_SCALE])
            noise = np.diag(sigma**2 * _ADVICE_LASTS_S / steps[:, 0].sum())
            state = kalman.correct(state, slope, told - velocity, noise)
        self._state = state if blind_s < _MAX_BLIND_S else None
        if self._bridged and _spread(self._bridged) > _spread(state):
            self._bridged = None
        return self.trusted(self._bridged or state)

    def _report(self, state: kalman.State) -> Fix:
        pose, slope = kalman.observe(state, self._camera_from_imu)
        return Fix(pose, slope @ state.covariance @ slope.T + self._lasting, coasted=True)

    def trusted(self, state: kalman.State) -> Fix | None:
        """Return the pose of a state that no fix vouches for, if it may be published."""
        if state.time_ns - self._fixed_ns > _MAX_BLIND_S * 1e9:
            return None
        if self._accepted < _PROVEN_FIXES or (self._refused and self._conflicts):
            return None
        report = self._report(state)
        return None if too_uncertain(report.covariance, _COASTING_SLACK) else report

    @property
    def best(self) -> kalman.State | None:
        """The state at the last frame."""
        return self._state and (self._bridged or self._state)

    def pose_covariance(self, state: kalman.State) -> Array:
        """Return the whole covariance of valve_from_imu, with what the filter cannot see."""
        lasting = kalman.into_state(state, self._camera_from_imu, self._lasting)
        return state.covariance[kalman.POSE, kalman.POSE] + lasting


def _spread(state: kalman.State) -> float:
    return float(state.covariance[kalman.POSITION, kalman.POSITION].trace())
