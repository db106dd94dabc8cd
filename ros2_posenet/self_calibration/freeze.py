"""Notices a picture that has frozen, although it is encoded anew or has a clock drawn on it.

A vehicle cannot stop dead between two frames, nor hold its picture still while its gyro turns.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from ros2_posenet.config.self_calibration import FreezeConfig
from ros2_posenet.fusion.imu_buffer import ImuBuffer
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.robust import upper_median
from ros2_posenet.localization.results import Correspondences
from ros2_posenet.util.arrays import norm
from ros2_posenet.util.stamps import seconds_to_ns

_POINT_KEY = np.sqrt([1.0, 2.0, 3.0])  # Gives each of a map's points a number of its own.
_SAME_KEY = 1e-12


@dataclass(eq=False)
class _Standing:
    """The picture that all frames since some moment have shown."""

    since_ns: int
    camera_from_valve: Pose
    matches: Correspondences
    stopped_dead: bool = False
    gyro_turned: bool = False
    rematches: int = 0

    @property
    def frozen(self) -> bool:
        return self.stopped_dead or self.gyro_turned


class FreezeWatch:
    """Times are on the IMU's clock."""

    def __init__(self, imu: ImuBuffer | None, config: FreezeConfig) -> None:
        self._imu = imu
        self._config = config
        self._recent = deque[tuple[int, Correspondences]](maxlen=3)
        self._standing: _Standing | None = None
        self.late = False
        """Whether frames of this picture were let through before it was found frozen."""

    def add(self, time_ns: int, camera_from_valve: Pose, matches: Correspondences) -> bool:
        """Tell whether the frame is a stale picture."""
        standing = self._standing
        was_frozen = standing is not None and standing.frozen
        flow_px = self._flow_px(standing.matches, matches) if standing else math.inf
        if standing and flow_px <= self._config.still_px:
            self._examine(standing, time_ns, flow_px, matches.camera.focal)
        elif standing and was_frozen and self._rematched(standing, camera_from_valve):
            standing.matches = matches
            standing.rematches += 1
        else:
            standing = self._standing = _Standing(time_ns, camera_from_valve, matches)
        self.late = standing.frozen and not was_frozen and not self._just_stopped(standing)
        self._recent.append((time_ns, matches))
        return standing.frozen

    def _just_stopped(self, standing: _Standing) -> bool:
        return standing.since_ns == self._recent[-1][0]

    def _examine(self, standing: _Standing, time_ns: int, flow_px: float, focal: float) -> None:
        if standing.gyro_turned:
            return
        if self._just_stopped(standing) and self._dead_stop(time_ns, flow_px):
            standing.stopped_dead = True
        turned = self._gyro_turned(standing.since_ns, time_ns, 2 * self._config.still_px / focal)
        standing.gyro_turned = bool(turned)
        if turned is False and time_ns - standing.since_ns > seconds_to_ns(self._config.rest_s):
            standing.stopped_dead = False

    def _rematched(self, standing: _Standing, camera_from_valve: Pose) -> bool:
        """Another lens or start finds other points in the same picture, but only once or twice."""
        same_view = self._config.same_view
        metres, degrees = camera_from_valve.distance(standing.camera_from_valve)
        near = metres < same_view * norm(standing.camera_from_valve.xyz)
        aligned = math.radians(degrees) < same_view
        return bool(near) and aligned and standing.rematches < self._config.max_rematches

    def _flow_px(self, before: Correspondences, after: Correspondences) -> float:
        """Return how far the points that both frames show have moved; infinity if too few do."""
        old_keys = before.points @ _POINT_KEY
        new_keys = after.points @ _POINT_KEY
        order = old_keys.argsort()
        nearest = order.take(old_keys.searchsorted(new_keys - _SAME_KEY, sorter=order), mode='clip')
        (new,) = (np.abs(old_keys[nearest] - new_keys) <= _SAME_KEY).nonzero()
        if len(new) < self._config.min_shared_points:
            return math.inf
        moves = after.pixels.take(new, 0) - before.pixels.take(nearest[new], 0)
        if after.across is None:
            return upper_median(norm(moves))
        return upper_median(np.abs((moves * after.across[new]).sum(1)))

    def _dead_stop(self, time_ns: int, flow_px: float) -> bool:
        config = self._config
        times, frames = zip(*self._recent, strict=True)
        gaps_s = np.diff([*times, time_ns]) / 1e9
        if len(times) < 3 or gaps_s.min() < 0 or gaps_s.max() >= config.max_step_s:
            return False
        earlier_px = self._flow_px(*frames[:2])
        last_px = self._flow_px(*frames[1:])
        steady = last_px > config.moving_px and earlier_px < config.slowing_ratio * last_px
        share = config.dead_stop_share if steady else config.dead_stop_share_slowing
        return config.still_px < last_px < math.inf and flow_px < share * last_px

    def _gyro_turned(self, since_ns: int, time_ns: int, least_rad: float) -> bool | None:
        """Only a change in the rate counts, as the bias may be unknown. None without samples."""
        config = self._config
        start_ns = max(since_ns, time_ns - seconds_to_ns(config.gyro_window_s))
        steps = self._imu.steps(start_ns, time_ns) if self._imu and start_ns < time_ns else None
        if steps is None or len(steps) < config.min_gyro_steps:
            return None
        seconds = steps[:, :1]
        rates = steps[:, 1:4]
        turns = ((rates - np.average(rates, 0, seconds[:, 0])) * seconds).cumsum(0)
        # Second differences two steps apart leave the gyro's own noise, whatever its unit.
        noise2 = (norm(rates[4:] - 2 * rates[2:-2] + rates[:-4]) ** 2).mean() / 3
        sigma = math.sqrt(noise2 * (seconds**2).sum() / 4)
        return bool(norm(turns).max() > least_rad + config.turn_sigmas * sigma)
