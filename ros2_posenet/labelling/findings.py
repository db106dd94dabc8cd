"""Calibration results, and the rule for when one replaces the rig file's value."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from ros2_posenet.util.arrays import Array

# Fits take their errors as independent; those of neighbouring frames are not.
_SIGMA_INFLATION = 2.0
_UNOBSERVABLE_SIGMA = 0.6  # In units of the prior.
_NEGLIGIBLE_SIGMAS = 3.0  # A negligible change is taken as so many sigmas of a noise floor.


@dataclass(frozen=True)
class ParameterBlock:
    """Parameters that stand or fall together. Fits work in units of `prior`."""

    name: str
    unit: str
    columns: slice
    prior: float  # How far off the given value may well be, in `unit`.
    negligible: float = 0.0  # A change that is not worth making, in `unit`.
    false_alarm: float = 0.002  # How often a right value may be changed by chance.
    confirmed: float = 0.1  # The sigma, in units of the prior, that bears a given value out.

    def of(self, x: Array) -> Array:
        """Return this block's part of a vector, in `unit`."""
        return x[self.columns] * self.prior


@dataclass(frozen=True, eq=False)
class Finding:
    name: str
    unit: str
    change: Array  # From the given value; zero where that was kept.
    sigma: Array
    verdict: str


@dataclass(frozen=True, eq=False)
class Fit:
    """A Gaussian over the changes from the given values, in units of their priors."""

    x: Array
    covariance: Array

    @staticmethod
    def prior(size: int) -> Fit:
        return Fit(np.zeros(size), np.eye(size))

    @property
    def sigma(self) -> Array:
        return _SIGMA_INFLATION * np.sqrt(self.covariance.diagonal())

    def mask(self, blocks: Sequence[ParameterBlock]) -> Array:
        mask = np.zeros(len(self.x), bool)
        for block in blocks:
            mask[block.columns] = True
        return mask

    def holding(self, held: Array) -> Fit:
        """Condition on the masked parameters staying as given."""
        if not held.any():
            return self
        gain = np.linalg.solve(self.covariance[np.ix_(held, held)], self.covariance[held]).T
        x = np.where(held, 0.0, self.x - gain @ self.x[held])
        covariance = self.covariance - gain @ self.covariance[held]
        covariance[held] = 0
        covariance[:, held] = 0
        return Fit(x, covariance)

    def updated_with(self, other: Fit, block: ParameterBlock) -> Fit:
        """A Kalman update with what another, independent fit knows of a block."""
        columns = block.columns
        innovation = other.x[columns] - self.x[columns]
        innovation_covariance = (self.covariance + other.covariance)[columns, columns]
        gain = np.linalg.solve(innovation_covariance, self.covariance[columns]).T
        return Fit(self.x + gain @ innovation, self.covariance - gain @ self.covariance[columns])

    def evidence(self, blocks: Sequence[ParameterBlock]) -> float:
        """Return the chi-square of the blocks' changes over its critical value.

        Above 1, the fit contradicts the given values.
        """
        free = self.mask(blocks) & (self.covariance.diagonal() > 0)
        floor = np.zeros(len(self.x))
        for block in blocks:
            floor[block.columns] = block.negligible / block.prior / _NEGLIGIBLE_SIGMAS
        covariance = _SIGMA_INFLATION**2 * self.covariance + np.diag(floor**2)
        chi2 = self.x[free] @ np.linalg.solve(covariance[np.ix_(free, free)], self.x[free])
        critical = chdtri(max(free.sum(), 1), blocks[0].false_alarm)
        return float(chi2 / critical)


def conclude(
    fit: Fit, blocks: Sequence[ParameterBlock], trusted: Sequence[ParameterBlock] = ()
) -> tuple[Array, list[Finding]]:
    """Zero what is unobservable or not significant, by backward elimination, and refit the rest.

    The `trusted` blocks stay as given, and add nothing to the uncertainty of the others.
    """
    held = fit.mask(trusted)
    sigma = np.where(held, fit.sigma, fit.holding(held).sigma)
    held |= sigma > _UNOBSERVABLE_SIGMA
    while True:
        result = fit.holding(held)
        free = [block for block in blocks if not held[block.columns].all()]
        evidence = [result.evidence([block]) for block in free]
        if not free or min(evidence) > 1:
            break
        held[free[int(np.argmin(evidence))].columns] = True
    return result.x, [_finding(block, result.x, sigma, held) for block in blocks]


def _finding(block: ParameterBlock, x: Array, sigma: Array, held: Array) -> Finding:
    if not held[block.columns].any():
        verdict = 'corrected'
    elif not held[block.columns].all():
        verdict = 'corrected, where the motion can tell'
    elif sigma[block.columns].max() < block.confirmed:
        verdict = 'kept: the recording agrees'
    else:
        verdict = 'kept: the motion cannot tell'
    return Finding(block.name, block.unit, block.of(x), block.of(sigma), verdict)
