"""Carries the pose across a spell without the valve, on the IMU and on corners of the scene.

The IMU alone gives a joint Gaussian over the present state and the poses at keyframes since the
last fix. Each frame fits that anew to all the corners, whose depths are unknown and eliminated.
Nothing is committed until the valve returns, so an early mistake about a corner does not last.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ros2_posenet.fusion.corner_tracker import CornerTracker
from ros2_posenet.fusion.eskf import POSE, FilterState
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose, skew
from ros2_posenet.util.arrays import Array, norm

Picture = Callable[[], tuple[Array, Camera] | None]  # Grey, decoded only if it is needed.
_KEYFRAME_NS = 250_000_000
# A corner drifts, so it is worth less than its scatter suggests.
_SIGMA_PX = 0.7
_ODD_PX = 0.35
# 1/m
_NEARNESS = 0.4
_NEARNESS_SIGMA = 2.0
_NEARNESS_LIMITS = (0.05, 4.0)
_LEAST_CORNERS = 10
_MOST_SHIFT_CHI2 = 40.0


@dataclass(frozen=True, eq=False)
class _Corners:
    """A corner lies along (x, y, 1) from the camera that first saw it, at the depth 1/nearness."""

    valve_from_first: Pose
    place: Array  # x, y and nearness.
    rays: Array  # (corners, keyframes, 2); NaN where unseen. The last column is the present.


class VisualInertialSmoother:
    def __init__(self, state: FilterState, picture: Picture | None, camera_from_imu: Pose) -> None:
        """Begin at the last fix."""
        self._imu_from_camera = camera_from_imu.inverse()
        self._tracker = CornerTracker()
        self.prior = state
        self._covariance = state.covariance
        self._shift = np.zeros(18)
        self._keyframes = Pose.stack([])
        self._keyframe_ns = state.time_ns - _KEYFRAME_NS
        self._corners = _Corners(Pose.stack([]), np.empty((0, 3)), np.empty((0, 1, 2)))
        self.add(state, np.eye(18), picture)

    def add(
        self, prior: FilterState, transition: Array, picture: Picture | None
    ) -> FilterState | None:
        """Take `self.prior` carried to a frame. Return a better state, if corners give one."""
        covariance = self._covariance = self._covariance.copy()
        covariance[:18, 18:] = transition @ covariance[:18, 18:]
        covariance[18:, :18] = covariance[:18, 18:].T
        covariance[:18, :18] = prior.covariance
        self.prior = prior
        self._shift[:18] = transition @ self._shift[:18]
        self._corners.rays[:, -1] = np.nan
        if picture is None or (seen := picture()) is None:
            return None
        keyframe = prior.time_ns - self._keyframe_ns >= _KEYFRAME_NS
        self._note(*self._tracker.add(*seen, top_up=keyframe))
        state = self._fit(seen[1].focal)
        if keyframe:
            self._keep_keyframe()
        return state

    def _poses(self) -> Pose:
        """Return valve_from_imu at each keyframe, and now."""
        poses = Pose.stack([self._keyframes, self.prior.valve_from_imu])
        return poses.plus(self._shift[self._pose_rows].reshape(-1, 6))

    @property
    def _pose_rows(self) -> Array:
        return np.r_[18 : len(self._shift), POSE]

    def _note(self, numbers: Array, rays: Array) -> None:
        old = self._corners
        if count := len(new := rays[numbers >= len(old.place)]):
            first = self._poses()[-1] @ self._imu_from_camera
            self._corners = _Corners(
                Pose.stack([old.valve_from_first, *[first] * count]),
                np.concatenate([old.place, new * (1, 1, _NEARNESS)]),
                np.concatenate([old.rays, np.full((count, *old.rays.shape[1:]), np.nan)]),
            )
        self._corners.rays[numbers, -1] = rays[:, :2]

    def _keep_keyframe(self) -> None:
        rows = np.r_[: len(self._shift), POSE]
        old = self._corners
        self._covariance = self._covariance[np.ix_(rows, rows)]
        self._shift = self._shift[rows]
        self._keyframes = Pose.stack([self._keyframes, self.prior.valve_from_imu])
        self._keyframe_ns = self.prior.time_ns
        rays = np.concatenate([old.rays, old.rays[:, -1:]], 1)
        self._corners = _Corners(old.valve_from_first, old.place, rays)

    def _fit(self, focal: float) -> FilterState | None:
        """Take one Gauss-Newton step from the last frame's answer."""
        corners = self._corners
        used = np.flatnonzero(np.isfinite(corners.rays[..., 0]).sum(1) >= 3)
        if len(used) < _LEAST_CORNERS:
            return None
        slopes = self._linearise(used, focal)  # (corners, keyframes, 2, pose + place + residual)
        count, frames = slopes.shape[:2]
        products = slopes.transpose(0, 1, 3, 2) @ slopes
        own = products[:, :, 6:9, 6:].sum(1)
        own[:, 2, 2] += _NEARNESS_SIGMA**-2
        own[:, 2, 3] += (_NEARNESS - corners.place[used, 2]) * _NEARNESS_SIGMA**-2
        whiten = np.linalg.inv(np.linalg.cholesky(own[..., :3] + 1e-6 * np.eye(3)))
        link = whiten @ products[:, :, 6:9, :6].transpose(0, 2, 1, 3).reshape(count, 3, -1)
        pull = whiten @ own[..., 3:]
        flat = link.reshape(3 * count, -1)
        by_frame = products[:, :, :6].sum(0)
        blocks = np.arange(6 * frames).reshape(-1, 6)
        normal = -flat.T @ flat
        normal[blocks[:, :, None], blocks[:, None]] += by_frame[..., :6]
        gradient = by_frame[..., 9].ravel() - flat.T @ pull.ravel()

        rows = self._pose_rows
        cross = self._covariance[rows]
        before = self._shift[rows]
        wanted = np.c_[gradient + normal @ before, normal @ cross[:, :18]]
        solved = np.linalg.solve(np.eye(len(rows)) + normal @ cross[:, rows], wanted)
        self._shift = solved[:, 0] @ cross
        step = whiten.transpose(0, 2, 1) @ (pull - (link @ (self._shift[rows] - before))[..., None])
        corners.place[used] += step[..., 0]
        corners.place[:, 2] = corners.place[:, 2].clip(*_NEARNESS_LIMITS)

        shift = self._shift[POSE]
        prior = self.prior.covariance
        if not shift @ np.linalg.solve(prior[POSE, POSE], shift) < _MOST_SHIFT_CHI2:
            self._shift = np.zeros_like(self._shift)  # The IMU says that these corners move.
            return None
        gained = cross[:, :18].T @ solved[:, 1:]
        covariance = prior - (gained + gained.T) / 2
        # One step may overshoot, as when the corners that held the scale leave the view.
        moved = (self._shift[rows] - before)[-6:]
        covariance[POSE, POSE] += np.outer(moved, moved)
        return self.prior.plus(self._shift[:18], covariance)

    def _linearise(self, used: Array, focal: float) -> Array:
        rays = self._corners.rays[used]
        place = self._corners.place[used]
        corner, frame = np.nonzero(np.isfinite(rays[..., 0]))
        imu = self._poses()[frame]
        camera = imu @ self._imu_from_camera
        first = self._corners.valve_from_first[used[corner]]
        nearness = place[corner, 2:]
        baseline = first.xyz - camera.xyz
        way = first.rotate(place[corner] * (1, 1, 0) + (0, 0, 1)) + nearness * baseline
        back = camera.rotation.transpose(0, 2, 1)
        seen = (back @ way[..., None])[..., 0]
        depth = np.maximum(seen[:, 2:], 0.1)
        ideal = seen[:, :2] / depth
        lens = (back[:, :2] - ideal[..., None] * back[:, 2:]) / depth[..., None]
        moves = [
            -nearness[..., None] * np.eye(3),
            skew(way + nearness * (camera.xyz - imu.xyz)),
            first.rotation[..., :2],
            baseline[..., None],
        ]
        residual = rays[corner, frame] - ideal
        # A corner that moves is wrong in all its observations, so it is weighted as a whole.
        mean2 = np.bincount(corner, (focal * norm(residual)) ** 2) / np.bincount(corner)
        odd2 = max(_ODD_PX**2, 2 * float(np.median(mean2)))
        root = focal / _SIGMA_PX / (1 + mean2 / odd2)
        slopes = np.zeros((*rays.shape, 10))
        rows = np.concatenate([lens @ np.concatenate(moves, 2), residual[..., None]], 2)
        slopes[corner, frame] = rows * root[corner, None, None]
        return slopes
