"""The last few seconds of IMU samples, so that a late frame is applied at its capture time."""

from bisect import bisect_left, bisect_right

import numpy as np

from ros2_posenet.core.arrays import Array

MAX_SILENCE_NS = 250_000_000
_KEPT_NS = 4_000_000_000


class ImuBuffer:
    def __init__(self) -> None:
        self._times: list[int] = []
        self._samples: list[Array] = []

    @property
    def newest_ns(self) -> int | None:
        return self._times[-1] if self._times else None

    @property
    def newest(self) -> Array:
        return self._samples[-1]

    def add(self, time_ns: int, sample: Array) -> None:
        """Keep gyro then accel. A sample that is out of order is dropped, unless time rewound."""
        if self._times and time_ns <= self._times[-1]:
            if self._times[-1] - time_ns < 4 * MAX_SILENCE_NS:
                return
            self._times, self._samples = [], []
        self._times.append(time_ns)
        self._samples.append(sample)
        if time_ns - self._times[0] > 2 * _KEPT_NS or len(self._times) > 20_000:
            first = max(bisect_left(self._times, time_ns - _KEPT_NS), len(self._times) - 10_000)
            del self._times[:first], self._samples[:first]

    def steps(self, start_ns: int, end_ns: int) -> Array | None:
        """Return rows of seconds, mean gyro and mean accel; None if the IMU was silent."""
        first = max(bisect_right(self._times, start_ns) - 1, 0)
        last = bisect_left(self._times, end_ns) + 1
        if not self._times:
            return None
        times = np.array(self._times[first:last]) - start_ns
        span = end_ns - start_ns
        silence = max(times[0], span - times[-1], (times[1:] - times[:-1]).max(initial=0))
        if silence > MAX_SILENCE_NS:
            return None
        knots = np.concatenate([[0], times[(times > 0) & (times < span)], [span]])
        place = np.interp((knots[1:] + knots[:-1]) / 2, times, np.arange(len(times)))
        samples, low = np.array(self._samples[first:last]), place.astype(int)
        rise = samples[np.minimum(low + 1, len(times) - 1)] - samples[low]
        steps = np.empty((len(place), 7))
        steps[:, 0] = (knots[1:] - knots[:-1]) / 1e9
        steps[:, 1:] = samples[low] + rise * (place - low)[:, None]
        return steps
