"""From a network's output to a first pose, which nothing has checked."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ros2_posenet.config.localization import LocalizationConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pnp import ransac_pnp
from ros2_posenet.geometry.pose import FORWARD_FROM_OPTICAL, Pose
from ros2_posenet.localization.results import NO_CONSENSUS, Fix, Rejected
from ros2_posenet.model.uncertainty import Uncertainty
from ros2_posenet.util.arrays import Array


class Proposer(Protocol):
    def propose(self, output: Array) -> Fix | Rejected: ...


@dataclass(frozen=True, eq=False)
class LandmarkProposer:
    """RANSAC PnP on the landmarks that the network has found."""

    landmarks: Array
    view: Camera
    config: LocalizationConfig

    def propose(self, output: Array) -> Fix | Rejected:
        """`output` has a row for each landmark: u, v, their sigma, and its probability."""
        config = self.config.landmarks
        view = self.view
        probability = np.where(np.isfinite(output).all(1), output[:, 3], 0)
        found = probability > config.min_probability
        if found.sum() < config.enough_landmarks:
            found = probability > config.fallback_probability
        if found.sum() < self.config.pnp.min_points:
            return Rejected('the valve is not in view')
        rays = (output[found, :2].astype(float) - (view.cx, view.cy)) / view.focal
        sigma = output[found, 2].astype(float) / view.focal
        tolerance = config.ransac_tolerance_px / view.focal
        fit = ransac_pnp(self.landmarks[found], rays, sigma, tolerance, self.config.pnp)
        if fit is None:
            return NO_CONSENSUS
        matches = int(fit.inliers.sum())
        return Fix(fit.camera_from_valve, fit.covariance, matches, fit.inliers.mean())


@dataclass(frozen=True, eq=False)
class PoseNetProposer:
    """The regressed pose, with a covariance from Monte Carlo dropout."""

    uncertainty: Uncertainty
    network_from_valve: Pose

    def propose(self, output: Array) -> Fix | Rejected:
        """The first row is the pose, and the others are poses under dropout."""
        poses = FORWARD_FROM_OPTICAL.inverse() @ Pose.from_row(output) @ self.network_from_valve
        if not poses.valid.all():
            return Rejected('the network gave no pose')
        scatter = poses[1:].minus(poses[0])
        return Fix(poses[0], scatter.T @ scatter / len(scatter)).calibrated(self.uncertainty)
