"""Finds a mesh in a reconstruction without any clicks, by a flat face that looks at the camera.

A plane of the map's points fixes three of the seven unknowns. The pictures' edges are projected
onto it and averaged, which blurs away all that lies off it. The edges of the mesh's face are
correlated with that, by FFT, at each size and roll. An edge is the complex number of twice its
direction, so that both of its polarities count and mere texture cancels.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import fft

from ros2_posenet.config.survey import MeshSearchConfig, SurveyConfig
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.labelling.survey.planes import largest_plane
from ros2_posenet.mapping.alignment import Similarity
from ros2_posenet.mapping.mesh_edges import MeshEdges
from ros2_posenet.mapping.views import Views
from ros2_posenet.util.arrays import Array, norm, unit

_X = np.array([1.0, 0, 0])


@dataclass(frozen=True, eq=False)
class _Face:
    """A flat part of the mesh that is normal to x."""

    centre: Array
    side_m: float  # The root of its area.
    spectra: Array  # Of its edges, for each roll.


def search_mesh(
    edges: MeshEdges, views: Views, points: Array, config: SurveyConfig
) -> list[Similarity]:
    """Return distinct guesses at valve_from_map, the best first. `views` are in the map frame."""
    rules = config.mesh_search
    faces = list(_faces(edges, rules))
    guesses = []
    for plane_from_map in _planes(views, points, config):
        picture = _edges_on_plane(views, plane_from_map, rules)
        for face in faces:
            for score, valve_from_plane in _matches(picture, face, rules):
                guesses.append((score, valve_from_plane @ plane_from_map, face))
    chosen: list[Similarity] = []
    for _, guess, face in sorted(guesses, key=lambda each: -each[0]):
        corners = face.centre + face.side_m / 2 * np.array([[0, 1, 1], [0, -1, -1]])
        in_map = guess.inverse().of_points(corners)
        apart_m = [norm(other.of_points(in_map) - corners).max() for other in chosen]
        if min(apart_m, default=np.inf) > rules.distinct * face.side_m:
            chosen.append(guess)
        if len(chosen) == rules.guesses:
            break
    return chosen


def _planes(views: Views, points: Array, config: SurveyConfig) -> Iterator[Similarity]:
    """Yield plane_from_map: upright, about where the cameras look, with the range as its unit."""
    rules = config.mesh_search
    poses = views.camera_from_valve
    places = poses.inverse().xyz
    forward = poses.rotation[:, 2]
    for _ in range(rules.planes):
        if not (plane := largest_plane(points, config.planes.tolerance, config.planes)):
            return
        points = points[np.abs((points - plane.centre) @ plane.normal) > config.planes.tolerance]
        x = plane.normal * np.sign(np.median((plane.centre - places) @ plane.normal))
        if (facing := forward @ x > rules.min_facing).mean() < rules.min_facing_share:
            continue
        ranges = (plane.centre - places[facing]) @ x / (forward[facing] @ x)
        looked_at = np.mean(places[facing] + ranges[:, None] * forward[facing], 0)
        y = unit(np.cross(poses.rotation[:, 1].mean(0), x))
        map_from_plane = Pose(np.c_[x, y, np.cross(x, y)], looked_at)
        yield Similarity(float(np.median(np.abs(ranges))), map_from_plane).inverse()


def _edges_on_plane(views: Views, plane_from_map: Similarity, config: MeshSearchConfig) -> Array:
    """Return a square picture of two channels, with y along its rows and the origin central."""
    side = config.picture_px
    steps = (np.arange(side) - (side - 1) / 2) * config.picture_ranges / side
    grid = np.dstack([np.zeros((side, side)), *np.meshgrid(steps, steps)])
    grid = plane_from_map.inverse().of_points(grid)
    total = np.zeros((side, side), np.complex64)
    count = np.zeros((side, side), np.float32)
    for view, camera in enumerate(views.cameras):
        pixels = camera.project(views.camera_from_valve[view].apply(grid)).astype(np.float32)
        blur_px = camera.focal * config.picture_ranges / side / 2
        grey = cv2.GaussianBlur(views.grey(view).astype(np.float32), (0, 0), blur_px)
        flat = cv2.remap(grey, np.nan_to_num(pixels), None, cv2.INTER_LINEAR)
        down, right = np.gradient(np.where(camera.contains(pixels, 1), flat, np.nan))
        gradient = right + 1j * down
        count += np.isfinite(gradient)
        gradient = np.nan_to_num(gradient, nan=0) * np.isfinite(gradient)
        total += gradient**2 / (np.abs(gradient) ** 2 + config.half_gradient**2)
    total /= np.maximum(count, config.min_views)
    return np.dstack([total.real, total.imag])


def _rolls(config: MeshSearchConfig) -> Array:
    return np.radians(np.linspace(-config.max_roll_deg, config.max_roll_deg, config.rolls))


def _faces(edges: MeshEdges, config: MeshSearchConfig) -> Iterator[_Face]:
    """Yield the largest, as rays along x find them."""
    mesh = edges.mesh
    low, high = mesh.bounds
    rng = np.random.default_rng(0)
    starts = rng.uniform(low, high, (config.rays, 3))
    starts[:, 0] = low[0] - mesh.scale
    hit = mesh.ray.intersects_first(starts, np.broadcast_to(_X, starts.shape))
    square = (hit >= 0) & (np.abs(mesh.face_normals[hit, 0]) > config.square_cosine)
    starts[:, 0] = mesh.triangles_center[hit, 0]
    spots = starts[square]
    for _ in range(config.faces):
        if not len(spots):
            return
        levels = np.round(spots[:, 0] / (config.level_share * mesh.scale))
        values, counts = np.unique(levels, return_counts=True)
        level = levels == values[counts.argmax()]
        side_m = float(np.sqrt(level.sum() / config.rays * np.prod((high - low)[1:])))
        centre = spots[level].mean(0)
        points, tangents = edges.seen_from(centre - config.template_sides * side_m * _X, rng)
        yield _Face(centre, side_m, _spectra((points - centre) / side_m, tangents, config))
        spots = spots[~level]


def _spectra(points: Array, tangents: Array, config: MeshSearchConfig) -> Array:
    """`points` are about the face's centre, in its sides."""
    size = config.transform_px
    weights = np.exp(-np.abs(points[:, 0]) / config.relief) * (norm(points) < config.reach)
    templates = np.zeros((config.rolls, size, size), np.complex64)
    for template, roll in zip(templates, _rolls(config), strict=True):
        turn = np.exp(1j * roll)
        places = (points[:, 1] + 1j * points[:, 2]) * turn * config.face_px
        normals = 1j * (tangents[:, 1] + 1j * tangents[:, 2]) * turn
        at = np.round([places.imag, places.real]).astype(int) % size
        np.add.at(template, tuple(at), weights * normals**2)
        template /= max(float(np.linalg.norm(template)), 1e-9)
    return np.conj(fft.fft2(templates))


