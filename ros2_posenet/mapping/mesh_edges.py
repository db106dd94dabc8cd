"""The edges and the landmarks of a mesh, as seen from the viewpoints of training."""

import numpy as np
import trimesh
from scipy.spatial import KDTree

from ros2_posenet.config.mapping import MappingConfig, MeshConfig
from ros2_posenet.mapping.build import MappingError
from ros2_posenet.mapping.views import POSITION, Views, farthest_first
from ros2_posenet.model.edge_map import EdgeMap
from ros2_posenet.util.arrays import Array, evenly_spaced, norm, sum_by, unit
from ros2_posenet.util.progress import progress


class MeshEdges:
    """The creases, rims and outlines of a mesh."""

    def __init__(self, mesh: trimesh.Trimesh, config: MeshConfig) -> None:
        self.mesh = mesh
        self._config = config
        self._ends, self._into_faces, self._sharp = _edges(mesh, config.crease_deg)

    def seen_from(self, viewpoint: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return random points on the edges that nothing hides, and their tangents."""
        ends = self._ends
        # An outline has both its faces on one side of the plane through it and the camera.
        plane = np.cross(ends[:, 1] - ends[:, 0], viewpoint - ends[:, 0])
        outline = np.einsum('nwi,ni->nw', self._into_faces, plane).prod(1) > 0
        points, tangents = _sample(ends[self._sharp | outline], self._config.sampled_points, rng)
        in_front = points - self._config.clearance * (points - viewpoint)
        seen = ~self.mesh.ray.intersects_any(in_front, -unit(points - viewpoint))
        return points[seen], tangents[seen]


def map_edges(
    mesh: trimesh.Trimesh, views: Views, wheel_radius_m: float, config: MappingConfig
) -> EdgeMap:
    rules = config.mesh
    keys = farthest_first(views.viewpoints(config.viewpoints)[:, POSITION], rules.viewpoints)
    viewpoints = views.camera_from_valve.inverse().xyz[keys]
    edges = MeshEdges(mesh, rules)
    rng = np.random.default_rng(0)
    focal = views.cameras[0].focal
    table = np.full((len(viewpoints), rules.kept_points, 6), np.nan, np.float32)
    for row, viewpoint in zip(table, progress(viewpoints, 'Mapping'), strict=True):
        points, tangents = edges.seen_from(viewpoint, rng)
        sight = unit(points - viewpoint)
        usable = norm(points) > wheel_radius_m  # The wheel's hub is the origin.
        towards_centre = unit(views.centre - viewpoint)
        usable &= sight @ towards_centre > np.cos(np.radians(rules.max_off_centre_deg))

        index = np.flatnonzero(usable)
        cells = np.floor(sight[index] * focal / rules.spacing_px)
        index = np.sort(index[np.unique(cells, axis=0, return_index=True)[1]])[: rules.kept_points]
        row[: len(index)] = np.c_[points[index], tangents[index]]
    if np.median(np.isfinite(table[..., 0]).sum(1)) < rules.min_points:
        raise MappingError(
            'The mesh shows too few edges to give a pose. Add the panel and the fittings around '
            'the valve to it, or simulate from nearer with --farthest-m.'
        )
    return EdgeMap(viewpoints, table[..., :3], table[..., 3:])


def _sample(ends: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return points that are uniform over the edges' length, and their tangents."""
    line = ends[:, 1] - ends[:, 0]
    edge = rng.choice(len(ends), count, p=norm(line) / norm(line).sum())
    return ends[edge, 0] + rng.random((count, 1)) * line[edge], unit(line[edge])


def _edges(mesh: trimesh.Trimesh, crease_deg: float) -> tuple[Array, Array, Array]:
    """Return each edge's ends, the ways into its two faces, and whether it is a crease or a rim."""
    ends = mesh.vertices[mesh.face_adjacency_edges]
    along = unit(ends[:, 1:] - ends[:, :1])
    to_apex = mesh.vertices[mesh.face_adjacency_unshared] - ends[:, :1]
    into_faces = unit(to_apex - along * (to_apex * along).sum(2, keepdims=True))
    crease = into_faces.prod(1).sum(1) > -np.cos(np.radians(crease_deg))
    rims = mesh.vertices[mesh.edges[trimesh.grouping.group_rows(mesh.edges_sorted, 1)]]
    return (
        np.concatenate([ends, rims.reshape(-1, 2, 3)]),
        np.concatenate([into_faces, np.zeros((len(rims), 2, 3))]),
        np.r_[crease, np.ones(len(rims), bool)],
    )


def edge_corners(edges: EdgeMap, range_m: float, config: MeshConfig) -> tuple[Array, Array]:
    """Return edge points, each with its merit as a landmark: often seen, and where edges bend."""
    used = np.isfinite(edges.edge_points[..., 0])
    points = edges.edge_points[used].astype(float)
    tangents = edges.tangents[used].astype(float)
    candidates = points[evenly_spaced(len(points), config.corner_candidates)]
    around = KDTree(points).query_ball_point(candidates, config.corner_radius * range_m)
    owner = np.repeat(np.arange(len(around)), [*map(len, around)])
    near = np.concatenate(around)
    scatter = sum_by(owner, tangents[near, :, None] * tangents[near, None], len(around))
    bend = np.linalg.eigvalsh(scatter)[:, 1].clip(0)
    return candidates, bend**2 + config.straight_merit
