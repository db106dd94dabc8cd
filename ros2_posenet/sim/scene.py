"""The valve, what carries it, and the tank. All in the valve frame: x in, y right, z down."""

from dataclasses import dataclass

import cv2
import numpy as np
import trimesh
from trimesh.transformations import rotation_matrix

from ros2_posenet.sim import textures
from ros2_posenet.sim.settings import DiveSettings, SceneSettings
from ros2_posenet.sim.user_mesh import place_mesh
from ros2_posenet.util.arrays import Array

PANEL_X = 0.035
WHEEL_RADIUS = 0.025
MARKER_M = 0.1
MARKER_ID = 7
MARKER_DICTIONARY = cv2.aruco.DICT_4X4_50
TAG_ID = 3
TAG_DICTIONARY = cv2.aruco.DICT_APRILTAG_36h11
TAG_M = 0.08  # Across the black square, which has eight cells.
TAG_XYZ = (PANEL_X - 0.001, 0.02, 0.12)  # Its centre, a whole number of cells from the valve.
_TILES_M = 2.4
_YELLOW = (0.05, 0.58, 0.8)
_STEEL = (0.42, 0.4, 0.38)
_ORANGE = (0.02, 0.22, 0.9)
_MOST_SURFACES = 24
Point = tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class Surface:
    albedo: Array
    size_m: float  # The texture repeats at this distance.
    glossy: bool = False


@dataclass(frozen=True, eq=False)
class Part:
    mesh: trimesh.Trimesh
    surface: Surface
    surveyed_as: str | None = None  # A pilot measures and clicks the centre of its front.


def _block(low: Point, high: Point) -> trimesh.Trimesh:
    return trimesh.creation.box(bounds=np.array([low, high]))


def _rod(start: Point, end: Point, radius: float, sides: int = 14) -> trimesh.Trimesh:
    return trimesh.creation.cylinder(radius, segment=np.array([start, end]), sections=sides)


def _wheel(degrees: float) -> trimesh.Trimesh:
    rim = trimesh.creation.torus(WHEEL_RADIUS - 0.004, 0.004, 24, 8)
    rim.apply_transform(rotation_matrix(np.pi / 2, (0, 1, 0)))
    spokes = [
        _rod((0, 0, 0), (0, 0.021 * np.cos(angle), 0.021 * np.sin(angle)), 0.0025, 6)
        for angle in np.radians([90, 210, 330])
    ]
    wheel = trimesh.util.concatenate([rim, *spokes])
    return wheel.apply_transform(rotation_matrix(np.radians(degrees), (1, 0, 0)))


