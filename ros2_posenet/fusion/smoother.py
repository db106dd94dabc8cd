"""Carries the pose across a spell without the valve, on the IMU and on corners of the scene.

The IMU alone gives a Gaussian prior, with covariance P, over the present state and the poses that
were cloned at keyframes since the last fix. Each frame takes one Gauss-Newton step on that prior
and all observations of all corners. Nothing is committed until the valve returns, so an early
mistake about a corner does not last.

Over the poses x and the corners c, the corners' normal equations are

    | A   B | | dx |   | a |
    | B'  C | | dc | = | b |

C is block diagonal. The Schur complement leaves the information N = A - B C^-1 B' about the poses,
and the gradient n = a - B C^-1 b. Both were linearised at the last correction e0 of the prior's
mean. If S picks the poses out of the state, the new correction and covariance are

    e = P S' (I + N S P S')^-1 (n + N S e0)        P - P S' (I + N S P S')^-1 N S P

This form inverts neither P, which cloning makes singular, nor N, which knows no scale.
Then dc = C^-1 (b - B' S (e - e0)).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ros2_posenet.config.fusion import SmootherConfig
from ros2_posenet.fusion.corner_tracker import CornerTracker
from ros2_posenet.fusion.eskf import POSE, SIZE, FilterState
from ros2_posenet.fusion.inverse_depth import project_corners
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.robust import cauchy_weights
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.stamps import seconds_to_ns

Picture = Callable[[], tuple[Array, Camera] | None]  # Grey, decoded only if it is needed.
# The parts of the joint state.
_PRESENT = slice(SIZE)
_CLONES = slice(SIZE, None)
# The columns of an observation's linearisation.
_BY_POSE = slice(0, 6)
_BY_CORNER = slice(6, 9)
_RESIDUAL = 9


@dataclass(frozen=True, eq=False)
class _Corners:
    valve_from_anchor: Pose
    parameters: Array  # x, y and inverse depth, as fusion.inverse_depth defines them.
    rays: Array  # (corners, keyframes, 2); NaN where unseen. The last column is the present.


@dataclass(frozen=True, eq=False)
class _ReducedSystem:
    """The normal equations with the corners eliminated. With C = L L', `whitening` is L^-1."""

    information: Array  # N
    gradient: Array  # n
    whitening: Array
    coupling: Array  # L^-1 B'
    corner_gradient: Array  # L^-1 b

    def corner_steps(self, pose_step: Array) -> Array:
        left = self.corner_gradient - self.coupling @ pose_step
        return (self.whitening.transpose(0, 2, 1) @ left[..., None])[..., 0]