def _matches(
    picture: Array, face: _Face, config: MeshSearchConfig
) -> Iterator[tuple[float, Similarity]]:
    """Yield the score and valve_from_plane of the best shift, at each size and roll."""
    size = config.transform_px
    for side in np.geomspace(*config.face_ranges, config.sizes):
        shrunk_px = round(config.face_px / side * config.picture_ranges)
        px_per_range = shrunk_px / config.picture_ranges
        shrunk = cv2.resize(picture, (shrunk_px, shrunk_px), interpolation=cv2.INTER_AREA)
        # Shrinking dims a thin line by as much.
        shrunk = cv2.GaussianBlur(shrunk, (0, 0), config.blur_px) * (len(picture) / shrunk_px)
        first = max((shrunk_px - size) // 2, 0)
        field = shrunk[first : first + size, first : first + size] @ np.array([1, 1j], np.complex64)
        scores = fft.ifft2(face.spectra * fft.fft2(field, (size, size)), overwrite_x=True).real
        scores = scores[:, : len(field), : len(field)]
        for score, roll in zip(scores, _rolls(config), strict=True):
            row, column = np.unravel_index(score.argmax(), score.shape)
            right, down = (np.array([column, row]) + first - (shrunk_px - 1) / 2) / px_per_range
            plane_from_face = Pose(exp_rotation(roll * _X), np.array([0, right, down]))
            ranges_per_m = config.face_px / px_per_range / face.side_m
            valve_from_face = Similarity(1.0, Pose(np.eye(3), face.centre))
            found = valve_from_face @ Similarity(ranges_per_m, plane_from_face).inverse()
            yield float(score[row, column]), found
