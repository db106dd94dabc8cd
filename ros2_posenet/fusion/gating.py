"""Compares each fix with the filter's prediction, with the LSTM's advice where that is in doubt."""

from dataclasses import dataclass

import numpy as np

from ros2_posenet.fusion import learned_noise as lstm
from ros2_posenet.fusion.modes import Finding
from ros2_posenet.localization.results import Fix
from ros2_posenet.util.arrays import Array, norm

_GATE_CHI2 = 45.0  # Far out, for six degrees of freedom: real errors have heavy tails.
_DOUBT_CHI2 = 16.8  # Passes 99% of sound fixes.
_CONFLICT = (0.02, 0.035)  # Metres and radians. This far apart, the fix or the filter is wrong.
_CALM_CHI2 = 12.0  # A fix below this lowers the stress, and one above it raises it.
_STRESS_RATE = 0.15
_MOST_STRESS = 1e4


@dataclass(frozen=True, eq=False)
class Verdict:
    """The miss and the noise are as the LSTM has amended them."""

    finding: Finding
    miss: Array
    noise: Array


class FixGate:
    def __init__(self, learned_noise: lstm.LearnedNoiseModel | None) -> None:
        self._advisor = learned_noise
        self.moment: lstm.FilterSnapshot | None = None
        """What the LSTM has yet to be told. Few poses wait for its advice."""
        self.stress = 1.0
        """Raises the process noise while fixes keep surprising."""
        self._conflicts = 0  # Fixes in a row that lay far from the prediction.

    def restart(self) -> None:
        self.moment = None
        self._conflicts = 0
        if self._advisor:
            self._advisor.reset()

    def consult(self) -> Array:
        """Tell the LSTM of the last frame, if that is still due."""
        moment = self.moment
        self.moment = None
        return self._advisor.advise(moment) if self._advisor and moment else np.zeros(lstm.OUTPUTS)

    def examine(
        self, fix: Fix, miss: Array, spread: Array, noise: Array, after_blind: bool
    ) -> Verdict:
        """`spread` is the prediction's covariance, and `noise` the fix's."""
        metres, radians = norm(miss.reshape(2, 3))
        far = bool(metres > _CONFLICT[0] or radians > _CONFLICT[1])
        self._conflicts = (self._conflicts + 1) * far
        chi2 = float(miss @ np.linalg.solve(spread + noise, miss))
        # The LSTM judges only fixes that are in doubt, or that end a blind spell. It would misjudge
        # water that it has not seen; and when conflicts last, it is the filter that may be wrong.
        if (chi2 > _DOUBT_CHI2 or after_blind) and self._conflicts < 2:
            advice = self.consult()
            miss = miss - advice[lstm.FIX_BIAS] * np.sqrt(fix.random_covariance.diagonal())
            scale = np.exp(advice[lstm.FIX_LOG_SCALE])
            noise = noise * scale * scale[:, None]
            chi2 = float(miss @ np.linalg.solve(spread + noise, miss))
        change = (min(chi2, 2 * _GATE_CHI2) / _CALM_CHI2) ** _STRESS_RATE
        self.stress = min(max(self.stress * change, 1.0), _MOST_STRESS)
        if chi2 <= _GATE_CHI2:
            return Verdict(Finding.AGREES, miss, noise)
        return Verdict(Finding.CONFLICTS if far else Finding.MISSES, miss, noise)
