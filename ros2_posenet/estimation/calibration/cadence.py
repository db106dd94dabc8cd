"""A camera takes its frames at a steady beat. Stamps that fall off it may have a new delay."""

from collections import deque
from statistics import median

_BEATS = 15
_SLIP = 6.0  # Times the stamps' usual jitter.
_LEAST_SLIP_S = 0.0005
_MOST_DROPPED = 5


class Cadence:
    def __init__(self) -> None:
        self._previous_ns: int | None = None
        self._periods = deque[float](maxlen=_BEATS)

    def add(self, stamp_ns: int) -> float:
        """Return by how many seconds the delay may have changed; 0 if the stamp is on the beat."""
        previous_ns, self._previous_ns = self._previous_ns, stamp_ns
        if previous_ns is None or (seconds := (stamp_ns - previous_ns) / 1e9) <= 0:
            return 0.0
        slip_s = self._slip(seconds) if len(self._periods) == _BEATS else 0.0
        self._periods.append(seconds)
        return slip_s

    def _slip(self, seconds: float) -> float:
        period_s = median(self._periods)
        beats = max(round(seconds / period_s), 1)
        slip_s = abs(seconds - beats * period_s)
        if slip_s < _LEAST_SLIP_S or beats > _MOST_DROPPED:
            return 0.0
        jitter_s = sorted(abs(each - period_s) for each in self._periods)[-3]
        return abs(seconds - period_s) if slip_s > _SLIP * beats * jitter_s else 0.0
