"""The edges and the landmarks of a mesh, as seen from the viewpoints of training."""

import numpy as np
import trimesh
from scipy.spatial import KDTree

from ros2_posenet.mapping.build import MappingError
from ros2_posenet.mapping.views import Views, farthest_first
from ros2_posenet.model.edge_map import EdgeMap
from ros2_posenet.util.arrays import Array, evenly_spaced, norm, sum_by, unit
from ros2_posenet.util.progress import progress

_VIEWPOINTS = 400
_TRIED = 3000
_KEPT = 360
_CREASE_DEG = 35
_SPACING_PX = 6


def map_edges(mesh: trimesh.Trimesh, views: Views, wheel_radius_m: float) -> EdgeMap:
    centres = views.camera_from_valve.inverse().xyz
    centres = centres[farthest_first(views.viewpoints()[:, :4], _VIEWPOINTS)]
    ends, wings, always = _edges(mesh)
    rng = np.random.default_rng(0)
    focal = views.cameras[0].focal
    table = np.full((len(centres), _KEPT, 6), np.nan, np.float32)
    for row, centre in zip(table, progress(centres, 'Mapping'), strict=True):
        # An outline has both its faces on one side of the plane through it and the camera.
        plane = np.cross(ends[:, 1] - ends[:, 0], centre - ends[:, 0])
        shown = ends[always | (np.einsum('nwi,ni->nw', wings, plane).prod(1) > 0)]
        line = shown[:, 1] - shown[:, 0]
        pick = rng.choice(len(shown), _TRIED, p=norm(line) / norm(line).sum())
        points = shown[pick, 0] + rng.random((_TRIED, 1)) * line[pick]
        sight = unit(points - centre)
        start = points - 0.002 * norm(points - centre)[:, None] * sight
        usable = ~mesh.ray.intersects_any(start, -sight) & (norm(points) > wheel_radius_m)
        usable &= sight @ unit(-centre) > np.cos(np.radians(50))
        index = np.flatnonzero(usable)
        cells = np.floor(sight[index] * focal / _SPACING_PX)
        index = np.sort(index[np.unique(cells, axis=0, return_index=True)[1]])[:_KEPT]
        row[: len(index)] = np.c_[points[index], unit(line[pick[index]])]
    if np.median(np.isfinite(table[..., 0]).sum(1)) < 60:
        raise MappingError(
            'The mesh shows too few edges to give a pose. Add the panel and the fittings around '
            'the valve to it, or simulate from nearer with --farthest-m.'
        )
    return EdgeMap(centres, table[..., :3], table[..., 3:])


def _edges(mesh: trimesh.Trimesh) -> tuple[Array, Array, Array]:
    """Return each edge's ends, the ways into its two faces, and whether it is a crease or a rim."""
    ends = mesh.vertices[mesh.face_adjacency_edges]
    along = unit(ends[:, 1:] - ends[:, :1])
    wings = mesh.vertices[mesh.face_adjacency_unshared] - ends[:, :1]
    wings = unit(wings - along * (wings * along).sum(2, keepdims=True))
    crease = wings.prod(1).sum(1) > -np.cos(np.radians(_CREASE_DEG))
    rims = mesh.vertices[mesh.edges[trimesh.grouping.group_rows(mesh.edges_sorted, 1)]]
    return (
        np.concatenate([ends, rims.reshape(-1, 2, 3)]),
        np.concatenate([wings, np.zeros((len(rims), 2, 3))]),
        np.r_[crease, np.ones(len(rims), bool)],
    )


def corners(edges: EdgeMap, range_m: float) -> tuple[Array, Array]:
    """Return edge points, each with its merit as a landmark: often seen, and where edges bend."""
    used = np.isfinite(edges.edge_points[..., 0])
    points = edges.edge_points[used].astype(float)
    tangents = edges.tangents[used].astype(float)
    candidates = points[evenly_spaced(len(points), 3000)]
    around = KDTree(points).query_ball_point(candidates, 0.015 * range_m)
    owner = np.repeat(np.arange(len(around)), [*map(len, around)])
    near = np.concatenate(around)
    scatter = sum_by(owner, tangents[near, :, None] * tangents[near, None], len(around))
    return candidates, np.linalg.eigvalsh(scatter)[:, 1].clip(0) ** 2 + 1e-3
