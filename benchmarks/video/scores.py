"""Errors in the true frame, and after a Sim(3) fit. A frame with no pose is infinitely far off."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ros2_posenet.evaluation.metrics import WRONG_DEG, WRONG_MM
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.arrays import Array, norm

_REWEIGHTINGS = 8
_MIN_POSES = 3


@dataclass(frozen=True)
class Score:
    found_percent: float
    mm: float  # The median, as is the angle.
    deg: float
    wrong: int

    @staticmethod
    def of(poses: Pose, truth: Pose) -> Score:
        """Score the frames that have a truth."""
        known = truth.valid
        metres, degrees = poses[known].distance(truth[known])
        wrong = (1e3 * metres > WRONG_MM) | (degrees > WRONG_DEG)
        mm, deg = (np.median(np.where(np.isnan(e), np.inf, e)) for e in (1e3 * metres, degrees))
        return Score(percent(poses[known].valid), float(mm), float(deg), int(wrong.sum()))


def percent(mask: Array) -> float:
    return 100 * float(mask.mean())


def _weights(errors: Array) -> Array:
    """Huber's, from the median on, so that a few stray poses do not move the fit."""
    return 1 / np.maximum(errors, np.median(errors) + 1e-12)


def _mean_rotation(rotations: Array) -> Array:
    turns = Rotation.from_matrix(rotations)
    mean = turns.mean()
    for _ in range(_REWEIGHTINGS):
        mean = turns.mean(_weights((turns * mean.inv()).magnitude()))
    return mean.as_matrix()


def fit_valve(camera_from_map: Pose, truth: Pose) -> Pose:
    """Return camera_from_valve under the Sim(3) that brings it nearest to the truth.

    The rotations fix the valve's axes in the map. The positions are then linear in the scale and
    in the valve's origin.
    """
    both = camera_from_map.valid & truth.valid
    if both.sum() < _MIN_POSES:
        return camera_from_map.only(np.zeros_like(both))
    axes = _mean_rotation((camera_from_map[both].inverse() @ truth[both]).rotation)
    design = np.dstack([camera_from_map.xyz, camera_from_map.rotation])
    weights = np.ones(both.sum())
    for _ in range(_REWEIGHTINGS):
        rows = np.sqrt(weights).repeat(3)
        solution = np.linalg.lstsq(
            design[both].reshape(-1, 4) * rows[:, None], truth.xyz[both].ravel() * rows
        )[0]
        weights = _weights(norm(design[both] @ solution - truth.xyz[both]))
    return Pose(camera_from_map.rotation @ axes, design @ solution)


def fit_path(camera_from_map: Pose, truth: Pose) -> Pose:
    """Return valve_from_camera under the Sim(3) that fits the camera's positions (Umeyama)."""
    cameras = camera_from_map.inverse()
    both = cameras.valid & truth.valid
    if both.sum() < _MIN_POSES:
        return cameras.only(np.zeros_like(both))
    true_xyz = truth.inverse().xyz[both]
    weights = np.ones(both.sum())
    for _ in range(_REWEIGHTINGS):
        source = cameras.xyz - np.average(cameras.xyz[both], 0, weights)
        centre = np.average(true_xyz, 0, weights)
        turn = Rotation.align_vectors(true_xyz - centre, source[both], weights)[0].as_matrix()
        turned = source @ turn.T
        along = weights @ (turned[both] * (true_xyz - centre)).sum(1)
        xyz = centre + turned * along / (weights @ norm(source[both]) ** 2)
        weights = _weights(norm(xyz[both] - true_xyz))
    return Pose(turn @ cameras.rotation, xyz)


def after_fit(camera_from_map: Pose, truth: Pose) -> Score:
    """Score the valve as the camera sees it, which is what the product gives."""
    return Score.of(fit_valve(camera_from_map, truth), truth)


def path_after_fit(camera_from_map: Pose, truth: Pose) -> Score:
    """Score the camera in the valve frame, as is usual for structure from motion."""
    return Score.of(fit_path(camera_from_map, truth), truth.inverse())


def scatter(poses: Pose) -> tuple[Pose, Score]:
    """Return the middle of poses that should all be the same, and how far they lie from it."""
    middle = Pose(_mean_rotation(poses.rotation), np.median(poses.xyz, 0))
    return middle, Score.of(poses, Pose.stack([middle] * len(poses)))
