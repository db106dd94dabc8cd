"""Tells the ordinary steps of a path from its outliers, even where those are the majority."""

import numpy as np

from ros2_posenet.util.arrays import Array

_INLIER_QUANTILE = 0.2  # At least this share of the steps are ordinary.
_INLIER_MULTIPLE = 5.0  # Of that quantile. No ordinary step is larger.
_HIGH_QUANTILE = 0.9


def inlier_bound(sizes: Array, floor: float) -> float:
    """Return the size that no ordinary step reaches. It is `floor` for a path without noise."""
    return float(floor + _INLIER_MULTIPLE * np.quantile(sizes, _INLIER_QUANTILE))


def high_value(inliers: Array) -> float:
    """Return a size that is large but still ordinary."""
    return float(np.quantile(inliers, _HIGH_QUANTILE))
