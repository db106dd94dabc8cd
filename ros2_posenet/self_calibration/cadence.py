"""A camera takes its frames at a steady beat. Stamps that fall off it may have a new delay."""

import math
from collections import deque
from statistics import median_low

from ros2_posenet.config.self_calibration import CadenceConfig


class Cadence:
    def __init__(self, config: CadenceConfig) -> None:
        self._config = config
        self._previous_ns: int | None = None
        self._intervals = deque[float](maxlen=config.beats)
        self.jitter_s = 0.0
        """How far a stamp usually lies from the beat, as a sigma."""

    def add(self, stamp_ns: int) -> float:
        """Return by how many seconds the delay may have changed; 0 if the stamp is on the beat."""
        config = self._config
        previous_ns = self._previous_ns
        self._previous_ns = stamp_ns
        if previous_ns is None or (seconds := (stamp_ns - previous_ns) / 1e9) <= 0:
            return 0.0
        self._intervals.append(seconds)
        if len(self._intervals) < config.min_beats:
            return 0.0
        period_s = median_low(self._intervals)
        # Frames that were dropped leave the others on the beat.
        offsets = [abs(math.remainder(each, period_s)) for each in self._intervals]
        # An interval holds two stamps' jitter, whose upper quartile is 1.6 sigmas.
        self.jitter_s = sorted(offsets)[3 * (len(offsets) - 1) // 4] / 1.6
        slipped = offsets[-1] > max(config.slip_sigmas * self.jitter_s, config.min_slip_s)
        telling = len(offsets) == config.beats and seconds < config.max_dropped * period_s
        return abs(seconds - period_s) if slipped and telling else 0.0
