"""Calibration results, and the rule for when one replaces the rig file's value."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from ros2_posenet.core.arrays import Array

# Fits take their errors as independent; those of neighbouring frames are not.
_CAUTION = 2.0


@dataclass(frozen=True)
class Group:
    """Parameters that stand or fall together. Fits work in units of `prior`."""

    name: str
    unit: str
    columns: slice
    prior: float  # How far off the given value may well be, in `unit`.
    negligible: float  # A change that is not worth making, in `unit`.
    false_alarm: float = 0.002  # How often a right value may be changed by chance.


@dataclass(frozen=True, eq=False)
class Finding:
    name: str
    unit: str
    change: Array  # From the given value; zero where that was kept.
    sigma: Array
    verdict: str


def conclude(fit: Array, covariance: Array, groups: Sequence[Group]) -> tuple[Array, list[Finding]]:
    """Zero what the motion cannot tell or does not contradict, and refit the rest around that."""
    covariance = covariance * _CAUTION**2
    sigma = np.sqrt(covariance.diagonal())
    held = sigma > 0.6
    while True:
        result = fit.copy()
        if held.any():
            solved = np.linalg.solve(covariance[np.ix_(held, held)], covariance[held])
            result -= solved.T @ fit[held]
            result[held], rest = 0.0, covariance - covariance[:, held] @ solved
        else:
            rest = covariance
        evidence = []
        for group in groups:
            columns = np.arange(len(fit))[group.columns]
            if len(free := columns[~held[columns]]):
                floor = (group.negligible / group.prior / 3) ** 2 * np.eye(len(free))
                chi2 = result[free] @ np.linalg.solve(
                    rest[np.ix_(free, free)] + floor, result[free]
                )
                evidence.append((chi2 / chdtri(len(free), group.false_alarm), free))
        weakest = min(evidence, key=lambda pair: pair[0], default=None)
        if weakest is None or weakest[0] > 1:
            break
        held[weakest[1]] = True
    return result, [
        Finding(
            group.name,
            group.unit,
            result[group.columns] * group.prior,
            sigma[group.columns] * group.prior,
            _verdict(sigma[group.columns], held[group.columns]),
        )
        for group in groups
    ]


def _verdict(sigma: Array, held: Array) -> str:
    if not held.all():
        return 'corrected' + ', where the motion can tell' * bool(held.any())
    return 'kept: the recording agrees' if sigma.max() < 0.1 else 'kept: the motion cannot tell'
