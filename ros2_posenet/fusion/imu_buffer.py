"""The last few seconds of IMU samples, so that a late frame is applied at its capture time."""

import numpy as np

from ros2_posenet.util.arrays import Array

MAX_SILENCE_NS = 250_000_000
_KEPT_NS = 8_000_000_000
_MOST_KEPT = 16_384


class ImuBuffer:
    def __init__(self) -> None:
        self._times = np.empty(2 * _MOST_KEPT, np.int64)
        self._samples = np.empty((2 * _MOST_KEPT, 6))
        self._count = 0
        self.newest_ns: int | None = None
        self.gains = np.ones(6)
        """What turns each reading into rad/s or m/s^2. A change holds for old samples too."""

    @property
    def newest(self) -> Array:
        return self._samples[self._count - 1] * self.gains

    def clear(self) -> None:
        self._count = 0
        self.newest_ns = None

    def add(self, time_ns: int, sample: Array) -> None:
        """Keep gyro then accel. A sample that is out of order is dropped, unless time rewound."""
        if self.newest_ns is not None and time_ns <= self.newest_ns:
            if self.newest_ns - time_ns < 4 * MAX_SILENCE_NS:
                return
            self.clear()
        if self._count == len(self._times):
            self._times[:_MOST_KEPT] = self._times[_MOST_KEPT:]
            self._samples[:_MOST_KEPT] = self._samples[_MOST_KEPT:]
            self._count = _MOST_KEPT
        self._times[self._count] = time_ns
        self._samples[self._count] = sample
        self._count = self._count + 1
        self.newest_ns = time_ns

    def recent_gyro(self) -> tuple[Array, Array]:
        """Return the times and the gyro's own readings, since it was last silent."""
        times = self._times[: self._count]
        first = times.searchsorted((self.newest_ns or 0) - _KEPT_NS)
        first += np.flatnonzero(np.diff(times[first:]) > MAX_SILENCE_NS).max(initial=-1) + 1
        return times[first:], self._samples[first : self._count, :3]

    def steps(self, start_ns: int, end_ns: int) -> Array | None:
        """Return rows of seconds, mean gyro and mean accel; None if the IMU was silent."""
        if not self._count:
            return None
        times = self._times[: self._count]
        first = max(int(times.searchsorted(start_ns, 'right')) - 1, 0)
        last = min(int(times.searchsorted(end_ns)) + 1, self._count)
        times = times[first:last] - start_ns
        span = end_ns - start_ns
        silence = max(times[0], span - times[-1], (times[1:] - times[:-1]).max(initial=0))
        if silence > MAX_SILENCE_NS:
            return None
        knots = np.concatenate([[0], times[(times > 0) & (times < span)], [span]])
        place = np.interp((knots[1:] + knots[:-1]) / 2, times, np.arange(len(times)))
        samples = self._samples[first:last]
        low = place.astype(int)
        rise = samples[np.minimum(low + 1, len(times) - 1)] - samples[low]
        steps = np.empty((len(place), 7))
        steps[:, 0] = (knots[1:] - knots[:-1]) / 1e9
        steps[:, 1:] = (samples[low] + rise * (place - low)[:, None]) * self.gains
        return steps
