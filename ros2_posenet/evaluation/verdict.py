"""Says in words whether a method's covariance is right."""

import numpy as np

from ros2_posenet.geometry.covariance import CHI2_95, chi_square, widening
from ros2_posenet.util.arrays import Array

_MIN_POSES = 20
# Between these, the factor on the sigmas that the errors call for counts as right.
_CAUTIOUS_BELOW = 0.5
_TOO_SMALL_ABOVE = 1.4
_NOISY_RATIO = 2.0  # A truth that is this many times less sure than the poses hides their errors.
_TRIED_FACTORS = np.geomspace(1, 1e4, 161)


def judge_covariance(errors: Array, claimed: Array, of_truth: Array | None) -> str:
    """Judge (N, 6) errors. `of_truth` is the truth's own covariance, or None if that is unknown."""
    if len(errors) < _MIN_POSES:
        return 'There are too few poses to judge the covariance.'
    total = claimed if of_truth is None else claimed + of_truth
    inside = f'{np.mean(chi_square(errors, total) < CHI2_95):.0%} are inside the 95% ellipsoid'
    factor = widening(errors, total)
    too_small = factor > _TOO_SMALL_ABOVE
    if factor < _CAUTIOUS_BELOW:
        return f'The covariance is cautious: errors are {factor:.2f} of its claim, and {inside}.'
    if of_truth is None and too_small:
        return (
            'These labels cannot judge the covariance, as the set does not record their noise. '
            'Label it again, or give --truth.'
        )
    if of_truth is not None and of_truth.any():
        inside = f"with the labels' noise allowed for, {inside}"
        if too_small:
            return _too_small_against_labels(errors, claimed, of_truth, inside)
        return _right_against_labels(claimed, of_truth, inside)
    if too_small:
        return (
            f'The covariance is too small: errors are {factor:.1f} times its claim, and {inside}.'
        )
    return f'The covariance is right: {inside}.'


def _too_small_against_labels(errors: Array, claimed: Array, of_labels: Array, inside: str) -> str:
    covering = (k for k in _TRIED_FACTORS if widening(errors, k**2 * claimed + of_labels) < 1)
    return (
        'The covariance is too small, or the labels are worse than their noise shows: '
        f'{inside}. It would take {next(covering, np.inf):.1f} times the claim to cover the errors.'
    )


def _right_against_labels(claimed: Array, of_labels: Array, inside: str) -> str:
    claimed_mm = _median_rms_mm(claimed)
    labels_mm = _median_rms_mm(of_labels)
    if labels_mm < _NOISY_RATIO * claimed_mm:
        return f'The covariance is right: {inside}.'
    return (
        f'The covariance is right as far as these labels can tell: {inside}. They are '
        f'{labels_mm:.2f} mm unsure and the poses claim {claimed_mm:.2f} mm, so smaller errors '
        "than the labels' own would not show."
    )


def _median_rms_mm(covariances: Array) -> float:
    return 1e3 * float(np.median(np.sqrt(np.linalg.trace(covariances[:, :3, :3]))))
