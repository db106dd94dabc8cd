"""Robust scales and weights, for every least-squares fit of the package."""

import numpy as np

from ros2_posenet.util.arrays import Array

_SIGMA_PER_MEDIAN = 1.4826  # Of a normal variable's absolute value.
_MEDIAN_CHI2 = {1: 0.455, 2: 1.39}  # By degrees of freedom.


def median_sigma(residuals: Array, axis: int | tuple[int, ...] | None = None) -> Array:
    """Return the sigma of zero-mean residuals from their median size, which ignores outliers."""
    return np.asarray(_SIGMA_PER_MEDIAN * np.median(np.abs(residuals), axis))


def upper_median(values: Array) -> float:
    """Return the middle value, or the upper of two. It is several times faster than np.median."""
    middle = len(values) // 2
    return float(np.partition(values, middle)[middle])


def median_variance(chi2: Array, degrees_of_freedom: int) -> float:
    """Return by what factor the residuals' variance exceeds the claimed one, ignoring outliers."""
    return upper_median(chi2) / _MEDIAN_CHI2[degrees_of_freedom]


def cauchy_weights(squares: Array, half_at: Array | float) -> Array:
    """Return the weights of the Cauchy kernel for squared residuals."""
    return 1 / (1 + squares / half_at)
