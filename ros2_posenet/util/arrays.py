"""The array type used throughout, and row-wise helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def norm(vectors: Array) -> Array:
    """Return the lengths along the last axis."""
    if vectors.ndim == 1:  # Several times faster, and the estimator's usual case.
        return np.sqrt(vectors.dot(vectors))
    return np.sqrt(np.einsum('...i,...i->...', vectors, vectors))


def unit(vectors: Array) -> Array:
    """Return the vectors along the last axis, scaled to length one."""
    return vectors / norm(vectors)[..., None]


def runs(mask: Array) -> list[tuple[int, int]]:
    """Return (start, stop) of each stretch of true values."""
    edges = np.flatnonzero(np.diff(np.r_[0, mask.astype(np.int8), 0])).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def evenly_spaced(count: int, most: int) -> Array:
    """Return at most `most` indices, evenly spread over range(count)."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def sum_by(index: Array, values: Array, count: int) -> Array:
    """Add up the rows of `values` that share an index."""
    columns = values.reshape(len(values), int(np.prod(values.shape[1:]))).T
    sums = np.stack([np.bincount(index, column, count) for column in columns], 1)
    return sums.reshape(count, *values.shape[1:])