class VisualInertialSmoother:
    def __init__(
        self,
        state: FilterState,
        picture: Picture | None,
        camera_from_imu: Pose,
        config: SmootherConfig,
    ) -> None:
        """Begin at the last fix."""
        self._config = config
        self._imu_from_camera = camera_from_imu.inverse()
        self._tracker = CornerTracker(config.corners)
        self.prior = state
        """The present state, by the IMU alone."""
        self._covariance = state.covariance  # P
        self._correction = np.zeros(SIZE)  # e
        self._keyframes = Pose.stack([])
        self._next_keyframe_ns = state.time_ns
        self._corners = _Corners(Pose.stack([]), np.empty((0, 3)), np.empty((0, 1, 2)))
        self.add(state, np.eye(SIZE), picture)

    def add(
        self, prior: FilterState, transition: Array, picture: Picture | None
    ) -> FilterState | None:
        """Take `self.prior` propagated to a frame. Return a better state, if corners give one."""
        self._propagate(prior, transition)
        self._corners.rays[:, -1] = np.nan
        if picture is None or (decoded := picture()) is None:
            return None
        grey, camera = decoded
        keyframe = prior.time_ns >= self._next_keyframe_ns
        self._add_observations(*self._tracker.add(grey, camera, keyframe))
        state = self._update(camera.focal)
        if keyframe:
            self._clone_pose()
        return state

    def _propagate(self, prior: FilterState, transition: Array) -> None:
        covariance = self._covariance.copy()
        covariance[_PRESENT, _PRESENT] = prior.covariance
        covariance[_PRESENT, _CLONES] = transition @ covariance[_PRESENT, _CLONES]
        covariance[_CLONES, _PRESENT] = covariance[_PRESENT, _CLONES].T
        self._covariance = covariance
        self._correction[_PRESENT] = transition @ self._correction[_PRESENT]
        self.prior = prior

    @property
    def _pose_rows(self) -> Array:
        """S: the rows of the clones, and then those of the present pose."""
        return np.r_[SIZE : len(self._correction), POSE]

    def _poses(self) -> Pose:
        """Return valve_from_imu at each keyframe, and now."""
        poses = Pose.stack([self._keyframes, self.prior.valve_from_imu])
        return poses.plus(self._correction[self._pose_rows].reshape(-1, 6))

    def _add_observations(self, ids: Array, rays: Array) -> None:
        old = self._corners
        new_rays = rays[ids >= len(old.parameters)]
        if count := len(new_rays):
            anchor = self._poses()[-1] @ self._imu_from_camera
            self._corners = _Corners(
                Pose.stack([old.valve_from_anchor, *[anchor] * count]),
                np.concatenate([old.parameters, new_rays * (1, 1, self._config.inverse_depth)]),
                np.concatenate([old.rays, np.full((count, *old.rays.shape[1:]), np.nan)]),
            )
        self._corners.rays[ids, -1] = rays[:, :2]

    def _clone_pose(self) -> None:
        rows = np.r_[: len(self._correction), POSE]
        self._covariance = self._covariance[np.ix_(rows, rows)]
        self._correction = self._correction[rows]
        self._keyframes = Pose.stack([self._keyframes, self.prior.valve_from_imu])
        self._next_keyframe_ns = self.prior.time_ns + seconds_to_ns(self._config.keyframe_s)
        old = self._corners
        rays = np.concatenate([old.rays, old.rays[:, -1:]], 1)
        self._corners = _Corners(old.valve_from_anchor, old.parameters, rays)

    def _update(self, focal: float) -> FilterState | None:
        """Take one Gauss-Newton step from the last frame's answer."""
        config = self._config
        parameters = self._corners.parameters
        observations = np.isfinite(self._corners.rays[..., 0]).sum(1)
        used = np.flatnonzero(observations >= config.min_observations)
        if len(used) < config.min_corners:
            return None
        system = self._eliminate_corners(self._linearise(used, focal), parameters[used, 2])

        rows = self._pose_rows
        cross = self._covariance[rows]  # S P
        before = self._correction[rows]  # S e0
        information = system.information
        sides = np.c_[system.gradient + information @ before, information @ cross[:, _PRESENT]]
        solved = np.linalg.solve(np.eye(len(rows)) + information @ cross[:, rows], sides)
        self._correction = solved[:, 0] @ cross
        pose_step = self._correction[rows] - before
        parameters[used] += system.corner_steps(pose_step)
        parameters[:, 2] = parameters[:, 2].clip(*config.inverse_depth_limits)

        correction = self._correction[POSE]
        chi2 = correction @ np.linalg.solve(self.prior.covariance[POSE, POSE], correction)
        if not chi2 < config.max_correction_chi2:
            self._correction = np.zeros_like(self._correction)
            return None
        gained = cross[:, _PRESENT].T @ solved[:, 1:]
        covariance = self.prior.covariance - (gained + gained.T) / 2
        # One step may overshoot, as when the corners that held the scale leave the view.
        covariance[POSE, POSE] += np.outer(pose_step[-6:], pose_step[-6:])
        return self.prior.plus(self._correction[_PRESENT], covariance)

    def _linearise(self, used: Array, focal: float) -> Array:
        """Return (corners, keyframes, 2, 10): whitened Jacobians, each with its residual."""
        config = self._config
        rays = self._corners.rays[used]
        corner, frame = np.nonzero(np.isfinite(rays[..., 0]))
        projected, jacobian = project_corners(
            self._corners.parameters[used[corner]],
            self._corners.valve_from_anchor[used[corner]],
            self._poses()[frame],
            self._imu_from_camera,
            config.min_cosine,
        )
        residual = rays[corner, frame] - projected
        # A corner that moves is wrong in all its observations, so it is weighted as a whole.
        mean_square = np.bincount(corner, (focal * norm(residual)) ** 2) / np.bincount(corner)
        halved_at = max(config.outlier_px**2, config.outlier_ratio * np.median(mean_square))
        root_weight = focal / config.sigma_px * cauchy_weights(mean_square, halved_at)
        linearised = np.zeros((*rays.shape, _RESIDUAL + 1))
        rows = np.concatenate([jacobian, residual[..., None]], 2)
        linearised[corner, frame] = rows * root_weight[corner, None, None]
        return linearised

    def _eliminate_corners(self, linearised: Array, inverse_depth: Array) -> _ReducedSystem:
        config = self._config
        count, frames = linearised.shape[:2]
        products = linearised.transpose(0, 1, 3, 2) @ linearised
        of_corners = products[:, :, _BY_CORNER].sum(1)
        of_poses = products[:, :, _BY_POSE].sum(0)
        corner_normal = of_corners[..., _BY_CORNER] + 1e-6 * np.eye(3)  # C
        corner_gradient = of_corners[..., _RESIDUAL]  # b
        prior_weight = config.inverse_depth_sigma**-2
        corner_normal[:, 2, 2] += prior_weight
        corner_gradient[:, 2] += prior_weight * (config.inverse_depth - inverse_depth)

        whitening = np.linalg.inv(np.linalg.cholesky(corner_normal))
        mixed = products[:, :, _BY_CORNER, _BY_POSE].transpose(0, 2, 1, 3)  # B'
        coupling = whitening @ mixed.reshape(count, 3, -1)
        corner_gradient = (whitening @ corner_gradient[..., None])[..., 0]
        stacked = coupling.reshape(3 * count, -1)
        information = -stacked.T @ stacked
        blocks = np.arange(6 * frames).reshape(-1, 6)
        information[blocks[:, :, None], blocks[:, None]] += of_poses[..., _BY_POSE]
        gradient = of_poses[..., _RESIDUAL].ravel() - stacked.T @ corner_gradient.ravel()
        return _ReducedSystem(information, gradient, whitening, coupling, corner_gradient)
