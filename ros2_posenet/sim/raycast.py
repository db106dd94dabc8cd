"""Finds the surface that each pixel sees."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from embreex import mesh_construction, rtcore_scene

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.sim.scene import Part
from ros2_posenet.sim.textures import Atlas
from ros2_posenet.util.arrays import Array, unit

# A rotated grid gives an edge four shades in each direction.
_SUBPIXELS = np.array([[-3, -1], [1, -3], [3, 1], [-1, 3]]) / 8


@dataclass(frozen=True, eq=False)
class Hits:
    """What a list of rays met. Vectors are (3, N), in the valve frame; normals face the ray."""

    albedo: Array
    point: Array
    normal: Array
    range_m: Array
    facing: Array  # Cosine between the normal and the way back to the camera.
    off_axis: Array  # Cosine between the ray and the optical axis.
    surface: Array  # The number of the surface; 0 is that of the first part.

    def take(self, rays: Array) -> Hits:
        return Hits(**{name: values.take(rays, -1) for name, values in vars(self).items()})


@dataclass(frozen=True, eq=False)
class Paint:
    """A column a surface: its texture, repeats a metre and shift, then BGR gain and BGR base."""

    table: Array


def _aim(valve_from_camera: Pose, rays: Array, rows: Array) -> tuple[Array, Array]:
    """Return the origins and the directions, in the valve frame, of (N, 3) rays in these rows."""
    turn = valve_from_camera.rotation.astype(np.float32)
    origin = valve_from_camera.xyz.astype(np.float32)
    if turn.ndim == 2:
        return origin[None], (turn @ rays.T).T
    return origin[rows], np.einsum('nij,nj->ni', turn[rows], rays)


class RayCaster:
    """Casts one ray in four, and sixteen times as many only around the edges it finds."""

    def __init__(
        self, parts: Sequence[Part], camera: Camera, patterns: Sequence[Array] = ()
    ) -> None:
        """With `patterns` as the textures, each trace must be given its paint."""
        self._camera = camera
        surfaces = list({part.surface: None for part in parts})
        self.surface_count = len(surfaces)
        self.glossy = np.array([surface.glossy for surface in surfaces])
        self._atlas = Atlas(patterns or [surface.albedo for surface in surfaces])
        triangles = np.concatenate([part.mesh.triangles for part in parts])
        self._scene = rtcore_scene.EmbreeScene(robust=True)
        mesh_construction.TriangleMesh(self._scene, triangles.astype(np.float32))

        normal = np.concatenate([part.mesh.face_normals for part in parts])
        counts = [len(part.mesh.faces) for part in parts]
        texture = np.repeat([surfaces.index(part.surface) for part in parts], counts)
        per_metre = np.repeat([1 / part.surface.size_m for part in parts], counts)
        offset = (normal * triangles[:, 0]).sum(1)
        table = np.c_[normal, offset, texture, per_metre, np.abs(normal).argmax(1)]
        # Triangles in one plane are one facet, with no edge between them.
        facets, facet_of = np.unique(table.round(6) + 0.0, axis=0, return_inverse=True)
        self._facets = np.ascontiguousarray(facets.T, np.float32)
        self._facet_of = facet_of.ravel().astype(np.float32)

        grid = camera.pixel_grid()
        self._rays = self._directions(grid)
        self._subrays = np.stack([self._directions(grid + shift) for shift in _SUBPIXELS], 1)
        self._coarse = self._directions(camera.reduced(2).pixel_grid() * 2 + 0.5)

    def _directions(self, pixels: Array) -> Array:
        return unit(self._camera.unproject(pixels)).astype(np.float32)

    def _cast(self, origins: Array, directions: Array) -> Array:
        origins = np.broadcast_to(origins, directions.shape).copy()
        return self._facet_of[self._scene.run(origins, np.ascontiguousarray(directions))]

    def range_m(self, origins: Array, directions: Array) -> Array:
        """Return how far each of (N, 3) unit rays goes, in the valve frame."""
        rays = (np.ascontiguousarray(each, np.float32) for each in (origins, directions))
        return self._scene.run(*rays, query='DISTANCE')

    def trace(self, valve_from_camera: Pose, paint: Paint | None = None) -> tuple[Hits, Array]:
        """Return hits for every pixel, then four for each edge pixel, and which those are.

        Give one pose, or one for each row of the image.
        """
        width = self._camera.width
        height = self._camera.height
        coarse_rows = np.arange(0, height, 2).repeat(width // 2)
        coarse = self._cast(*_aim(valve_from_camera, self._coarse, coarse_rows))
        coarse = coarse.reshape(height // 2, -1)
        rough = cv2.morphologyEx(coarse, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
        edges = np.flatnonzero(rough.repeat(2, 0).repeat(2, 1))
        subrays = self._subrays[edges].reshape(-1, 3)
        subrows = (edges // width).repeat(4)
        fine = self._cast(*_aim(valve_from_camera, subrays, subrows))
        facet = np.concatenate([coarse.repeat(2, 0).repeat(2, 1).ravel(), fine]).astype(np.intp)
        rays = np.concatenate([self._rays, subrays])
        rows = np.concatenate([np.arange(height).repeat(width), subrows])
        origins, directions = _aim(valve_from_camera, rays, rows)
        return self._hits(facet, origins.T, directions.T, rays[:, 2].copy(), paint), edges

    def _hits(
        self, facet: Array, origins: Array, rays: Array, off_axis: Array, paint: Paint | None
    ) -> Hits:
        table = self._facets.take(facet, 1)
        normal = table[:3]
        (offset, surface, per_metre, axis) = table[3:]
        texture = surface
        shift = 0.5
        if paint:
            coat = paint.table.take(surface.astype(np.intp), 1)
            texture, per_metre, shift = coat[:3]
        cosine = np.einsum('in,in->n', normal, rays)
        facing = np.maximum(np.abs(cosine), 1e-4)
        range_m = (np.abs(offset - (origins * normal).sum(0)) / facing).clip(1e-3, 20)
        x, y, z = point = origins + rays * range_m
        u = np.where(axis == 1, x, y) * per_metre + shift
        v = np.where(axis == 2, x, z) * per_metre + shift
        footprint = range_m * per_metre / (self._camera.focal * np.sqrt(facing))
        albedo = self._atlas.sample(texture, u, v, footprint)
        if paint:
            albedo = albedo * coat[3:6] + coat[6:]
        return Hits(albedo, point, normal * -np.sign(cosine), range_m, facing, off_axis, surface)
