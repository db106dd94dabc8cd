"""Places a map by many given poses, with a similarity, Sim(3).

The map's few keyframes leave it some of their priors' noise. So the similarity is small, and linear
in its shift dt, turn dw and scaling ds about the region's centre. It moves a camera that is at p
from there by dt - [p]x dw + p ds, and turns it by dw.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from ros2_posenet.config.mapping import DEFAULT_MAPPING, AlignmentConfig, MappingConfig
from ros2_posenet.geometry.pose import Pose, exp_rotation, nearest_rotation, skew
from ros2_posenet.geometry.robust import cauchy_weights, median_sigma
from ros2_posenet.mapping.uncertainty_fit import require_matches
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.model.uncertainty import Sigmas
from ros2_posenet.util.arrays import Array, norm

_SHIFT = slice(0, 3)
_TURN = slice(3, 6)
_SCALING = 6
_ORIGIN = np.zeros(3)


@dataclass(frozen=True, eq=False)
class Similarity:
    """A scaling, then a rigid motion."""

    scale: float
    pose: Pose
    sigmas: Sigmas = (0.0, 0.0)  # How well it places the valve frame, in metres and radians.

    @staticmethod
    def about(centre: Array, step: Array) -> Similarity:
        """Return a small shift, turn and scaling, (dt, dw, ds), about a centre."""
        scale = 1 + float(step[_SCALING])
        rotation = exp_rotation(step[_TURN])
        return Similarity(scale, Pose(rotation, centre + step[_SHIFT] - scale * rotation @ centre))

    def __matmul__(self, other: Similarity) -> Similarity:
        pose = Pose(self.pose.rotation @ other.pose.rotation, self.of_points(other.pose.xyz))
        return Similarity(self.scale * other.scale, pose)

    def inverse(self) -> Similarity:
        back = self.pose.inverse()
        return Similarity(1 / self.scale, Pose(back.rotation, back.xyz / self.scale))

    def of_points(self, points: Array) -> Array:
        return self.pose.apply(self.scale * points)

    def of_cameras(self, camera_from_map: Pose) -> Pose:
        """Return the poses that the moved map gives for the same images."""
        scaled = Pose(camera_from_map.rotation, self.scale * camera_from_map.xyz)
        return scaled @ self.pose.inverse()

    def of_map(self, patches: PatchMap) -> PatchMap:
        return replace(
            patches,
            points=self.of_points(patches.points),
            seen_from=self.of_points(patches.seen_from),
            ray_steps=self.pose.rotate(patches.ray_steps),
            normals=self.pose.rotate(patches.normals),
        )


def similarity_between(points: Array, targets: Array) -> Similarity:
    """Return what best takes (N, 3) points to their targets, by Horn's closed form."""
    ours = points - points.mean(0)
    theirs = targets - targets.mean(0)
    rotation = nearest_rotation(theirs.T @ ours)
    scale = float(np.linalg.norm(theirs) / np.linalg.norm(ours))
    return Similarity(scale, Pose(rotation, targets.mean(0) - scale * rotation @ points.mean(0)))


def fit_similarity(
    found: Pose, given: Pose, centre: Array = _ORIGIN, config: MappingConfig = DEFAULT_MAPPING
) -> Similarity:
    """Return what best takes camera_from_map poses to the given ones, both in order of time."""
    require_matches(found, 'place the map', config.uncertainty)
    map_from_camera = found[found.valid].inverse()
    difference = given[found.valid].inverse().minus(map_from_camera)
    lever = map_from_camera.xyz - centre
    jacobian = np.zeros((len(lever), 6, 7))
    jacobian[:, :, :6] = np.eye(6)
    jacobian[:, _SHIFT, _TURN] = -skew(lever)
    jacobian[:, _SHIFT, _SCALING] = lever

    # A bad pose is bad in all six axes, whereas SciPy's robust losses would weigh each alone.
    residual = difference
    for _ in range(config.alignment.iterations):
        sigma = median_sigma(residual.reshape(-1, 2, 3), (0, 2)).repeat(3) + 1e-6
        weight = cauchy_weights(norm(residual / sigma) ** 2, config.alignment.cauchy_chi2)
        root = np.sqrt(weight)[:, None] / sigma
        step = _least_squares(jacobian, difference, root)
        residual = difference - jacobian @ step
    sigmas = _jackknife(jacobian, difference, root, centre, config.alignment)
    return replace(Similarity.about(centre, step), sigmas=sigmas)


def _least_squares(jacobian: Array, difference: Array, root_weight: Array) -> Array:
    rows = (root_weight[..., None] * jacobian).reshape(difference.size, -1)
    return np.linalg.lstsq(rows, (root_weight * difference).ravel())[0]


def _jackknife(
    jacobian: Array, difference: Array, root_weight: Array, centre: Array, config: AlignmentConfig
) -> Sigmas:
    """Neighbouring poses err alike, so the variance comes from leaving out blocks of time."""
    count = len(difference)
    blocks = min(config.max_blocks, count // config.min_block_frames)
    block = np.arange(count) * blocks // count
    weights = (root_weight * (block != left_out)[:, None] for left_out in range(blocks))
    steps = np.array([_least_squares(jacobian, difference, each) for each in weights])
    steps[:, _SHIFT] = [Similarity.about(centre, step).pose.xyz for step in steps]
    quantile, usual_quantile = stdtrit([blocks - 1, config.max_blocks - 1], config.confidence)
    variance = (blocks - 1) * steps.var(0) * (config.widening * quantile / usual_quantile) ** 2
    lever = jacobian[:, _SHIFT, _SCALING]
    metres = np.sqrt(variance[_SHIFT].mean() + variance[_SCALING] * np.mean(lever**2))
    return float(metres), float(np.sqrt(variance[_TURN].mean()))
