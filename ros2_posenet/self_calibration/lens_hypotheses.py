"""Rival accounts of the lens, as a sum of Gaussians over the numbers of geometry.lens.

A real map errs a little, in ways that look like a slightly different lens. Following those would
make poses worse. So some hypotheses let the images differ from the lens by a tolerance, and credit
the lens with its own share of the difference only.
"""

from dataclasses import dataclass, fields, replace
from itertools import product

import numpy as np

from ros2_posenet.config.self_calibration import LensConfig, LensFault
from ros2_posenet.geometry import lens
from ros2_posenet.util.arrays import Array

_NEXT_TO_NEVER = 20.0  # A logarithm of odds.


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """One row each."""

    log_weights: Array  # Need not be normalised.
    means: Array  # Of the lens that the images seem to have.
    covariances: Array
    centres: Array  # The means before any image.
    lens_shares: Array  # The lens's share in each number's prior variance.

    def __len__(self) -> int:
        return len(self.means)

    @staticmethod
    def around(
        centres: list[Array], doubt: float, config: LensConfig, size: float = 1.0
    ) -> Hypotheses:
        """Take each centre as sound, and with the chance `doubt` as off in each known way.

        `size` scales all those ways.
        """
        sound = Hypotheses.of(centres, config.sound, config, size)
        return sound.joined(Hypotheses.of(centres, config.faults, config, size), doubt)

    @staticmethod
    def of(
        centres: list[Array], ways: tuple[LensFault, ...], config: LensConfig, size: float = 1.0
    ) -> Hypotheses:
        rows = [
            (chance, centre, (*way.sigmas, readout_s), way.tolerant)
            for centre, way, (chance, readout_s) in product(centres, ways, config.readouts)
        ]
        weights, means, sigmas, tolerant = map(np.array, zip(*rows, strict=True))
        sigmas = size * sigmas
        variances = sigmas**2 + np.outer(tolerant, config.tolerance) ** 2
        covariances = variances[:, None] * np.eye(variances.shape[1])
        shares = sigmas**2 / np.maximum(variances, 1e-30)
        return Hypotheses(np.log(weights), means, covariances, means, shares)

    @property
    def weights(self) -> Array:
        weights = np.exp(self.log_weights - self.log_weights.max())
        return weights / weights.sum()

    def likeliest(self, count: int) -> Hypotheses:
        rows = self.log_weights.argsort()[-count:]
        return Hypotheses(*(getattr(self, field.name)[rows] for field in fields(self)))

    def refuted(self, chance: float) -> Array:
        """Tell which of those that take a lens as sound have less than this chance."""
        return (self.weights < chance) & ~self.lens_shares[:, : lens.READOUT].any(1)

    def without(self, rows: Array) -> Hypotheses:
        """Return the same hypotheses, with next to no weight on these."""
        least = self.log_weights.max() - _NEXT_TO_NEVER
        lowered = np.minimum(self.log_weights, least)
        return replace(self, log_weights=np.where(rows, lowered, self.log_weights))

    def joined(self, other: Hypotheses, chance: float) -> Hypotheses:
        """Return these followed by the other's, which together get this chance."""
        weights = np.concatenate([(1 - chance) * self.weights, chance * other.weights])
        names = [field.name for field in fields(self)[1:]]
        parts = (np.concatenate([getattr(self, name), getattr(other, name)]) for name in names)
        return Hypotheses(np.log(weights + 1e-300), *parts)

    def given(self, information: Array, information_vector: Array) -> Hypotheses:
        """Apply Bayes' rule for a Gaussian likelihood in information form."""
        gradients = information_vector - self.means @ information
        narrowing = np.eye(len(information_vector)) + self.covariances @ information
        covariances = np.linalg.solve(narrowing, self.covariances)
        steps = (covariances @ gradients[..., None])[..., 0]
        fit = ((information_vector + gradients) * self.means + gradients * steps).sum(1)
        log_weights = self.log_weights + (fit - np.linalg.slogdet(narrowing)[1]) / 2
        return replace(
            self, log_weights=log_weights, means=self.means + steps, covariances=covariances
        )

    def estimate(self, row: int) -> Array:
        return self.centres[row] + self.lens_shares[row] * (self.means[row] - self.centres[row])

    def second_moment(self, about: Array) -> Array:
        """Return the expected square of how far the images' lens is from `about`."""
        weights = self.weights
        apart = self.means - about
        return np.tensordot(weights, self.covariances, 1) + (apart.T * weights) @ apart
