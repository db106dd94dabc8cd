"""Fits a model's covariance to frames that it was not made from."""

import numpy as np

from ros2_posenet.config.mapping import DEFAULT_MAPPING, UncertaintyConfig
from ros2_posenet.geometry.covariance import widening
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.robust import median_sigma
from ros2_posenet.localization.answers import Answers
from ros2_posenet.model.uncertainty import Sigmas, Uncertainty
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import DataError
from ros2_posenet.util.stamps import seconds_to_ns

_DEFAULT = DEFAULT_MAPPING.uncertainty
_CHEQUER_PHASE = 0.37  # So that no cell's wall runs along a panel that passes through the centre.


def require_matches(found: Pose, purpose: str, config: UncertaintyConfig) -> None:
    if (count := int(found.valid.sum())) < config.min_matches:
        raise DataError(
            f'Only {count} of {len(found)} frames get a pose; {config.min_matches} are needed to '
            f'{purpose}. See in the labelling report that the axes sit on the valve, and record a '
            'longer dive, with the valve close and well lit.'
        )


def fit_to_labels(
    answers: Answers, labels: Pose, explained_share: float, config: UncertaintyConfig = _DEFAULT
) -> Uncertainty:
    """For errors that dwarf the labels' noise. The claimed covariance explains a share of them."""
    require_matches(answers.poses, 'fit the covariance', config)
    found = answers.poses.valid
    errors = answers.poses[found].minus(labels[found])
    claimed = answers.covariance[found]
    variance = _pooled(errors**2)
    scale = np.sqrt(explained_share * variance / _pooled(claimed.diagonal(0, 1, 2)))
    floor = np.sqrt((1 - explained_share) * variance)
    first = Uncertainty(scale=scale.tolist(), valve=floor.tolist())
    covariance = first.random_covariance(claimed) + first.systematic_covariance(Pose.identity())
    factor = widening(errors, covariance)
    return Uncertainty(scale=(factor * scale).tolist(), valve=(factor * floor).tolist())


def _pooled(rows: Array) -> Array:
    """Return the means of (N, 6) rows over the position's axes, and over the rotation's."""
    return rows.reshape(-1, 2, 3).mean((0, 2))


def chequer(points: Array, cell_m: float) -> Array:
    """Mark half of the points, such that neighbours, which err alike, mostly stay together."""
    return np.floor(points / cell_m + _CHEQUER_PHASE).sum(1) % 2 == 0


def scale_from_halves(
    first: Answers, second: Answers, config: UncertaintyConfig = _DEFAULT
) -> Sigmas | None:
    """Compare the poses from two halves of a map, since labels are far too noisy to judge by.

    Return None if too few frames match both.
    """
    both = first.poses.valid & second.poses.valid
    if both.sum() < config.min_matches:
        return None
    difference = first.poses[both].minus(second.poses[both])
    measured = widening(difference, (first.covariance + second.covariance)[both])
    factor = config.shared_error * max(measured, config.min_halves_scale)
    return factor, factor


def scale_from_labels(
    answers: Answers, labels: Pose, config: UncertaintyConfig = _DEFAULT
) -> Sigmas:
    """For a map that is too sparse to halve. The labels' noise counts as ours, which is safe."""
    require_matches(answers.poses, 'fit the covariance', config)
    found = answers.poses.valid
    errors = answers.poses[found].minus(labels[found])
    factor = max(widening(errors, answers.covariance[found]), config.shared_error)
    return factor, factor


def systematic_sigmas(
    found: Pose, labels: Pose, time_s: Array, config: UncertaintyConfig = _DEFAULT
) -> Array:
    """Return the metres and radians of the slow part of the camera's residuals, in order of time.

    The noise of motion capture is gone within a second or two. The autocovariance beyond that may
    be the labels' error or ours, so it counts as ours; but only where chance cannot explain it.
    """
    residual = found.inverse().minus(labels.inverse())[found.valid].reshape(-1, 2, 3)
    time_ns = np.round(1e9 * time_s[found.valid]).astype(np.int64)  # So that ties are exact.
    lag_ns = seconds_to_ns(config.lag_s)
    later = time_ns.searchsorted(time_ns + lag_ns)
    paired = np.flatnonzero(later < len(later))
    paired = paired[time_ns[later[paired]] - time_ns[paired] < 2 * lag_ns]
    sigma = median_sigma(residual, (0, 2))
    if len(paired) < config.min_matches:  # Then random errors cannot be told from systematic ones.
        return sigma
    limit = config.clip_sigmas * sigma[:, None]
    residual = residual.clip(-limit, limit)
    autocovariance = _pooled(residual[paired] * residual[later[paired]])
    independent = 3 * len(np.unique(time_ns[paired] // (lag_ns // config.samples_per_lag)))
    by_chance = sigma**2 / independent**0.5
    return np.sqrt(np.where(autocovariance > config.significance * by_chance, autocovariance, 0))
