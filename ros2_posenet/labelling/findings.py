"""Calibration results, and the rule for when one replaces the rig file's value."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from ros2_posenet.util.arrays import Array

# Fits take their errors as independent; those of neighbouring frames are not.
_CAUTION = 2.0
_UNOBSERVED = 0.6  # A sigma, in units of the prior.


@dataclass(frozen=True)
class Group:
    """Parameters that stand or fall together. Fits work in units of `prior`."""

    name: str
    unit: str
    columns: slice
    prior: float  # How far off the given value may well be, in `unit`.
    negligible: float  # A change that is not worth making, in `unit`.
    false_alarm: float = 0.002  # How often a right value may be changed by chance.
    confirmed: float = 0.1  # The sigma, in units of the prior, that bears a given value out.


@dataclass(frozen=True, eq=False)
class Finding:
    name: str
    unit: str
    change: Array  # From the given value; zero where that was kept.
    sigma: Array
    verdict: str


@dataclass(frozen=True, eq=False)
class Fit:
    """Changes from the given values, in units of their priors."""

    x: Array
    covariance: Array

    @property
    def sigma(self) -> Array:
        return _CAUTION * np.sqrt(self.covariance.diagonal())

    def columns(self, groups: Sequence[Group]) -> Array:
        """Return a mask of the groups' parameters."""
        mask = np.zeros(len(self.x), bool)
        for group in groups:
            mask[group.columns] = True
        return mask

    def holding(self, held: Array) -> Fit:
        """Return the fit that results if the masked parameters stay as given."""
        if not held.any():
            return self
        gain = np.linalg.solve(self.covariance[np.ix_(held, held)], self.covariance[held]).T
        x = np.where(held, 0.0, self.x - gain @ self.x[held])
        covariance = self.covariance - gain @ self.covariance[held]
        covariance[held] = covariance[:, held] = 0
        return Fit(x, covariance)

    def joined(self, other: Fit, group: Group) -> Fit:
        """Return this fit with what another, independent one knows of a group."""
        some = group.columns
        total = self.covariance[some, some] + other.covariance[some, some]
        gain = np.linalg.solve(total, self.covariance[some]).T
        x = self.x + gain @ (other.x[some] - self.x[some])
        return Fit(x, self.covariance - gain @ self.covariance[some])

    def evidence(self, groups: Sequence[Group]) -> float:
        """Return how strongly the fit contradicts the groups' given values; above 1 it does."""
        free = self.columns(groups) & (self.covariance.diagonal() > 0)
        floor = np.zeros(len(self.x))
        for group in groups:
            floor[group.columns] = group.negligible / group.prior / 3
        covariance = _CAUTION**2 * self.covariance + np.diag(floor**2)
        chi2 = self.x[free] @ np.linalg.solve(covariance[np.ix_(free, free)], self.x[free])
        return float(chi2 / chdtri(max(free.sum(), 1), groups[0].false_alarm))


def conclude(
    fit: Fit, groups: Sequence[Group], trusted: Sequence[Group] = ()
) -> tuple[Array, list[Finding]]:
    """Zero what the motion cannot tell or does not contradict, and refit the rest around that.

    The `trusted` groups stay as given, and add nothing to the uncertainty of the others.
    """
    held = fit.columns(trusted)
    sigma = np.where(held, fit.sigma, fit.holding(held).sigma)
    held |= sigma > _UNOBSERVED
    while True:
        result = fit.holding(held)
        free = [group for group in groups if not held[group.columns].all()]
        weakest = min(free, key=lambda group: result.evidence([group]), default=None)
        if weakest is None or result.evidence([weakest]) > 1:
            break
        held[weakest.columns] = True
    return result.x, [
        Finding(
            group.name,
            group.unit,
            result.x[group.columns] * group.prior,
            sigma[group.columns] * group.prior,
            _verdict(sigma[group.columns] / group.confirmed, held[group.columns]),
        )
        for group in groups
    ]


def _verdict(sigma: Array, held: Array) -> str:
    if not held.all():
        return 'corrected' + ', where the motion can tell' * bool(held.any())
    return 'kept: the recording agrees' if sigma.max() < 1 else 'kept: the motion cannot tell'
