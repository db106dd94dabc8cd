"""Places the map by all the labels. Its few keyframes leave it some of their noise."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from ros2_posenet.geometry.pose import Pose, skew
from ros2_posenet.mapping.uncertainty_fit import require_matches
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.util.arrays import Array, norm, sum_by

_MOST_BLOCKS = 20
_LEAST_IN_BLOCK = 4
_LEVEL = 0.975  # Few blocks tell their spread badly. It is widened by Student's t at this level.
_UNSEEN = 1.5  # The template's own noise is in every label alike, so no residual shows it.


@dataclass(frozen=True, eq=False)
class Move:
    """A scaling, then a rigid motion."""

    scale: float
    pose: Pose
    sigmas: tuple[float, float]  # How well the result is placed, in metres and radians.

    def of_points(self, points: Array) -> Array:
        return self.pose.apply(self.scale * points)

    def of_cameras(self, camera_from_map: Pose) -> Pose:
        """Return the poses that the moved map gives for the same images."""
        return (
            Pose(camera_from_map.rotation, self.scale * camera_from_map.xyz) @ self.pose.inverse()
        )

    def of_map(self, patches: PatchMap) -> PatchMap:
        return replace(
            patches,
            points=self.of_points(patches.points),
            seen_from=self.of_points(patches.seen_from),
            ray_steps=self.pose.rotate(patches.ray_steps),
            normals=self.pose.rotate(patches.normals),
        )


def anchor(found: Pose, labels: Pose) -> Move:
    """Return the move that best takes camera_from_map poses to their labels, in order of time."""
    require_matches(found, 'place the map')
    ours = found[found.valid].inverse()
    miss = labels[found.valid].inverse().minus(ours)
    slope = np.zeros((len(ours), 6, 7))
    slope[:, :, :6] = np.eye(6)
    slope[:, :3, 6] = ours.xyz
    slope[:, :3, 3:6] = -skew(ours.xyz)
    blocks = min(_MOST_BLOCKS, len(ours) // _LEAST_IN_BLOCK)
    block = np.arange(len(ours)) * blocks // len(ours)
    left = miss
    for _ in range(5):
        sigma = 1.48 * np.median(np.abs(left).reshape(-1, 2, 3), (0, 2)).repeat(3) + 1e-6
        weight = 1 / sigma**2 / (1 + (norm(left / sigma) ** 2 / 30)[:, None])
        weighted = slope.transpose(0, 2, 1) * weight[:, None]
        normal = sum_by(block, weighted @ slope, blocks)
        pull = sum_by(block, weighted @ miss[..., None], blocks)
        step = np.linalg.solve(normal.sum(0) + np.eye(7), pull.sum(0))[:, 0]
        left = miss - slope @ step
    # Neighbouring labels err alike, so the spread comes from leaving out whole blocks of time.
    without = np.linalg.solve(normal.sum(0) + np.eye(7) - normal, pull.sum(0) - pull)[..., 0]
    few_blocks = stdtrit(blocks - 1, _LEVEL) / stdtrit(_MOST_BLOCKS - 1, _LEVEL)
    variance = (blocks - 1) * without.var(0) * few_blocks**2
    metres = np.sqrt(variance[:3].mean() + variance[6] * np.mean(ours.xyz**2))
    sigmas = _UNSEEN * float(metres), _UNSEEN * float(np.sqrt(variance[3:6].mean()))
    return Move(1 + float(step[6]), Pose.identity().plus(step[:6]), sigmas)
