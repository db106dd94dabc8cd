"""The last few seconds of IMU samples, so that a late frame is applied at its capture time."""

import numpy as np

from ros2_posenet.config.fusion import FusionConfig
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.stamps import seconds_to_ns

_HISTORY_NS = 8_000_000_000  # What self-calibration may read.
_CAPACITY = 16_384  # Samples: that history at 2 kHz.


class ImuBuffer:
    def __init__(self, config: FusionConfig) -> None:
        self._max_silence_ns = seconds_to_ns(config.max_imu_silence_s)
        self._rewind_ns = seconds_to_ns(config.max_frame_gap_s)
        self._times = np.empty(2 * _CAPACITY, np.int64)
        self._samples = np.empty((2 * _CAPACITY, 6))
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
            if self.newest_ns - time_ns < self._rewind_ns:
                return
            self.clear()
        if self._count == len(self._times):
            self._times[:_CAPACITY] = self._times[_CAPACITY:]
            self._samples[:_CAPACITY] = self._samples[_CAPACITY:]
            self._count = _CAPACITY
        self._times[self._count] = time_ns
        self._samples[self._count] = sample
        self._count += 1
        self.newest_ns = time_ns

    def recent_gyro(self) -> tuple[Array, Array]:
        """Return the times and the gyro's own readings, since it was last silent."""
        times = self._times[: self._count]
        first = times.searchsorted((self.newest_ns or 0) - _HISTORY_NS)
        silences = np.flatnonzero(np.diff(times[first:]) > self._max_silence_ns)
        first += silences.max(initial=-1) + 1
        return times[first:], self._samples[first : self._count, :3]

    def steps(self, start_ns: int, end_ns: int) -> Array | None:
        """Return rows of seconds, mean gyro and mean accel; None if the IMU was silent."""
        if not self._count:
            return None
        times = self._times[: self._count]
        first = max(int(times.searchsorted(start_ns, 'right')) - 1, 0)
        last = min(int(times.searchsorted(end_ns)) + 1, self._count)
        times = times[first:last] - start_ns
        samples = self._samples[first:last]
        span = end_ns - start_ns
        silence = max(times[0], span - times[-1], (times[1:] - times[:-1]).max(initial=0))
        if silence > self._max_silence_ns:
            return None
        knots = np.concatenate([[0], times[(times > 0) & (times < span)], [span]])
        # The readings are interpolated at each step's middle.
        place = np.interp((knots[1:] + knots[:-1]) / 2, times, np.arange(len(times)))
        before = place.astype(int)
        rise = samples[np.minimum(before + 1, len(times) - 1)] - samples[before]
        steps = np.empty((len(place), 7))
        steps[:, 0] = (knots[1:] - knots[:-1]) / 1e9
        steps[:, 1:] = (samples[before] + rise * (place - before)[:, None]) * self.gains
        return steps
