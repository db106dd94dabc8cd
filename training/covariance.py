"""Fits a model's covariance to frames that it was not trained on."""

import numpy as np

from ros2_posenet.core.arrays import Array
from ros2_posenet.core.pose import Pose
from ros2_posenet.estimation.uncertainty import Uncertainty
from ros2_posenet.evaluation.metrics import CHI2_95, chi_square
from ros2_posenet.evaluation.replay import Answers

_SHARED = 1.25  # Both halves were placed by the same keyframes, so some error escapes them.
_LEAST, _LAG_NS = 15, 1_500_000_000


def _widening(miss: Array, covariance: Array) -> float:
    """Return the factor on sigmas that puts 95% of the misses inside the 95% ellipsoid."""
    chi2 = chi_square(miss, covariance)
    return float(np.sqrt(np.quantile(chi2, 0.95) / CHI2_95))


def fit_to_labels(answers: Answers, labels: Pose, explained: float = 0.5) -> Uncertainty:
    """For errors that dwarf the labels' noise. The claimed covariance gets `explained` of them."""
    found = answers.poses.valid
    if not found.any():
        return Uncertainty()
    miss, claimed = answers.poses[found].minus(labels[found]), answers.covariance[found]
    variance = (miss**2).reshape(-1, 2, 3).mean((0, 2))
    scale = np.sqrt(explained * variance / claimed.diagonal(0, 1, 2).reshape(-1, 2, 3).mean((0, 2)))
    floor = np.sqrt((1 - explained) * variance)
    first = Uncertainty(scale=scale.tolist(), valve=floor.tolist())
    factor = _widening(miss, first.passing(claimed) + first.lasting(Pose.identity()))
    return Uncertainty(scale=(factor * scale).tolist(), valve=(factor * floor).tolist())


def chequer(points: Array, cell_m: float) -> Array:
    """Mark half of the points, such that neighbours, which err alike, mostly stay together."""
    return np.floor(points / cell_m + 0.37).sum(1) % 2 == 0


def scale_from_halves(first: Answers, second: Answers) -> tuple[float, float]:
    """Compare the poses from two halves of a map. Labels are far too noisy to judge by."""
    both = first.poses.valid & second.poses.valid
    if both.sum() < _LEAST:
        return Uncertainty().scale
    miss = first.poses[both].minus(second.poses[both])
    factor = _SHARED * max(_widening(miss, (first.covariance + second.covariance)[both]), 0.8)
    return factor, factor


def lasting_miss(found: Pose, labels: Pose, stamp_ns: Array) -> Array:
    """Return the sigmas, in metres and radians, of the camera's slowly changing miss of its labels.

    The noise of motion capture is gone within a second or two. What stays for longer may be the
    labels' error or ours, so it counts as ours; but only where chance cannot explain it.
    """
    miss, stamp_ns = found.inverse().minus(labels.inverse())[found.valid], stamp_ns[found.valid]
    order = stamp_ns.argsort()
    miss, stamp_ns = miss[order].reshape(-1, 2, 3), stamp_ns[order]
    later = stamp_ns.searchsorted(stamp_ns + _LAG_NS)
    paired = np.flatnonzero(later < len(later))
    paired = paired[stamp_ns[later[paired]] - stamp_ns[paired] < 2 * _LAG_NS]
    if len(paired) < _LEAST:
        return np.zeros(2)
    sigma = 1.48 * np.median(np.abs(miss), (0, 2))
    miss = miss.clip(-3 * sigma[:, None], 3 * sigma[:, None])
    lasting = (miss[paired] * miss[later[paired]]).mean((0, 2))
    independent = 3 * len(np.unique(stamp_ns[paired] // (_LAG_NS // 4)))
    return np.sqrt(np.where(lasting > 2.5 * sigma**2 / independent**0.5, lasting, 0))
