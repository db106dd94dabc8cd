"""Notices a picture that has frozen, although it is encoded anew or has a clock drawn on it.

A vehicle cannot stop dead between two frames, nor hold its picture still while its gyro turns.
"""

import math
from collections import deque

import numpy as np

from ros2_posenet.fusion.imu_buffer import ImuBuffer
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.results import Correspondences
from ros2_posenet.util.arrays import norm

_STILL_PX = 0.1  # The map's points lie this close in two encodings of one picture.
# In radians and as a share of the range; and frames.
_SAME_VIEW = 0.05
_EXCUSES = 2
_MOVING_PX = 0.3  # A frame.
_STEADY = 1.6  # A step that is this many times the next is slowing.
# Of the step before.
_DEAD_STOP = 0.2
_DEAD_STOP_SLOWING = 0.08
_LEAST_SHARED = 8  # Points.
_NEIGHBOURS_NS = 350_000_000
_WATCHED_NS = 2_000_000_000
_REST_NS = 1_000_000_000  # A gyro that is quiet for this long shows that the stop was real.
_TURN_SIGMAS = 5.0
_LEAST_STEPS = 8
_POINT_KEY = np.sqrt([1.0, 2.0, 3.0])  # Gives each of a map's points a number of its own.
_SAME_KEY = 1e-12


def _flow_px(before: Correspondences, after: Correspondences) -> float:
    """Return how far the points that both frames show have moved; infinity if they are too few."""
    old_keys = before.points @ _POINT_KEY
    new_keys = after.points @ _POINT_KEY
    order = old_keys.argsort()
    nearest = order.take(old_keys.searchsorted(new_keys - _SAME_KEY, sorter=order), mode='clip')
    (new,) = (np.abs(old_keys[nearest] - new_keys) <= _SAME_KEY).nonzero()
    old = nearest[new]
    if len(new) < _LEAST_SHARED:
        return math.inf
    moves = after.pixels.take(new, 0) - before.pixels.take(old, 0)
    sizes = norm(moves) if after.across is None else np.abs((moves * after.across[new]).sum(1))
    return float(np.partition(sizes, len(sizes) // 2)[len(sizes) // 2])


class FreezeWatch:
    """Times are on the IMU's clock."""

    def __init__(self, imu: ImuBuffer | None) -> None:
        self._imu = imu
        self._recent = deque[tuple[int, Correspondences]](maxlen=3)
        self._first: tuple[int, Correspondences] | None = None  # Of the picture that stands.
        self._stopped = self._turned = False
        self._pose = Pose.identity()
        self._excused = 0
        self.late = False
        """Whether frames of this picture were let through before it was found frozen."""

    def add(self, time_ns: int, camera_from_valve: Pose, seen: Correspondences) -> bool:
        """Tell whether the frame is a stale picture."""
        was_frozen = self._stopped or self._turned
        flow_px = _flow_px(self._first[1], seen) if self._first else math.inf
        if self._first and was_frozen and flow_px > _STILL_PX and self._stands(camera_from_valve):
            self._first = (self._first[0], seen)
            self._excused = self._excused + 1
        elif not self._first or flow_px > _STILL_PX:
            self._first = (time_ns, seen)
            self._stopped = False
            self._turned = False
            self._pose = camera_from_valve
            self._excused = 0
        elif not self._turned:
            since_ns = self._first[0]
            self._stopped |= since_ns == self._recent[-1][0] and self._dead_stop(time_ns, flow_px)
            turned = self._gyro_turned(since_ns, time_ns, 2 * _STILL_PX / seen.camera.focal)
            self._turned = bool(turned)
            if turned is False and time_ns - since_ns > _REST_NS:
                self._stopped = False
        frozen = self._stopped or self._turned
        self.late = frozen and not was_frozen and self._first[0] != self._recent[-1][0]
        self._recent.append((time_ns, seen))
        return frozen

    def _stands(self, camera_from_valve: Pose) -> bool:
        """Another lens or start finds other points in the same picture, but only once or twice."""
        metres, degrees = camera_from_valve.distance(self._pose)
        near = metres < _SAME_VIEW * norm(self._pose.xyz) and math.radians(degrees) < _SAME_VIEW
        return bool(near) and self._excused < _EXCUSES

    def _dead_stop(self, time_ns: int, flow_px: float) -> bool:
        times, frames = zip(*self._recent, strict=True)
        gaps_ns = np.diff([*times, time_ns])
        if len(times) < 3 or gaps_ns.min() < 0 or gaps_ns.max() >= _NEIGHBOURS_NS:
            return False
        earlier_px = _flow_px(*frames[:2])
        before_px = _flow_px(*frames[1:])
        steady = before_px > _MOVING_PX and earlier_px < _STEADY * before_px
        share = _DEAD_STOP if steady else _DEAD_STOP_SLOWING
        return _STILL_PX < before_px < math.inf and flow_px < share * before_px

    def _gyro_turned(self, since_ns: int, time_ns: int, least_rad: float) -> bool | None:
        """Only a change in the rate counts, as the bias may be unknown. None without samples."""
        start_ns = max(since_ns, time_ns - _WATCHED_NS)
        steps = self._imu.steps(start_ns, time_ns) if self._imu and start_ns < time_ns else None
        if steps is None or len(steps) < _LEAST_STEPS:
            return None
        seconds = steps[:, :1]
        rates = steps[:, 1:4]
        turns = ((rates - np.average(rates, 0, seconds[:, 0])) * seconds).cumsum(0)
        # Second differences two steps apart leave the gyro's own noise, whatever its unit.
        noise2 = (norm(rates[4:] - 2 * rates[2:-2] + rates[:-4]) ** 2).mean() / 3
        sigma = math.sqrt(noise2 * (seconds**2).sum() / 4)
        return bool(norm(turns).max() > least_rad + _TURN_SIGMAS * sigma)
