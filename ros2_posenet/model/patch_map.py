"""Map points with the patch in which each was first seen, and finding those patches again."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pnp import LEAST_POINTS, ransac_pnp
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.shutter import as_exposed
from ros2_posenet.util.arrays import Array, norm, unit

HALF = 6  # Patches are matched at 13x13, and stored one pixel wider for their gradients.
_SIDE = 2 * HALF + 1
_MIN_CORRELATION = 0.75
_MAX_SHIFT_PX = 4.0
_SETTLED_PX = 0.1


def _grid(half: int) -> Array:
    """Return (3, side * side): x, y and 1 for each pixel of a patch."""
    y, x = np.mgrid[-half : half + 1, -half : half + 1].reshape(2, -1)
    return np.array([x, y, np.ones_like(x)], np.float32)


_GRID = _grid(HALF)
_SHADING = unit(_GRID)  # An offset and two ramps, which lamps and veil add. They are orthogonal.


def cut_patches(grey: Array, corners: Array) -> Array:
    """Return the patch to store around each whole-pixel corner."""
    around = np.arange(-HALF - 1, HALF + 2)
    u, v = corners.astype(int).T
    return grey[v[:, None, None] + around[:, None], u[:, None, None] + around]


@dataclass(frozen=True, eq=False)
class Matches:
    point: Array
    pixel: Array
    sigma_px: Array


@dataclass(frozen=True, eq=False)
class PatchMap:
    """One row a point. Everything is in the valve frame."""

    points: Array  # (P, 3)
    patches: Array  # (P, 15, 15) uint8
    seen_from: Array  # (P, 3): the camera centre of the patch.
    ray_steps: Array  # (P, 2, 3): how the unit ray changes for one pixel right, and one down.
    normals: Array  # (P, 3), of the surface.
    noise_px: Array  # (P,): how well the point's observations agreed.

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: Any) -> PatchMap:
        return PatchMap(*(getattr(self, field.name)[index] for field in fields(self)))

    @staticmethod
    def join(parts: list[PatchMap]) -> PatchMap:
        names = [field.name for field in fields(PatchMap)]
        return PatchMap(*(np.concatenate([getattr(p, name) for p in parts]) for name in names))

    @cached_property
    def _sight(self) -> tuple[Array, Array]:
        """The direction from which each patch was seen, and the size of its pixel in metres."""
        line = self.points - self.seen_from
        return unit(line), norm(line) * np.sqrt(norm(self.ray_steps).prod(1))

    @cached_property
    def _table(self) -> Array:
        """(9, P) for `_shown`, which reads every point for each frame and so must read little.

        The points, the directions of sight, the points times both, and the size of a pixel.
        """
        direction, pixel_m = self._sight
        products = norm(self.points) ** 2, (self.points * direction).sum(1)
        return np.vstack([self.points.T, direction.T, *products, pixel_m]).astype(np.float32, 'C')

    @cached_property
    def _anchors(self) -> Array:
        """(P, 3, 3): the surface under the patch's next pixel right, next down, and centre."""
        direction = self._sight[0]
        range_m = norm(self.points - self.seen_from)
        steps = self.ray_steps * range_m[:, None, None]
        slope = (steps @ self.normals[..., None]) / (direction * self.normals).sum(1)[:, None, None]
        steps = steps - slope * direction[:, None]
        return self.points[:, None] + np.concatenate([steps, np.zeros((len(self), 1, 3))], 1)

    @cached_property
    def _filters(self) -> tuple[Array, Array]:
        """(P, 3, 169) filters that give a sample's shift and correlation, and the shift's variance.

        All three ignore the sample's shading, and dividing by the third removes its gain.
        """
        patch = self.patches.astype(np.float32)
        parts = np.stack(
            [
                (patch[:, 1:-1, 2:] - patch[:, 1:-1, :-2]) / 2,
                (patch[:, 2:, 1:-1] - patch[:, :-2, 1:-1]) / 2,
                patch[:, 1:-1, 1:-1],
            ],
            1,
        ).reshape(len(self), 3, _SIDE**2)
        parts -= parts @ _SHADING.T @ _SHADING
        parts /= norm(parts[:, 2])[:, None, None] + 1e-6
        gradient = parts[:, :2]
        template = parts[:, 2:]
        gradient -= (gradient @ template.transpose(0, 2, 1)) * template
        inverse = np.linalg.inv(gradient @ gradient.transpose(0, 2, 1) + 1e-6 * np.eye(2))
        parts[:, :2] = inverse @ gradient
        return parts, np.trace(inverse, axis1=1, axis2=2) / (2 * _SIDE**2)

    def _shown(
        self, camera: Camera, camera_from_valve: Pose, max_turn_deg: float
    ) -> tuple[Array, Array, Array]:
        """Return the points that are seen much as their patches were, their pixels and costs."""
        points, direction, (squares, along, pixel_m) = self._table.reshape(3, 3, -1)
        centre = camera_from_valve.inverse().xyz.astype(np.float32)
        range_m = np.sqrt(np.maximum(squares - 2 * centre @ points + centre @ centre, 1e-12))
        turn2 = 2 - 2 * (along - centre @ direction) / range_m
        zoom2 = np.log(pixel_m * camera.focal / range_m) ** 2
        index = np.flatnonzero((turn2 < math.radians(max_turn_deg) ** 2) & (zoom2 < 0.55**2))
        lines = points.take(index, 1) - centre[:, None]
        pixels = camera.project((camera_from_valve.rotation.astype(np.float32) @ lines).T)
        shown = np.flatnonzero(camera.contains(pixels, HALF + 3))
        index = index[shown]
        return (
            index,
            pixels.take(shown, 0),
            (8 * turn2 + 4 * zoom2)[index] + 3 * self.noise_px[index],
        )

    def visible(self, camera: Camera, camera_from_valve: Pose, max_turn_deg: float) -> Array:
        """Return the points in view whose patches were seen much like this; the likest first."""
        index, _, cost = self._shown(camera, camera_from_valve, max_turn_deg)
        return index[cost.argsort()]

    def select(
        self,
        camera: Camera,
        camera_from_valve: Pose,
        count: int,
        max_turn_deg: float,
        handicap: Array | None = None,
    ) -> Array:
        """Like `visible`, but each corner only once, although it was mapped from many views."""
        index, pixels, cost = self._shown(camera, camera_from_valve, max_turn_deg)
        cost = cost if handicap is None else cost + handicap[index]
        for spacing in (HALF + 3, HALF - 2):  # The closer one, only for a target that looks small.
            column, row = (pixels / spacing).astype(int).T
            cell = row * (columns := camera.width // spacing + 1) + column
            least = np.full(columns * (camera.height // spacing + 1), np.inf, cost.dtype)
            np.minimum.at(least, cell, cost)
            if len(best := np.flatnonzero(cost == least[cell])) >= 30:
                break
        return index[best[cost[best].argsort()[:count]]]

    def _warps(
        self, camera: Camera, camera_from_valve: Pose, index: Array, twist: Array | None = None
    ) -> Array:
        """Return (2, N, 3) affine maps from patch to image: the rows for u, then those for v."""
        anchors = as_exposed(self._anchors[index].reshape(-1, 3), camera, camera_from_valve, twist)
        pixels = camera.project(camera_from_valve.apply(anchors))
        warps = np.fmax(pixels.T.reshape(2, -1, 3), -1e3).astype(
            np.float32, order='C'
        )  # Drops NaN.
        warps[..., :2] -= warps[..., 2:]
        return warps

    def align(
        self,
        grey: Array,
        camera: Camera,
        camera_from_valve: Pose,
        index: Array,
        steps: int = 4,
        twist: Array | None = None,
    ) -> Matches:
        """Find patches within about two pixels of where the pose puts them.

        `grey` is float32. A rolling shutter needs the twist, as geometry.shutter defines it.
        """
        if not len(index):
            return Matches(index, np.empty((0, 2)), np.empty(0))
        filters = self._filters[0][index]
        variance = self._filters[1][index]
        warps = self._warps(camera, camera_from_valve, index, twist)
        moved = 0.0
        for step in range(steps):
            samples = _sample(grey, warps, _GRID)
            response = (filters @ samples[..., None])[..., 0]
            shift = (response[:, :2] / np.maximum(response[:, 2:], 1e-3)).clip(-1.5, 1.5)
            warps[..., 2] -= warps[..., 0] * shift[:, 0] + warps[..., 1] * shift[:, 1]
            moved = moved + shift
            if step and np.count_nonzero(np.abs(shift) > _SETTLED_PX) < 0.1 * shift.size:
                break
        samples -= samples @ _SHADING.T @ _SHADING
        correlation = (response[:, 2] / (norm(samples) + 1e-3)).clip(0.1, 1)
        pixel = warps[..., 2].T.astype(float)
        good = (correlation > _MIN_CORRELATION) & (norm(np.asarray(moved)) < _MAX_SHIFT_PX)
        good &= (norm(shift) < 0.3) & camera.contains(pixel, HALF)
        # What the patch fails to explain is smooth, so it counts for about 8 pixels at a time.
        unexplained = 8 * variance * (1 / correlation**2 - 1)
        sigma = np.sqrt(unexplained + 0.5 * self.noise_px[index] ** 2 + 0.02**2)
        return Matches(index[good], pixel[good], sigma[good])

    def relocate(
        self, grey: Array, camera: Camera, camera_from_valve: Pose, index: Array, radius: int
    ) -> Pose | None:
        """Return the pose that patches suggest, when sought up to `radius` pixels away."""
        if len(index) < LEAST_POINTS:
            return None
        warps = self._warps(camera, camera_from_valve, index)
        side = _SIDE + 2 * radius
        areas = _sample(grey, warps, _grid(HALF + radius)).reshape(-1, side, side)
        templates = self.patches[index, 1:-1, 1:-1].astype(np.float32)
        peaks = np.array([_peak(*pair) for pair in zip(areas, templates, strict=True)])
        good = peaks[:, 2] > 0
        offset = peaks - (radius, radius, 0)
        pixel = np.einsum('inj,nj->ni', warps, offset)
        points = self.points[index[good]]
        rays = camera.unproject(pixel[good])
        fit = ransac_pnp(points, rays, np.full(len(rays), 0.5 / camera.focal), 3 / camera.focal)
        return fit.camera_from_valve if fit else None


def _peak(area: Array, template: Array) -> tuple[int, int, bool]:
    """Return where a patch fits best, and whether it fits well there, and nowhere else."""
    scores = cv2.matchTemplate(area, template, cv2.TM_CCOEFF_NORMED)
    _, best, _, (u, v) = cv2.minMaxLoc(scores)
    scores[max(v - 4, 0) : v + 5, max(u - 4, 0) : u + 5] = 0
    return u, v, best > max(_MIN_CORRELATION - 0.05, cv2.minMaxLoc(scores)[1] + 0.04)


def _sample(grey: Array, warps: Array, grid: Array) -> Array:
    u, v = warps @ grid
    return cv2.remap(grey, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
