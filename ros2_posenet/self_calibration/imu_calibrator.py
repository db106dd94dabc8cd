"""Keeps the camera's delay, the mount and the gyro's unit in line with what the images show."""

import math
from collections import deque

import numpy as np

from ros2_posenet.config.self_calibration import ImuConfig
from ros2_posenet.fusion.imu_buffer import ImuBuffer
from ros2_posenet.geometry.pose import log_rotation
from ros2_posenet.localization.results import Fix
from ros2_posenet.self_calibration.cadence import Cadence
from ros2_posenet.self_calibration.expected_error import ExpectedError
from ros2_posenet.self_calibration.gyro_fit import Alignment, GyroFit, Spans, fit_gyro
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.stamps import is_due

CALIBRATING = "the rig's delay or mount is wrong; move the vehicle, so that it can be measured"
STILL_GYRO = 'the gyro reads next to nothing while the camera turns'
DISAGREE = (
    "no delay, mount or unit makes the gyro turn as the camera does; check the IMU's topic and "
    'the stamps of both, or leave the IMU out'
)


class ImuCalibrator:
    def __init__(
        self, given: Alignment, imu: ImuBuffer, gyro_noise: float, config: ImuConfig
    ) -> None:
        self._config = config
        self._imu = imu
        self._gyro_noise = gyro_noise
        self.given = self.in_use = self._proven = given
        self._search_s = (
            min(given.delay_s, 0) + config.earliest_s,
            max(given.delay_s, 0) + config.latest_s,
        )
        self._fixes = deque[tuple[int, Array, float]]()  # Stamp, rotation and its variance.
        self._checked_ns = 0
        self._fault = ''
        # Whether what is in use was rejected, and nothing usable has been found since.
        self._refuted = False
        self._cadence = Cadence(config.cadence)
        self._slipped = False  # Whether the stamps have left their beat since the last proof.
        self._doubt = config.doubt
        self._delay = ExpectedError(config.delay_sigma, config.unresolved, config)
        self._mount = ExpectedError(config.mount_sigma, 0.0, config)

    @property
    def delay_error(self) -> float:
        """The expected error of the delay in use, in seconds."""
        return self._delay.error

    @property
    def stamp_error(self) -> float:
        """The same for one image, whose stamp may jitter."""
        return math.hypot(self._delay.error, self._cadence.jitter_s)

    @property
    def mount_error(self) -> float:
        """Likewise, in radians."""
        return self._mount.error

    @property
    def confirmed(self) -> bool:
        return self._within(self._config.confirmed)

    @property
    def checkable(self) -> bool:
        return self._fault != STILL_GYRO

    def _within(self, limits: tuple[float, float]) -> bool:
        return self.delay_error < limits[0] and self.mount_error < limits[1]

    @property
    def fault(self) -> str:
        """Why the IMU cannot be used; empty if it can."""
        return self._fault or CALIBRATING * self._refuted

    def doubt(self) -> None:
        """Something has changed, so that what was seen before tells nothing."""
        self._fixes.clear()
        if self._fault != DISAGREE:  # That one stands until some account is proven.
            self._fault = ''
        self._doubt = self._config.doubt_after_change
        self._delay.reopen(self._doubt)
        self._mount.reopen(self._doubt)

    def add_stamp(self, stamp_ns: int) -> None:
        """Take the stamp of every image, with or without a fix."""
        if slip_s := self._cadence.add(stamp_ns):
            self._fixes.clear()
            self._doubt = self._config.doubt_after_change
            self._slipped = True
            self._delay.widen_to(math.hypot(self.delay_error, slip_s))

    def add(self, stamp_ns: int, fix: Fix) -> None:
        """Take a fix. Until all is confirmed it is checked at once, since its pose is at stake."""
        fixes = self._fixes
        window_ns = 1e9 * self._config.window_s
        if fixes and stamp_ns <= fixes[-1][0]:
            if fixes[-1][0] - stamp_ns < 1e9 * self._config.rewind_s:
                return
            fixes.clear()
        variance = sum(fix.random_covariance.diagonal()[3:].tolist()) / 3
        fixes.append((stamp_ns, fix.camera_from_valve.rotation, variance))
        while stamp_ns - fixes[0][0] > window_ns:
            fixes.popleft()
        young = stamp_ns - fixes[0][0] < 1e9 * self._config.enough_spans * self._config.span_s
        if not self.confirmed and (young or self._due(self._config.check_s[0])):
            self._check()

    def prepare(self) -> None:
        """Do the work between two frames."""
        if self._due(self._config.check_s[1]):
            self._check()

    def _due(self, period_s: float) -> bool:
        return bool(self._fixes) and is_due(self._fixes[-1][0], self._checked_ns, period_s)

    def _check(self) -> None:
        now_ns = self._checked_ns = self._fixes[-1][0]
        times, gyro = self._imu.recent_gyro()
        imu_s = (times - now_ns) / 1e9
        if len(times) < 2 or (spans := self._spans(now_ns, imu_s)) is None:
            return
        for _ in range(2):  # The grid is fine only about the delay in use.
            before = self.in_use
            fit = fit_gyro(spans, (imu_s, gyro), before, self._doubt, self._search_s, self._config)
            count, among = self._config.changed_spans
            outliers_s = spans.end_s[-among:][fit.outliers[-among:]]
            if len(outliers_s) >= count:
                self._forget_until(now_ns + 1e9 * outliers_s[0])
                return
            self._apply_fit(fit, spans.end_s - spans.start_s)
            self._refuted &= not self._within(self._config.usable)
            if self.in_use is before:
                return

    def _forget_until(self, stamp_ns: float) -> None:
        later = [fix for fix in self._fixes if fix[0] > stamp_ns]
        self.doubt()
        self._fixes.extend(later)
        if later:
            self._check()

    def _spans(self, now_ns: int, imu_s: Array) -> Spans | None:
        config = self._config
        stamps, rotations, variances = map(np.array, zip(*self._fixes, strict=True))
        time_s = (stamps - now_ns) / 1e9
        # Long delays reach back before the gyro's first sample, where its reading is only held.
        # So the oldest fixes are left out, but only as far as they can be spared.
        first_s = np.clip(
            time_s[-1] - config.shortest_window_s,
            imu_s[0] + self.in_use.delay_s - config.held_s,
            imu_s[0] + self._search_s[1],
        )
        last_s = imu_s[-1] + self.in_use.delay_s + config.held_s
        index = np.flatnonzero((time_s >= first_s) & (time_s <= last_s))
        if len(index) < 2:
            return None
        step_s = float(np.median(np.diff(time_s[index])))
        stride = max(min(round(config.span_s / step_s), len(index) // config.enough_spans), 1)
        knots = index[::-stride][::-1]
        seconds = np.diff(time_s[knots])
        whole = seconds < config.max_span_ratio * config.span_s
        start = knots[:-1][whole]
        end = knots[1:][whole]
        if not whole.any():
            return None
        turns = log_rotation(rotations[start] @ rotations[end].transpose(0, 2, 1))
        noise = variances[start] + variances[end] + self._gyro_noise**2 * seconds[whole]
        noise += 2 / 3 * (self._cadence.jitter_s * norm(turns) / seconds[whole]) ** 2
        return Spans(time_s[start], time_s[end], turns, noise)

    def _apply_fit(self, fit: GyroFit, spans_s: Array) -> None:
        config = self._config
        used = self.in_use
        best = fit.best
        if fit.at_rest:
            if (
                spans_s.sum() > config.rest_s and not self._refuted
            ):  # Then neither can do much harm.
                self._delay.relax()
                self._mount.relax()
            return
        telling = fit.turning and len(spans_s) >= config.min_spans
        if telling and fit.clearly_missed > config.missed[0]:
            self._delay.reopen(config.doubt_after_change)  # The fit's own errors are void.
            self._mount.reopen(config.doubt_after_change)
            if fit.clearly_missed > config.missed[1] or self._fault:
                self._fault = STILL_GYRO if fit.gyro_still and used.gyro_scale == 1 else DISAGREE
            return
        explained = telling and fit.missed < config.missed[0]
        # A short stretch of smooth motion fits some pair of a delay and a mount by chance.
        proving = explained and spans_s.sum() >= config.proving_s
        if proving:
            self._fault = ''
            self._proven = used
            self._slipped = False
        new_delay = self._delay.weigh(fit.delay_chance, fit.delay_error, self._doubt)
        new_mount = self._mount.weigh(fit.mount_chance, fit.mount_error, self._doubt)
        if self._fault or not explained:
            return
        chance = min(fit.delay_chance, fit.mount_chance, fit.scale_chance)
        under_suspicion = self._refuted or self._slipped
        if chance > config.rejected_early and not (proving or under_suspicion):
            return
        if chance < config.rejected:
            self._doubt = config.doubt_after_change
            self._refuted = True
        found = Alignment(
            best.delay_s if new_delay else used.delay_s,
            best.camera_from_imu if new_mount else used.camera_from_imu,
            best.gyro_scale if new_mount else fit.unturned_scale,
        )
        if not proving and self._far_fetched(found):
            return
        if new_delay:
            self._delay.measured(fit.delay_error[1])
        if new_mount:
            self._mount.measured(fit.mount_error[1])
        if new_delay or new_mount or found.gyro_scale != used.gyro_scale:
            self.in_use = found

    def _far_fetched(self, found: Alignment) -> bool:
        """Tell whether the mount has changed grossly, or together with the delay."""
        turn = norm(log_rotation(found.camera_from_imu @ self._proven.camera_from_imu.T))
        delay_s, radians = self._config.usable
        delayed = abs(found.delay_s - self._proven.delay_s) > delay_s
        mirrored = found.gyro_scale * self._proven.gyro_scale < 0
        return mirrored or bool(turn > (radians if delayed else self._config.largest_tilt))
