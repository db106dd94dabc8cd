"""Made-up faults of vision: blackouts, outliers, and noisy spells, declared or not."""

from dataclasses import replace

import numpy as np

from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.util.arrays import Array, unit

_SPELL_EVERY_S = 3.0
_BLACKOUT_SHARE = 0.6  # Of the spells. The others are noisy.
_OUTLIER_SHARE = 0.03
_DECLARED_MARGIN = 3  # A fix that declares its noise overstates it by this factor.
# Each pair bounds a uniform draw.
_FIRST_SPELL_S = (1, 3)
_SPELL_S = (0.2, 1.6)
_NOISE_SIGMAS = (2, 12)  # In the fix's own.
_LOG_OUTLIER = np.log([0.001, 0.1])  # Of metres, and of radians.
_KEPT_MATCHES = (0.3, 1)


def add_faults(
    results: list[Fix | Rejected], seconds: Array, rng: np.random.Generator
) -> list[Fix | Rejected]:
    blind = np.zeros(len(results), bool)
    noise = np.zeros(len(results))
    declared = np.zeros(len(results))
    for start in np.arange(rng.uniform(*_FIRST_SPELL_S), seconds[-1], _SPELL_EVERY_S):
        spell = (seconds >= start) & (seconds < start + rng.uniform(*_SPELL_S))
        if rng.random() < _BLACKOUT_SHARE:
            blind |= spell
        else:
            noise[spell] = rng.uniform(*_NOISE_SIGMAS)
            declared[spell] = noise[spell] * rng.choice([0, 1])

    faulty = list(results)
    for frame, result in enumerate(results):
        if blind[frame]:
            faulty[frame] = Rejected('blackout')
        elif isinstance(result, Fix):
            faulty[frame] = _disturbed(result, noise[frame], declared[frame], rng)
    return faulty


def _disturbed(fix: Fix, noise: float, declared: float, rng: np.random.Generator) -> Fix:
    error = noise * np.linalg.cholesky(fix.random_covariance) @ rng.standard_normal(6)
    outlier = rng.random() < _OUTLIER_SHARE
    if outlier:
        size = np.exp(rng.uniform(*_LOG_OUTLIER))
        error += size * unit(rng.standard_normal((2, 3))).ravel()
    kept = rng.uniform(*_KEPT_MATCHES) if outlier or noise else 1
    return replace(
        fix,
        camera_from_valve=fix.camera_from_valve.plus(error),
        covariance=fix.covariance + fix.random_covariance * (_DECLARED_MARGIN * declared) ** 2,
        matches=round(fix.matches * kept),
        match_share=fix.match_share * kept,
    )
