"""A camera takes its frames at a steady beat. Stamps that fall off it may have a new delay."""

import math
from collections import deque
from statistics import median_low

_BEATS = 15
_FEWEST_BEATS = 3
_SLIP = 8.0  # Times the stamps' usual jitter.
_LEAST_SLIP_S = 0.0005
_MOST_DROPPED = 5


class Cadence:
    def __init__(self) -> None:
        self._previous_ns: int | None = None
        self._intervals = deque[float](maxlen=_BEATS)
        self.jitter_s = 0.0
        """How far a stamp usually lies from the beat, as a sigma."""

    def add(self, stamp_ns: int) -> float:
        """Return by how many seconds the delay may have changed; 0 if the stamp is on the beat."""
        previous_ns = self._previous_ns
        self._previous_ns = stamp_ns
        if previous_ns is None or (seconds := (stamp_ns - previous_ns) / 1e9) <= 0:
            return 0.0
        self._intervals.append(seconds)
        if len(self._intervals) < _FEWEST_BEATS:
            return 0.0
        period_s = median_low(self._intervals)
        # Frames that were dropped leave the others on the beat.
        offsets = [abs(math.remainder(each, period_s)) for each in self._intervals]
        # An interval holds two stamps' jitter, whose upper quartile is 1.6 sigmas.
        self.jitter_s = sorted(offsets)[3 * (len(offsets) - 1) // 4] / 1.6
        slipped = offsets[-1] > max(_SLIP * self.jitter_s, _LEAST_SLIP_S)
        telling = len(offsets) == _BEATS and seconds < _MOST_DROPPED * period_s
        return abs(seconds - period_s) if slipped and telling else 0.0
