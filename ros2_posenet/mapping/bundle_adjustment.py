"""Bundle adjustment with the labels as priors.

Labels are too noisy to take as exact, and images alone know neither scale nor the valve frame.
So each frame's pose is free, but pulled towards its label. The labels and the camera may depend
on a few shared parameters, which is how the labeller calibrates them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.geometry.pose import Pose, skew
from ros2_posenet.geometry.shutter import as_exposed
from ros2_posenet.util.arrays import Array, norm, sum_by

# Shared parameters, each with a prior of N(0, 1) -> the camera, and valve_from_camera labels.
RigModel = Callable[[Array], tuple[Camera, Pose]]
_LEAST_LABEL_SIGMA = np.repeat([3e-4, 3e-4], 3)
_POINTS_AT_ONCE = 600
FIRST_LABEL_SIGMA = np.repeat([3e-3, 4e-3], 3)


@dataclass(frozen=True, eq=False)
class Bundle:
    valve_from_camera: Pose
    points: Array
    shared: Array
    label_sigma: Array  # Metres, then radians.
    shared_covariance: Array | None = None
    twists: Array | None = None  # One for each frame, held fixed. None is at rest.
    label_slack: float = 1.0  # Widens label_sigma, for labels that err alike from frame to frame.

    def in_camera(self, camera: Camera, seen: Observations) -> Array:
        """Return each observation's point in the camera's frame, at the time of its row."""
        poses = self.valve_from_camera.inverse()[seen.frame]
        twists = None if self.twists is None else self.twists[seen.frame]
        return poses.apply(as_exposed(self.points[seen.point], camera, poses, twists, seen.pixel))

    def errors_px(self, camera: Camera, seen: Observations) -> Array:
        pixels = camera.project(self.in_camera(camera, seen))
        return np.nan_to_num(norm(pixels - seen.pixel), nan=1e3)


def adjust(bundle: Bundle, seen: Observations, rig: RigModel, steps: int) -> Bundle:
    """Take robust Gauss-Newton steps. A point is seen at most once in a frame."""
    seen = seen[seen.point.argsort(kind='stable')]
    for _ in range(steps):
        bundle = _step(bundle, seen, rig)
    return bundle


def _step(bundle: Bundle, seen: Observations, rig: RigModel) -> Bundle:
    frames = len(bundle.valve_from_camera)
    shared = len(bundle.shared)
    camera, labels = rig(bundle.shared)
    nudged = [rig(bundle.shared + 1e-3 * axis) for axis in np.eye(shared)]
    size = 6 * frames + shared
    normal = np.zeros((size, size))
    gradient = np.zeros(size)
    _add_labels(normal, gradient, bundle, labels, [labels for _, labels in nudged])

    residual, d_pose, d_point, d_shared = _linearise(bundle, seen, camera, [c for c, _ in nudged])
    pose_t = d_pose.transpose(0, 2, 1)
    point_t = d_point.transpose(0, 2, 1)
    rows = 6 * np.arange(frames)[:, None] + np.arange(6)
    normal[rows[:, :, None], rows[:, None]] += sum_by(seen.frame, pose_t @ d_pose, frames)
    gradient[rows] += sum_by(seen.frame, pose_t @ residual[..., None], frames)[..., 0]
    count = len(bundle.points)
    point_shared = np.zeros((count, 3, shared))
    if d_shared.any():
        cross = sum_by(seen.frame, pose_t @ d_shared, frames).reshape(-1, shared)
        normal[: 6 * frames, 6 * frames :] += cross
        normal[6 * frames :, : 6 * frames] += cross.T
        flat = d_shared.reshape(-1, shared)
        normal[6 * frames :, 6 * frames :] += flat.T @ flat
        gradient[6 * frames :] += flat.T @ residual.ravel()
        point_shared = sum_by(seen.point, point_t @ d_shared, count)

    # Eliminate the points (the Schur complement), in units in which each one's block is I.
    block = sum_by(seen.point, point_t @ d_point, count)
    damping = 1e-8 * np.trace(block, axis1=1, axis2=2) + 1e-2
    whiten = np.linalg.inv(np.linalg.cholesky(block + damping[:, None, None] * np.eye(3)))
    pull = (whiten @ sum_by(seen.point, point_t @ residual[..., None], count))[..., 0]
    link = whiten[seen.point] @ (point_t @ d_pose)
    point_shared = whiten @ point_shared
    for first in range(0, count, _POINTS_AT_ONCE):
        some = slice(first, first + _POINTS_AT_ONCE)
        part = slice(*np.searchsorted(seen.point, [some.start, some.stop]))
        dense = np.zeros((len(pull[some]), 3, size))
        by_frame = dense[:, :, : 6 * frames].reshape(-1, 3, frames, 6)  # A view of `dense`.
        by_frame[seen.point[part] - first, :, seen.frame[part]] = link[part]
        dense[:, :, 6 * frames :] = point_shared[some]
        links = dense.reshape(-1, size)
        normal -= links.T @ links
        gradient -= links.T @ pull[some].ravel()

    factor = scipy.linalg.cho_factor(normal, overwrite_a=True, check_finite=False)
    step = scipy.linalg.cho_solve(factor, gradient, check_finite=False)
    pose_step = step[: 6 * frames].reshape(-1, 6)
    shared_step = step[6 * frames :]
    pull -= sum_by(seen.point, link @ pose_step[seen.frame][..., None], count)[..., 0]
    pull -= point_shared @ shared_step
    moved = Bundle(
        bundle.valve_from_camera.plus(pose_step),
        bundle.points + (whiten.transpose(0, 2, 1) @ pull[..., None])[..., 0],
        bundle.shared + shared_step,
        bundle.label_sigma,
        scipy.linalg.cho_solve(factor, np.eye(size, shared, -6 * frames))[6 * frames :],
        bundle.twists,
        bundle.label_slack,
    )
    sighted = np.bincount(seen.frame, minlength=frames) >= 10
    if not sighted.any():
        return moved
    miss = np.abs(rig(moved.shared)[1].minus(moved.valve_from_camera))[sighted]
    sigma = 1.6 * np.median(miss.reshape(-1, 2, 3), (0, 2)).repeat(3)
    return replace(moved, label_sigma=np.maximum(sigma, _LEAST_LABEL_SIGMA))


def _add_labels(
    normal: Array, gradient: Array, bundle: Bundle, labels: Pose, nudged: list[Pose]
) -> None:
    """Add the pull of the labels on the poses, and the prior of the shared parameters."""
    miss = labels.minus(bundle.valve_from_camera)
    chi2 = ((miss / bundle.label_sigma) ** 2).sum(1, keepdims=True)
    weight = (1 / (bundle.label_slack * bundle.label_sigma) ** 2 / (1 + chi2 / 30)).ravel()
    slope = np.array([other.minus(labels) / 1e-3 for other in nudged]).reshape(-1, miss.size)
    end = miss.size
    normal[np.arange(end), np.arange(end)] = weight
    normal[end:, :end] = -slope * weight
    normal[:end, end:] = normal[end:, :end].T
    normal[end:, end:] = slope * weight @ slope.T + np.eye(len(nudged))
    gradient[:end] = weight * miss.ravel()
    gradient[end:] = -slope @ gradient[:end] - bundle.shared


def _linearise(
    bundle: Bundle, seen: Observations, camera: Camera, nudged: list[Camera]
) -> tuple[Array, Array, Array, Array]:
    """Return weighted residuals and their slopes over pose, point and shared parameters."""
    poses = bundle.valve_from_camera[seen.frame]
    line = bundle.points[seen.point] - poses.xyz
    turn = poses.rotation.transpose(0, 2, 1)
    in_camera = bundle.in_camera(camera, seen)
    pixel = camera.project(in_camera)
    lens = np.stack([camera.project(in_camera + 1e-6 * axis) - pixel for axis in np.eye(3)], 2)
    d_point = lens / 1e-6 @ turn
    d_shared = np.zeros((len(seen), 2, len(nudged)))
    for column, other in enumerate(nudged):
        if other != camera:
            same_rows = other.readout_s == camera.readout_s
            exposed = in_camera if same_rows else bundle.in_camera(other, seen)
            d_shared[..., column] = (other.project(exposed) - pixel) / 1e-3
    residual = seen.pixel - pixel
    usable = np.isfinite(d_point.sum((1, 2)) + d_shared.sum((1, 2))) & (in_camera[:, 2] > 0.02)
    error = np.where(usable, norm(residual), np.inf)
    sigma = max(float(np.median(error[usable])) if usable.any() else 0.0, 0.05)
    # Observations of one patch err alike, so each counts for less than its scatter suggests.
    root = 1 / (2 * sigma * np.sqrt(1 + (error / (2 * sigma)) ** 2))
    d_point, d_shared = (np.nan_to_num(d) * root[:, None, None] for d in (d_point, d_shared))
    d_pose = np.concatenate([-d_point, d_point @ skew(line)], 2)
    return np.nan_to_num(residual) * root[:, None], d_pose, d_point, d_shared
