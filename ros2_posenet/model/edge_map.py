"""The outlines and creases of a mesh, which hold whatever its paint."""

from dataclasses import dataclass

from ros2_posenet.util.arrays import Array


@dataclass(frozen=True, eq=False)
class EdgeMap:
    """For each of many viewpoints, points on the edges seen from there. Unused rows are NaN."""

    viewpoints: Array  # (V, 3)
    edge_points: Array  # (V, K, 3)
    tangents: Array  # (V, K, 3)
