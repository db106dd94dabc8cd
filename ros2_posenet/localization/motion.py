"""How the valve moves in the camera, from the last few fixes. It needs no IMU."""

from dataclasses import dataclass

import numpy as np

from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.results import Fix
from ros2_posenet.model.uncertainty import camera_lever
from ros2_posenet.util.arrays import Array

_LONGEST_STEP_S = 0.35  # Fixes further apart tell nothing of the motion at either.
_USUAL_SPEED = np.repeat([0.08, 0.1], 3)  # Of a vehicle at work: m/s and rad/s, on each axis.
_UNFELT_SPEED = np.repeat([0.08, 0.03], 3)  # A gyro leaves open the travel and its own bias.
_USUAL_CHANGE = 3.0  # Times the usual speed, in a second.
_FASTEST_TURN = 4.0  # rad/s. Pictures that lie further apart are unrelated.
_LEAP_SIGMAS = 5.0
_LEAP_MEMORY = 20  # Frames.


@dataclass(frozen=True, eq=False)
class Twist:
    """The rate of camera_from_valve, as geometry.shutter defines it."""

    mean: Array
    covariance: Array
    usual: Array  # The second moment of a twist of which nothing is known.

    @staticmethod
    def unknown(camera_from_valve: Pose, turning: Array | None = None) -> Twist:
        """`turning` is the camera's own rate of turn, if a gyro tells that."""
        lever = camera_lever(camera_from_valve)
        usual = lever * _USUAL_SPEED**2 @ lever.T
        if turning is None:
            return Twist(np.zeros(6), usual, usual)
        return Twist(lever[:, 3:] @ -turning, lever * _UNFELT_SPEED**2 @ lever.T, usual)

    @property
    def second_moment(self) -> Array:
        return self.covariance + self.mean[:, None] * self.mean

    def over(self, seconds: float) -> Array:
        """Return the second moment of the mean twist over so long a time from now."""
        # Weak fixes give a twist that is mostly their noise, and no vehicle is as fast as that.
        usual = sum(self.usual.diagonal()[:3].tolist())
        noise = sum(self.covariance.diagonal()[:3].tolist())
        moment = self.second_moment * min(usual / noise, 1)
        return moment + self.usual * min(_USUAL_CHANGE * seconds, 1) ** 2


class Motion:
    """Times are the images' stamps. Call `add` for each fix, and then read the rest."""

    def __init__(self) -> None:
        self._last: tuple[int, Pose] | None = None
        self._rates: list[tuple[float, Array]] = []  # The seconds and rate of the last steps.
        self._noise = np.zeros((6, 6))
        self._swerve2 = np.zeros(3)
        self._swerves = 0
        self.leap_m = 0.0
        """How far the valve is from where it was heading, if that is far more than of late."""

    @property
    def steps(self) -> int:
        """How many steps without a gap led to the last fix, up to two."""
        return len(self._rates)

    def _seconds_to(self, stamp_ns: int) -> float | None:
        seconds = (stamp_ns - self._last[0]) / 1e9 if self._last else 0.0
        return seconds if 0 < seconds <= _LONGEST_STEP_S else None

    def expected(self, stamp_ns: int) -> Array | None:
        """Return the twist of a frame that is about to be looked at, if there is any telling."""
        return self._rates[-1][1] if self._rates and self._seconds_to(stamp_ns) else None

    def add(self, stamp_ns: int, fix: Fix) -> None:
        pose = fix.camera_from_valve
        seconds = self._seconds_to(stamp_ns)
        earlier = self._rates[-1:]
        self._rates = []
        if seconds and self._last:
            rate = pose.minus(self._last[1]) / seconds
            if rate[3:] @ rate[3:] < _FASTEST_TURN**2:
                self._rates = [*earlier, (seconds, rate)]
        self._last = (stamp_ns, pose)
        self._noise = fix.random_covariance
        self.leap_m = self._leap() if len(self._rates) > 1 else 0.0

    def _leap(self) -> float:
        (_, before), (seconds, rate) = self._rates[-2:]
        swerve2 = ((rate - before)[:3] * seconds) ** 2
        limit2 = _LEAP_SIGMAS**2 * (self._swerve2 + self._noise.diagonal()[:3])
        known = self._swerves >= _LEAP_MEMORY / 4
        self._swerves = min(self._swerves + 1, _LEAP_MEMORY)
        counted2 = np.minimum(swerve2, limit2) if known else swerve2
        self._swerve2 += (counted2 - self._swerve2) / self._swerves
        return float(np.sqrt(swerve2.sum())) if known and (swerve2 > limit2).any() else 0.0

    def shift(self, delta: Array) -> None:
        """Move the last fix, as a change of the lens in use will move the next."""
        if self._last:
            self._last = self._last[0], self._last[1].plus(delta)

    def forget_steps(self) -> None:
        """Take the last step for a fault, and not for motion."""
        self._rates = []

    def twist(self) -> Twist:
        """Return the twist at the last fix."""
        assert self._last
        unknown = Twist.unknown(self._last[1])
        if not self._rates:
            return unknown
        usual = unknown.usual
        seconds, rate = self._rates[-1]
        noise = 2 * self._noise / seconds**2
        if len(self._rates) == 1:
            return Twist(rate, noise + usual * (_USUAL_CHANGE * seconds / 2) ** 2, usual)
        earlier_s, earlier = self._rates[-2]
        gained = (rate - earlier) * (seconds / (seconds + earlier_s))  # Since the step's middle.
        return Twist(rate + gained, 3 * noise + gained[:, None] * gained / 4, usual)
