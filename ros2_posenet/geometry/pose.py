"""Rigid transforms. `a_from_b` takes points in b to a, and is the pose of b in a."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ros2_posenet.util.arrays import Array, norm, unit

_GENERATORS = -np.cross(np.eye(3)[:, None], np.eye(3)[None]).reshape(3, 9)


def skew(vector: Array) -> Array:
    """Return the (..., 3, 3) matrices for which skew(a) @ b is the cross product of a and b."""
    return (vector @ _GENERATORS).reshape(*vector.shape, 3)


def exp_rotation(rotvec: Array) -> Array:
    """Return rotation matrices for (3,) or (N, 3) rotation vectors in radians."""
    if rotvec.ndim == 1:  # One turn, as at the IMU's rate: far quicker in floats.
        x, y, z = rotvec.tolist()
        if not 0 < (angle := math.hypot(x, y, z)) < math.inf:
            return np.eye(3) + 0 * angle
        c = math.cos(angle)
        s = math.sin(angle) / angle
        k = 2 * (math.sin(angle / 2) / angle) ** 2
        return np.array(
            [
                [k * x * x + c, k * x * y - s * z, k * x * z + s * y],
                [k * x * y + s * z, k * y * y + c, k * y * z - s * x],
                [k * x * z - s * y, k * y * z + s * x, k * z * z + c],
            ]
        )
    half = norm(rotvec)[:, None] / 2
    return _matrix(rotvec * (np.sinc(half / np.pi) / 2), np.cos(half))


def _matrix(xyz: Array, w: Array) -> Array:
    """For unit quaternions. SciPy is slow to import, and the node must start quickly."""
    cross = skew(xyz)
    return np.eye(3) + 2 * (w[..., None] * cross + cross @ cross)


def quaternion(rotation: Array) -> Array:
    """Return Hamilton xyzw with w >= 0 for (..., 3, 3) matrices. NaN passes through."""
    if rotation.ndim == 2:  # One pose, as at the IMU's rate: far quicker in floats.
        (a, b, c), (d, e, f), (g, h, i) = rotation.tolist()
        if (w := 1 + a + e + i) > 1e-4:  # Short of a half turn.
            return np.array([h - f, c - g, d - b, w]) / math.hypot(h - f, c - g, d - b, w)
    r = rotation
    turned = np.swapaxes(rotation, -1, -2)
    trace = r[..., 0, 0] + r[..., 1, 1] + r[..., 2, 2]
    outer = np.empty((*r.shape[:-2], 4, 4))  # 4 q q^T; its largest row is the best conditioned.
    outer[..., :3, :3] = r + turned + (1 - trace)[..., None, None] * np.eye(3)
    outer[..., 3, :3] = outer[..., :3, 3] = (r - turned)[..., (2, 0, 1), (1, 2, 0)]
    outer[..., 3, 3] = 1 + trace
    best = np.einsum('...ii->...i', outer).argmax(-1)
    row = np.take_along_axis(outer, best[..., None, None], -2)[..., 0, :]
    sign = np.where(row[..., 3] < 0, -1, 1)
    signed_length = norm(row) * sign
    return row / signed_length[..., None]


def log_rotation(rotation: Array) -> Array:
    """Return rotation vectors for (..., 3, 3) matrices. NaN passes through."""
    if rotation.ndim == 2:  # One small turn, as the filter asks for: ten times quicker in floats.
        (a, b, c), (d, e, f), (g, h, i) = rotation.tolist()
        if (cosine := a + e + i - 1) > 0:
            size = math.hypot(h - f, c - g, d - b) + 1e-300
            return np.array([h - f, c - g, d - b]) * (math.atan2(size, cosine) / size)
    q = quaternion(rotation)
    sine = np.maximum(norm(q[..., :3]), 1e-30)
    return q[..., :3] * (2 * np.arctan2(sine, q[..., 3]) / sine)[..., None]


def nearest_rotation(matrix: Array) -> Array:
    """For targets.T @ vectors, it is what best turns the vectors to their targets (Kabsch)."""
    left, _, right = np.linalg.svd(matrix)
    return left * (1, 1, np.linalg.det(left @ right)) @ right


@dataclass(frozen=True, eq=False)
class Pose:
    """One transform, or a batch along the first axis. A missing pose is all NaN."""

    rotation: Array  # (3, 3) or (N, 3, 3)
    xyz: Array  # (3,) or (N, 3), metres

    @staticmethod
    def identity() -> Pose:
        return Pose(np.eye(3), np.zeros(3))

    @staticmethod
    def missing() -> Pose:
        return Pose(np.full((3, 3), np.nan), np.full(3, np.nan))

    @staticmethod
    def from_row(xyz_xyzw: ArrayLike) -> Pose:
        """Build from (7,) or (N, 7). A row with NaN or a zero quaternion is a missing pose."""
        given = np.asarray(xyz_xyzw, float)
        rows = given.reshape(-1, 7)
        sound = np.isfinite(rows).all(1) & (norm(rows[:, 3:]) > 1e-6)
        rotation = np.full((len(rows), 3, 3), np.nan)
        rotation[sound] = _matrix(*np.hsplit(unit(rows[sound, 3:]), [3]))
        poses = Pose(rotation, np.where(sound[:, None], rows[:, :3], np.nan))
        return poses[0] if given.ndim == 1 else poses

    @staticmethod
    def stack(poses: Sequence[Pose]) -> Pose:
        """Join single poses and batches into one batch."""
        return Pose(
            np.concatenate([np.empty((0, 3, 3))] + [p.rotation.reshape(-1, 3, 3) for p in poses]),
            np.concatenate([np.empty((0, 3))] + [p.xyz.reshape(-1, 3) for p in poses]),
        )

    def row(self) -> Array:
        """Return xyz then xyzw."""
        return np.concatenate([self.xyz, quaternion(self.rotation)], -1)

    @property
    def valid(self) -> Array:
        return np.asarray(np.isfinite(self.xyz).all(-1))

    def only(self, keep: Array) -> Pose:
        """Return the batch with every pose outside the mask missing."""
        blank = np.where(keep, 0.0, np.nan)
        return Pose(self.rotation + blank[:, None, None], self.xyz + blank[:, None])

    def __len__(self) -> int:
        if self.xyz.ndim == 1:
            raise TypeError('A single pose has no length.')
        return len(self.xyz)

    def __bool__(self) -> bool:
        """A single pose is true, and so is a batch that is not empty."""
        return bool(self.xyz.size)

    def __getitem__(self, index: Any) -> Pose:
        return Pose(self.rotation[index], self.xyz[index])

    def __matmul__(self, other: Pose) -> Pose:
        return Pose(self.rotation @ other.rotation, self.apply(other.xyz))

    def inverse(self) -> Pose:
        turned = self.rotation.swapaxes(-1, -2)
        return Pose(turned, -(turned @ self.xyz[..., None])[..., 0])

    def rotate(self, vectors: ArrayLike) -> Array:
        """Rotate any number of vectors by one pose, or one vector by each of a batch."""
        vectors = np.asarray(vectors)
        if self.rotation.ndim == 2:
            return vectors @ self.rotation.T
        return (self.rotation @ vectors[..., None])[..., 0]

    def apply(self, points: ArrayLike) -> Array:
        return self.rotate(points) + self.xyz

    def plus(self, delta: Array) -> Pose:
        """Shift by delta[:3] and turn by delta[3:], both along the parent frame's axes.

        Every 6x6 covariance in this package is over this delta, as REP 103 asks.
        """
        return Pose(exp_rotation(delta[..., 3:]) @ self.rotation, self.xyz + delta[..., :3])

    def minus(self, other: Pose) -> Array:
        """Return the delta for which other.plus(delta) is this pose."""
        turn = log_rotation(self.rotation @ other.rotation.swapaxes(-1, -2))
        return np.concatenate([self.xyz - other.xyz, turn], -1)

    def distance(self, other: Pose) -> tuple[Array, Array]:
        """Return the metres and the degrees between the two."""
        delta = self.minus(other)
        return norm(delta[..., :3]), np.degrees(norm(delta[..., 3:]))


# The thesis's camera looks along x, with y right and z down.
FORWARD_FROM_OPTICAL = Pose(np.array([[0.0, 0, 1], [1, 0, 0], [0, 1, 0]]), np.zeros(3))
# The valve frame turned z-up: x into the panel, y left, z up.
UPRIGHT_FROM_VALVE = Pose(np.diag([1.0, -1, -1]), np.zeros(3))