def _marker() -> Part:
    """Return a white plate whose face, at x = 0, bears the marker with a margin of one cell."""
    cells = cv2.aruco.getPredefinedDictionary(MARKER_DICTIONARY).generateImageMarker(MARKER_ID, 6)
    ink = np.pad(cells, 1, constant_values=255).astype(np.float32) / 255 * 0.75 + 0.04
    albedo = np.kron(ink, np.ones((textures.SIZE // 8,) * 2, np.float32))
    half = MARKER_M * 8 / 6 / 2
    plate = _block((0, -half, -half), (0.003, half, half))
    return Part(plate, Surface(np.dstack([albedo] * 3), 2 * half))


def _tag() -> Part:
    """Return a sheet that bears the tag, upright, with a white margin of one cell."""
    cell_m = TAG_M / 8
    x, y, z = TAG_XYZ
    cells = cv2.aruco.getPredefinedDictionary(TAG_DICTIONARY).generateImageMarker(TAG_ID, 8)
    ink = np.pad(cells, 4, constant_values=255).astype(np.float32) / 255 * 0.75 + 0.04
    ink = np.roll(ink, (round(z / cell_m), round(y / cell_m)), (0, 1))  # Textures start at 0.
    albedo = np.kron(ink, np.ones((textures.SIZE // len(ink),) * 2, np.float32))
    half = TAG_M / 2 + cell_m
    sheet = _block((x, y - half, z - half), (PANEL_X, y + half, z + half))
    return Part(sheet, Surface(np.dstack([albedo] * 3), len(ink) * cell_m))


def _finish(
    rng: np.random.Generator, settings: SceneSettings, colour: Point, wear: float, size_m: float
) -> Surface:
    if settings.paint == 'glossy':
        return Surface(np.full((8, 8, 3), colour, np.float32), size_m, glossy=True)
    return Surface(textures.stained(rng, colour, wear), size_m)


def _bolt(y: float, z: float, steel: Surface, surveyed_as: str | None = None) -> Part:
    return Part(_rod((PANEL_X - 0.008, y, z), (PANEL_X, y, z), 0.009, 6), steel, surveyed_as)


def _side(name: str, y: float, top: float, bottom: float, steel: Surface) -> list[Part]:
    """Return a leg, and the three bolts above it."""
    upper, middle, lower = np.linspace(top + 0.03, bottom - 0.03, 3)
    return [
        Part(_block((0.1, y - 0.02, bottom), (0.14, y + 0.02, 1.0)), steel),
        _bolt(y, upper, steel, f'upper {name} bolt'),
        _bolt(y, middle, steel),
        _bolt(y, lower, steel, f'lower {name} bolt'),
    ]


def _box(rng: np.random.Generator, steel: Surface, paint: Surface) -> list[Part]:
    left = -rng.uniform(0.24, 0.34)
    top = -rng.uniform(0.17, 0.24)
    right = left + 0.6
    bottom = top + 0.45
    pipe_y = rng.uniform(0.12, 0.2)
    pipe_z = rng.uniform(0.11, 0.16)
    gauge_y = -rng.uniform(0.1, 0.17)
    gauge_z = -rng.uniform(0.05, 0.1)
    fittings = [
        _rod((PANEL_X - 0.006, 0, 0), (PANEL_X, 0, 0), 0.036, 20),
        _rod((0, pipe_y, top - 0.2), (0, pipe_y, pipe_z), 0.016),
        _rod((-0.016, pipe_y, pipe_z), (PANEL_X, pipe_y, pipe_z), 0.024),
        _rod((-0.01, gauge_y, gauge_z), (PANEL_X, gauge_y, gauge_z), 0.03, 20),
        _block((-0.04, left + 0.07, pipe_z - 0.03), (PANEL_X, left + 0.17, pipe_z + 0.03)),
    ]
    body = _block((PANEL_X, left, top), (PANEL_X + 0.3, right, bottom))
    return [
        Part(body, paint),
        *(Part(mesh, steel) for mesh in fittings),
        *_side('left', left + 0.03, top, bottom, steel),
        *_side('right', right - 0.03, top, bottom, steel),
    ]


def _plate(rng: np.random.Generator, steel: Surface, paint: Surface) -> list[Part]:
    left = -rng.uniform(0.28, 0.38)
    top = -rng.uniform(0.2, 0.26)
    right = left + 0.7
    bottom = top + 0.5
    gauge_y = -rng.uniform(0.1, 0.17)
    gauge_z = -rng.uniform(0.05, 0.1)
    rail_y = rng.uniform(0.14, 0.22)
    sign_z = rng.uniform(0.07, 0.12)
    fittings = [
        _rod((PANEL_X - 0.006, 0, 0), (PANEL_X, 0, 0), 0.036, 20),
        _rod((PANEL_X - 0.012, gauge_y, gauge_z), (PANEL_X, gauge_y, gauge_z), 0.03, 20),
        _block((PANEL_X - 0.012, rail_y - 0.01, -0.12), (PANEL_X, rail_y + 0.01, 0.1)),
        _block((PANEL_X - 0.002, left + 0.08, sign_z), (PANEL_X, left + 0.19, sign_z + 0.05)),
    ]
    between = np.linspace(left + 0.03, right - 0.03, 5)[1:-1]
    body = _block((PANEL_X, left, top), (0.1, right, bottom))
    return [
        Part(body, paint),
        *(Part(mesh, steel) for mesh in fittings),
        *(_bolt(y, z, steel) for y in between for z in (top + 0.03, bottom - 0.03)),
        *_side('left', left + 0.03, top, bottom, steel),
        *_side('right', right - 0.03, top, bottom, steel),
    ]


def _stick(steel: Surface) -> list[Part]:
    post = _block((PANEL_X, -0.02, -0.3), (PANEL_X + 0.04, 0.02, 1.0))
    bar = _block((PANEL_X + 0.04, -0.2, -0.22), (PANEL_X + 0.06, 0.2, -0.19))
    return [Part(post, steel), Part(bar, steel)]


def _mesh_parts(mesh: trimesh.Trimesh, albedo: Array) -> list[Part]:
    """Return the mesh's separate bodies, each with a surface of its own as far as those last."""
    body = trimesh.graph.connected_component_labels(mesh.face_adjacency, len(mesh.faces))
    groups = body % _MOST_SURFACES
    return [
        Part(mesh.submesh([groups == group], append=True), Surface(albedo, 1.0))
        for group in np.unique(groups)
    ]


def build_rig(settings: SceneSettings) -> list[Part]:
    """Return the tank, the target and what carries it."""
    rng = np.random.default_rng(settings.seed)
    steel = _finish(rng, settings, _STEEL, wear=1.3 * settings.wear, size_m=0.5)
    orange = _finish(rng, settings, _ORANGE, wear=0.3, size_m=0.3)
    shift = settings.tank_shift_m
    lining = np.roll(textures.tiled(rng), round(shift / _TILES_M * textures.SIZE), 1)
    ring = settings.target == 'ring'
    parts = [
        Part(_block((-6, shift - 4, -2.5), (1.8, shift + 4, 1.0)), Surface(lining, _TILES_M)),
        Part(_wheel(settings.wheel_deg), orange) if ring else _marker(),
        Part(_rod((-0.005 if ring else 0.003, 0, 0), (PANEL_X, 0, 0), 0.006, 8), steel),
    ]
    if settings.mount == 'none':
        return parts
    if settings.mount == 'stick':
        return parts + _stick(steel)
    paint = _finish(rng, settings, _YELLOW, wear=settings.wear, size_m=0.9)
    panel = {'box': _box, 'plate': _plate}[settings.mount](rng, steel, paint)
    return parts + panel + ([_tag()] if settings.tag else [])


def build_scene(settings: DiveSettings) -> list[Part]:
    """Return the parts. The first is closed around the rest, so every ray hits one."""
    if not settings.in_studio:
        return build_rig(settings.scene)
    grey = np.full((8, 8, 3), 0.5, np.float32)
    studio = Part(_block((-11, -11, -11), (11, 11, 11)), Surface(grey, 1.0))
    if settings.mesh:
        return [studio, *_mesh_parts(place_mesh(settings), grey)]
    return [studio, *build_rig(settings.scene)[1:]]
