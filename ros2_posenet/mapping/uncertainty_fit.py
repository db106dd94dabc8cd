"""Fits a model's covariance to frames that it was not trained on."""

import numpy as np

from ros2_posenet.geometry.covariance import widening
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.model.uncertainty import Sigmas, Uncertainty
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import DataError

_SHARED = 1.25  # Both halves were placed by the same keyframes, so some error escapes them.
_LAG_NS = 1_500_000_000
LEAST_MATCHES = 15  # Frames.


def require_matches(found: Pose, purpose: str) -> None:
    if (count := int(found.valid.sum())) < LEAST_MATCHES:
        raise DataError(
            f'Only {count} of {len(found)} frames get a pose; {LEAST_MATCHES} are needed to '
            f'{purpose}. See in the labelling report that the axes sit on the valve, and record a '
            'longer dive, with the valve close and well lit.'
        )


def fit_to_labels(answers: Answers, labels: Pose, explained: float = 0.5) -> Uncertainty:
    """For errors that dwarf the labels' noise. The claimed covariance gets `explained` of them."""
    require_matches(answers.poses, 'fit the covariance')
    found = answers.poses.valid
    miss = answers.poses[found].minus(labels[found])
    claimed = answers.covariance[found]
    variance = (miss**2).reshape(-1, 2, 3).mean((0, 2))
    scale = np.sqrt(explained * variance / claimed.diagonal(0, 1, 2).reshape(-1, 2, 3).mean((0, 2)))
    floor = np.sqrt((1 - explained) * variance)
    first = Uncertainty(scale=scale.tolist(), valve=floor.tolist())
    factor = widening(
        miss, first.random_covariance(claimed) + first.systematic_covariance(Pose.identity())
    )
    return Uncertainty(scale=(factor * scale).tolist(), valve=(factor * floor).tolist())


def chequer(points: Array, cell_m: float) -> Array:
    """Mark half of the points, such that neighbours, which err alike, mostly stay together."""
    return np.floor(points / cell_m + 0.37).sum(1) % 2 == 0


def scale_from_halves(first: Answers, second: Answers) -> Sigmas | None:
    """Compare the poses from two halves of a map, since labels are far too noisy to judge by.

    Return None if too few frames match both.
    """
    both = first.poses.valid & second.poses.valid
    if both.sum() < LEAST_MATCHES:
        return None
    miss = first.poses[both].minus(second.poses[both])
    factor = _SHARED * max(widening(miss, (first.covariance + second.covariance)[both]), 0.8)
    return factor, factor


def scale_from_labels(answers: Answers, labels: Pose) -> Sigmas:
    """For a map that is too sparse to halve. The labels' noise counts as ours, which is safe."""
    require_matches(answers.poses, 'fit the covariance')
    found = answers.poses.valid
    miss = answers.poses[found].minus(labels[found])
    factor = max(widening(miss, answers.covariance[found]), _SHARED)
    return factor, factor


def lasting_miss(found: Pose, labels: Pose, stamp_ns: Array) -> Array:
    """Return the sigmas, in metres and radians, of the camera's slowly changing miss of its labels.

    The noise of motion capture is gone within a second or two. What stays for longer may be the
    labels' error or ours, so it counts as ours; but only where chance cannot explain it.
    """
    miss = found.inverse().minus(labels.inverse())[found.valid]
    stamp_ns = stamp_ns[found.valid]
    order = stamp_ns.argsort()
    miss = miss[order].reshape(-1, 2, 3)
    stamp_ns = stamp_ns[order]
    later = stamp_ns.searchsorted(stamp_ns + _LAG_NS)
    paired = np.flatnonzero(later < len(later))
    paired = paired[stamp_ns[later[paired]] - stamp_ns[paired] < 2 * _LAG_NS]
    sigma = 1.48 * np.median(np.abs(miss), (0, 2))
    if len(paired) < LEAST_MATCHES:  # Then noise cannot be told from what lasts.
        return sigma
    miss = miss.clip(-3 * sigma[:, None], 3 * sigma[:, None])
    lasting = (miss[paired] * miss[later[paired]]).mean((0, 2))
    independent = 3 * len(np.unique(stamp_ns[paired] // (_LAG_NS // 4)))
    return np.sqrt(np.where(lasting > 2.5 * sigma**2 / independent**0.5, lasting, 0))
