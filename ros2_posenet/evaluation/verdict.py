"""Says in words whether a method's covariance is right."""

import numpy as np

from ros2_posenet.geometry.covariance import CHI2_95, chi_square, widening
from ros2_posenet.util.arrays import Array

_FEWEST = 20  # Poses.
_RIGHT = (0.5, 1.4)  # The factors on the sigmas, which the errors call for, that count as right.
_NOISY = 2.0  # A truth that is this many times less sure than the poses would hide their errors.
_TRIED = np.geomspace(1, 1e4, 161)


def judge_covariance(miss: Array, claimed: Array, of_truth: Array | None) -> str:
    """Judge (N, 6) misses. `of_truth` is the truth's own covariance, or None if that is unknown."""
    if len(miss) < _FEWEST:
        return 'There are too few poses to judge the covariance.'
    both = claimed if of_truth is None else claimed + of_truth
    inside = f'{np.mean(chi_square(miss, both) < CHI2_95):.0%} are inside the 95% ellipsoid'
    factor = widening(miss, both)
    if factor < _RIGHT[0]:
        return f'The covariance is cautious: errors are {factor:.2f} of its claim, and {inside}.'
    if of_truth is None and factor > _RIGHT[1]:
        return (
            'These labels cannot judge the covariance, as the set does not record their noise. '
            'Label it again, or give --truth.'
        )
    if of_truth is not None and of_truth.any():
        return _against_labels(miss, claimed, of_truth, inside)
    if factor > _RIGHT[1]:
        return (
            f'The covariance is too small: errors are {factor:.1f} times its claim, and {inside}.'
        )
    return f'The covariance is right: {inside}.'


def _against_labels(miss: Array, claimed: Array, of_labels: Array, inside: str) -> str:
    inside = f"with the labels' noise allowed for, {inside}"
    if widening(miss, claimed + of_labels) > _RIGHT[1]:
        factor = next((k for k in _TRIED if widening(miss, k**2 * claimed + of_labels) < 1), np.inf)
        return (
            f'The covariance is too small, or the labels are worse than their noise shows: '
            f'{inside}. It would take {factor:.1f} times the claim to cover the errors.'
        )
    ours, theirs = (np.median(np.sqrt(c[:, :3, :3].trace(0, 1, 2))) for c in (claimed, of_labels))
    if theirs < _NOISY * ours:
        return f'The covariance is right: {inside}.'
    return (
        f'The covariance is right as far as these labels can tell: {inside}. They are '
        f'{1e3 * theirs:.2f} mm unsure and the poses claim {1e3 * ours:.2f} mm, so smaller errors '
        "than the labels' own would not show."
    )
