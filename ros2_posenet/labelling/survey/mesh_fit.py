"""Fits a similarity so that a mesh's edges lie on the images', and its surface on the map's points.

The surface alone leaves a flat panel free to slide and to grow. Edges alone tell depth badly. Each
round matches both anew, within a smaller radius, and takes robust Gauss-Newton steps.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from ros2_posenet.config.survey import MeshFitConfig
from ros2_posenet.geometry.covariance import point_jacobians
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.robust import cauchy_weights
from ros2_posenet.localization.edge_search import ProjectedEdges, edge_offsets
from ros2_posenet.mapping.alignment import Similarity
from ros2_posenet.mapping.mesh_edges import MeshEdges
from ros2_posenet.mapping.views import Views
from ros2_posenet.model.edge_map import EdgeMap
from ros2_posenet.util.arrays import Array, evenly_spaced, norm, unit


@dataclass(frozen=True, eq=False)
class _Residuals:
    """In pixels; NaN where nothing was found. A step lowers them by jacobian @ step."""

    pixels: Array
    jacobian: Array  # (N, 7), over a step about the valve frame's origin.
    points: Array  # In the valve frame.


@dataclass(frozen=True, eq=False)
class MeshFit:
    valve_from_map: Similarity
    information: Array  # 7x7, about the valve frame's origin.
    edge_points: Array  # Those in view, once for each view.
    agrees: Array  # A mask of them.
    on_surface: int  # How many of the map's points.

    @property
    def share(self) -> float:
        return float(self.agrees.sum() / max(len(self.agrees), 1))


class MeshFitter:
    """`views` and `points` are in the map frame."""

    def __init__(
        self, edges: MeshEdges, views: Views, points: Array, config: MeshFitConfig
    ) -> None:
        self._edges = edges
        self._views = views
        self._config = config
        self._camera = views.cameras[0]
        self._pictures = [
            cv2.cvtColor(views.grey(n), cv2.COLOR_GRAY2BGR) for n in range(len(views))
        ]
        self._points = points[evenly_spaced(len(points), config.surface_points)]
        # Each point is taken as seen by the camera that has it nearest to its axis.
        poses = views.camera_from_valve
        ahead = [unit(poses[n].apply(self._points))[:, 2] for n in range(len(views))]
        self._seen_from = poses.inverse().xyz[np.argmax(ahead, 0)]

    def fit(self, valve_from_map: Similarity) -> MeshFit:
        config = self._config
        for radii_px in (config.coarse_radii_px, config.fine_radii_px):
            visible = self._visible(valve_from_map)
            for radius_px in radii_px:
                edges = self._edge_residuals(
                    valve_from_map, visible, radius_px, config.nearness_bias
                )
                surface = self._surface_residuals(valve_from_map, radius_px)
                step, information = self._solve([edges, surface], radius_px)
                valve_from_map = Similarity.about(np.zeros(3), step) @ valve_from_map
        edges = self._edge_residuals(valve_from_map, visible, config.check_radius_px, 0)
        agrees = np.abs(edges.pixels) < config.agreement_px
        on_surface = int(np.sum(np.abs(surface.pixels) < config.agreement_px))
        return MeshFit(valve_from_map, information, edges.points, agrees, on_surface)

    def _visible(self, valve_from_map: Similarity) -> EdgeMap:
        """Return the edge points that each view shows, evenly spread over its picture."""
        config = self._config
        poses = valve_from_map.of_cameras(self._views.camera_from_valve)
        viewpoints = poses.inverse().xyz
        table = np.full((len(poses), config.edge_points, 6), np.nan)
        rng = np.random.default_rng(0)
        for view, viewpoint in enumerate(viewpoints):
            points, tangents = self._edges.seen_from(viewpoint, rng)
            pixels = self._camera.project(poses[view].apply(points))
            index = np.flatnonzero(self._camera.contains(pixels))
            cells = np.floor(pixels[index] / config.spacing_px) @ (1, self._camera.width)
            index = np.sort(index[np.unique(cells, return_index=True)[1]])[: config.edge_points]
            table[view, : len(index)] = np.c_[points[index], tangents[index]]
        return EdgeMap(viewpoints, table[..., :3], table[..., 3:])

    def _edge_residuals(
        self, valve_from_map: Similarity, visible: EdgeMap, radius_px: int, bias: float
    ) -> _Residuals:
        poses = valve_from_map.of_cameras(self._views.camera_from_valve)
        parts = []
        for view, picture in enumerate(self._pictures):
            pose = poses[view]
            twist = self._twist(view, valve_from_map, pose)
            edges = ProjectedEdges.of(visible, view, self._camera, pose, twist, radius_px)
            offsets = edge_offsets(picture, edges, radius_px, self._config.min_gradient, bias)
            seen = pose.apply(edges.points)
            by_seen = np.c_[edges.across, -(edges.across * seen[:, :2]).sum(1) / seen[:, 2]]
            by_point = by_seen @ pose.rotation * self._camera.focal / seen[:, 2:]
            # A step moves the cameras, so to them the mesh moves the other way.
            jacobian = -(by_point[:, None] @ point_jacobians(edges.points))[:, 0]
            parts.append((offsets, jacobian, edges.points))
        return _Residuals(*map(np.concatenate, zip(*parts, strict=True)))

    def _twist(self, view: int, valve_from_map: Similarity, pose: Pose) -> Array | None:
        """A twist's first half is the velocity of its frame's origin, and that has changed."""
        if (twist := self._views.twist(view)) is None:
            return None
        lever = pose.rotate(valve_from_map.pose.xyz)
        return np.r_[valve_from_map.scale * twist[:3] - np.cross(twist[3:], lever), twist[3:]]

    def _surface_residuals(self, valve_from_map: Similarity, radius_px: int) -> _Residuals:
        """Most points may be background. Those are far from where their rays meet the mesh."""
        mesh = self._edges.mesh
        points = valve_from_map.of_points(self._points)
        sights = points - valve_from_map.of_points(self._seen_from)
        faces = mesh.ray.intersects_first(points - sights, sights)
        normals = mesh.face_normals[faces]
        px_per_m = self._camera.focal / norm(sights)
        pixels = px_per_m * ((mesh.triangles[faces, 0] - points) * normals).sum(1)
        facing = np.abs((unit(sights) * normals).sum(1))
        near = (faces >= 0) & (np.abs(pixels) < self._config.surface_radii * radius_px * facing)
        jacobian = ((px_per_m[:, None] * normals)[:, None] @ point_jacobians(points))[:, 0]
        return _Residuals(np.where(near, pixels, np.nan), jacobian, points)

    def _solve(self, kinds: list[_Residuals], radius_px: int) -> tuple[Array, Array]:
        """Return the step, and its information. Neighbours err alike, so few of a kind count."""
        config = self._config
        step = np.zeros(7)
        for _ in range(config.iterations):
            information = np.zeros((7, 7))
            gradient = np.zeros(7)
            for kind, most in zip(kinds, config.independent, strict=True):
                found = np.isfinite(kind.pixels)
                jacobian = kind.jacobian[found]
                squares = (kind.pixels[found] - jacobian @ step) ** 2
                weights = cauchy_weights(squares, (config.cauchy_radii * radius_px) ** 2)
                weights *= most / max(len(weights), most) / config.sigma_px**2
                information += jacobian.T * weights @ jacobian
                gradient += jacobian.T @ (weights * kind.pixels[found])
            step = np.linalg.lstsq(information, gradient, config.least_information)[0]
        return step / max(float(norm(step[3:])) / config.max_step, 1), information
