"""The chi-square gate on each fix. Where that is in doubt, the learned noise model has a say."""

from dataclasses import dataclass

import numpy as np

from ros2_posenet.config.fusion import GateConfig
from ros2_posenet.fusion import learned_noise
from ros2_posenet.fusion.learned_noise import FilterSnapshot, LearnedNoiseModel
from ros2_posenet.fusion.modes import Agreement
from ros2_posenet.localization.results import Fix
from ros2_posenet.util.arrays import Array, norm


@dataclass(frozen=True, eq=False)
class Verdict:
    """The innovation and the fix's noise are as the learned noise model has amended them."""

    agreement: Agreement
    innovation: Array
    noise: Array


class FixGate:
    def __init__(self, noise_model: LearnedNoiseModel | None, config: GateConfig) -> None:
        self._noise_model = noise_model
        self._config = config
        self.snapshot: FilterSnapshot | None = None
        """What the noise model has yet to be told. Few poses wait for its output."""
        self.process_noise_scale = 1.0
        """Rises while fixes keep surprising."""
        self._conflicts = 0  # Fixes in a row that lay far from the prediction.

    def restart(self) -> None:
        self.snapshot = None
        self._conflicts = 0
        if self._noise_model:
            self._noise_model.reset()

    def run_noise_model(self) -> Array:
        """Give it the waiting snapshot, and return its output. Without either, return zeros."""
        snapshot = self.snapshot
        self.snapshot = None
        if self._noise_model and snapshot:
            return self._noise_model.predict(snapshot)
        return np.zeros(learned_noise.OUTPUTS)

    def examine(
        self, fix: Fix, innovation: Array, predicted: Array, noise: Array, after_blind: bool
    ) -> Verdict:
        """`predicted` is the prediction's covariance, and `noise` the fix's."""
        config = self._config
        metres, radians = norm(innovation.reshape(2, 3))
        far = metres > config.conflict_m or radians > config.conflict_rad
        self._conflicts = self._conflicts + 1 if far else 0
        nis = _nis(innovation, predicted + noise)
        # The noise model would misjudge water that it has not seen, so it gets few fixes to judge.
        in_doubt = nis > config.doubtful_nis or after_blind
        if in_doubt and self._conflicts < config.lasting_conflicts:
            output = self.run_noise_model()
            sigmas = np.sqrt(fix.random_covariance.diagonal())
            innovation = innovation - output[learned_noise.FIX_BIAS] * sigmas
            scale = np.exp(output[learned_noise.FIX_LOG_SCALE])
            noise = noise * scale * scale[:, None]
            nis = _nis(innovation, predicted + noise)
        self.process_noise_scale = config.adapt_noise(self.process_noise_scale, nis)
        if nis <= config.max_nis:
            return Verdict(Agreement.AGREES, innovation, noise)
        return Verdict(Agreement.CONFLICTS if far else Agreement.MISSES, innovation, noise)


def _nis(innovation: Array, covariance: Array) -> float:
    return float(innovation @ np.linalg.solve(covariance, innovation))
