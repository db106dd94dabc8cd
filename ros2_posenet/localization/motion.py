"""How the valve moves in the camera, from the last few fixes. It needs no IMU."""

from dataclasses import dataclass

import numpy as np

from ros2_posenet.config.localization import DEFAULT_LOCALIZATION, MotionConfig
from ros2_posenet.geometry.covariance import camera_lever
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.results import Fix
from ros2_posenet.util.arrays import Array


@dataclass(frozen=True, eq=False)
class Twist:
    """The rate of camera_from_valve, as geometry.shutter defines it."""

    mean: Array
    covariance: Array
    prior: Array  # The covariance of a twist of which nothing is known.

    @property
    def second_moment(self) -> Array:
        return self.covariance + self.mean[:, None] * self.mean


@dataclass(frozen=True, eq=False)
class _Step:
    seconds: float
    rate: Array


class Motion:
    """Times are the images' stamps. Call `add` for each fix, and then read the rest."""

    def __init__(self, config: MotionConfig = DEFAULT_LOCALIZATION.motion) -> None:
        self._config = config
        self._usual_variances = np.repeat(config.usual_speed, 3) ** 2
        self._unfelt_variances = np.repeat(config.unfelt_speed, 3) ** 2
        self._stamp_ns: int | None = None  # This, the pose and the noise are the last fix's.
        self._pose = Pose.identity()
        self._noise = np.zeros((6, 6))
        self._steps: list[_Step] = []
        self._swerve_variance = np.zeros(3)  # Of the position, about constant velocity.
        self._swerves = 0
        self.leap_m = 0.0
        """How far the valve is from where it was heading, if that is far more than of late."""

    @property
    def steps(self) -> int:
        """How many steps without a gap led to the last fix, up to two."""
        return len(self._steps)

    def _seconds_to(self, stamp_ns: int) -> float | None:
        if self._stamp_ns is None:
            return None
        seconds = (stamp_ns - self._stamp_ns) / 1e9
        return seconds if 0 < seconds <= self._config.max_step_s else None

    def expected(self, stamp_ns: int) -> Array | None:
        """Return the twist of a frame that is about to be looked at, if there is any telling."""
        return self._steps[-1].rate if self._steps and self._seconds_to(stamp_ns) else None

    def add(self, stamp_ns: int, fix: Fix) -> None:
        earlier = self._steps[-1:]
        self._steps = []
        if seconds := self._seconds_to(stamp_ns):
            rate = fix.camera_from_valve.minus(self._pose) / seconds
            if rate[3:] @ rate[3:] < self._config.max_turn_rate**2:
                self._steps = [*earlier, _Step(seconds, rate)]
        self._stamp_ns = stamp_ns
        self._pose = fix.camera_from_valve
        self._noise = fix.random_covariance
        self.leap_m = self._measure_leap() if self.steps > 1 else 0.0

    def _measure_leap(self) -> float:
        config = self._config
        earlier, last = self._steps
        swerve2 = ((last.rate - earlier.rate)[:3] * last.seconds) ** 2
        limit2 = config.leap_sigmas**2 * (self._swerve_variance + self._noise.diagonal()[:3])
        learned = self._swerves >= config.min_leap_frames
        self._swerves = min(self._swerves + 1, config.leap_memory)
        counted2 = np.minimum(swerve2, limit2) if learned else swerve2
        self._swerve_variance += (counted2 - self._swerve_variance) / self._swerves
        return float(np.sqrt(swerve2.sum())) if learned and (swerve2 > limit2).any() else 0.0

    def shift(self, delta: Array) -> None:
        """Move the last fix, as a change of the lens in use will move the next."""
        self._pose = self._pose.plus(delta)

    def forget_steps(self) -> None:
        """Take the last step for a fault, and not for motion."""
        self._steps = []

    def prior(self, camera_from_valve: Pose, turn_rate: Array | None = None) -> Twist:
        """Return the twist without any fix. `turn_rate` is the camera's, if a gyro tells that."""
        lever = camera_lever(camera_from_valve)
        usual = lever * self._usual_variances @ lever.T
        if turn_rate is None:
            return Twist(np.zeros(6), usual, usual)
        return Twist(lever[:, 3:] @ -turn_rate, lever * self._unfelt_variances @ lever.T, usual)

    def twist(self) -> Twist:
        """Return the twist at the last fix."""
        unknown = self.prior(self._pose)
        if not self._steps:
            return unknown
        last = self._steps[-1]
        noise = 2 * self._noise / last.seconds**2
        # A step's rate is that of its middle. The rest is what has been gained since.
        if self.steps == 1:
            gained_share = self._config.usual_acceleration * last.seconds / 2
            return Twist(last.rate, noise + unknown.prior * gained_share**2, unknown.prior)
        earlier = self._steps[0]
        gained = (last.rate - earlier.rate) * (last.seconds / (last.seconds + earlier.seconds))
        return Twist(last.rate + gained, 3 * noise + gained[:, None] * gained / 4, unknown.prior)

    def travel_covariance(self, twist: Twist, seconds: float) -> Array:
        """Return the second moment of how far the pose moves in so long a time."""
        # Weak fixes give a twist that is mostly their noise, and no vehicle is as fast as that.
        usual = sum(twist.prior.diagonal()[:3].tolist())
        noise = sum(twist.covariance.diagonal()[:3].tolist())
        now = twist.second_moment * min(usual / noise, 1)
        gained = twist.prior * min(self._config.usual_acceleration * seconds, 1) ** 2
        return seconds**2 * (now + gained)
