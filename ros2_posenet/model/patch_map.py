"""Map points, each with the image patch in which it was first seen."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from ros2_posenet.config.localization import DEFAULT_LOCALIZATION, PatchAlignmentConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.shutter import as_exposed
from ros2_posenet.util.arrays import Array, norm, unit

HALF = 6  # Patches are matched at 13x13, and stored one pixel wider for their gradients.
SIDE = 2 * HALF + 1
_BORDER_PX = HALF + 3  # A patch nearer the image's edge has no room to move.


def patch_grid(half: int) -> Array:
    """Return (3, side * side): x, y and 1 for each pixel of a patch."""
    y, x = np.mgrid[-half : half + 1, -half : half + 1].reshape(2, -1)
    return np.array([x, y, np.ones_like(x)], np.float32)


GRID = patch_grid(HALF)
SHADING = unit(GRID)  # An offset and two ramps, which lamps and veil add. They are orthogonal.


def cut_patches(grey: Array, corners: Array) -> Array:
    """Return the patch to store around each whole-pixel corner."""
    around = np.arange(-HALF - 1, HALF + 2)
    u, v = corners.astype(int).T
    return grey[v[:, None, None] + around[:, None], u[:, None, None] + around]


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
    def _directions(self) -> Array:
        """From which each patch was seen."""
        return unit(self.points - self.seen_from)

    @cached_property
    def _table(self) -> Array:
        """(9, P) for `_in_view`, which reads every point for each frame and so must read little.

        The points, the directions of sight, the points times both, and a pixel's size in metres.
        """
        squares = norm(self.points) ** 2
        along = (self.points * self._directions).sum(1)
        pixel_m = norm(self.points - self.seen_from) * np.sqrt(norm(self.ray_steps).prod(1))
        rows = [self.points.T, self._directions.T, squares, along, pixel_m]
        return np.vstack(rows).astype(np.float32, 'C')

    @cached_property
    def _anchors(self) -> Array:
        """(P, 3, 3): the surface under the patch's next pixel right, next down, and centre."""
        range_m = norm(self.points - self.seen_from)
        steps = self.ray_steps * range_m[:, None, None]
        incidence = (self._directions * self.normals).sum(1)
        above_surface = (steps @ self.normals[..., None]) / incidence[:, None, None]
        steps = steps - above_surface * self._directions[:, None]
        return self.points[:, None] + np.concatenate([steps, np.zeros((len(self), 1, 3))], 1)

    @cached_property
    def filters(self) -> tuple[Array, Array]:
        """(P, 3, 169) filters that give a sample's shift and correlation, and the shift's variance.

        They are the precomputed steps of inverse compositional Lucas-Kanade. All three ignore the
        sample's shading, and dividing by the third removes its gain.
        """
        patch = self.patches.astype(np.float32)
        by_x = (patch[:, 1:-1, 2:] - patch[:, 1:-1, :-2]) / 2
        by_y = (patch[:, 2:, 1:-1] - patch[:, :-2, 1:-1]) / 2
        filters = np.stack([by_x, by_y, patch[:, 1:-1, 1:-1]], 1).reshape(len(self), 3, SIDE**2)
        filters -= filters @ SHADING.T @ SHADING
        filters /= norm(filters[:, 2])[:, None, None] + 1e-6
        gradient = filters[:, :2]
        template = filters[:, 2:]
        gradient -= (gradient @ template.transpose(0, 2, 1)) * template
        inverse_hessian = np.linalg.inv(gradient @ gradient.transpose(0, 2, 1) + 1e-6 * np.eye(2))
        filters[:, :2] = inverse_hessian @ gradient
        return filters, np.trace(inverse_hessian, axis1=1, axis2=2) / (2 * SIDE**2)

    def warps(
        self, camera: Camera, camera_from_valve: Pose, index: Array, twist: Array | None = None
    ) -> Array:
        """Return (2, N, 3) affine maps from patch to image: the rows for u, then those for v."""
        anchors = as_exposed(self._anchors[index].reshape(-1, 3), camera, camera_from_valve, twist)
        pixels = camera.project(camera_from_valve.apply(anchors))
        pixels = np.fmax(pixels.T.reshape(2, -1, 3), -1e3)  # NaN goes far outside the image.
        warps = pixels.astype(np.float32, order='C')
        warps[..., :2] -= warps[..., 2:]
        return warps

    def _in_view(
        self,
        camera: Camera,
        camera_from_valve: Pose,
        max_turn_deg: float,
        config: PatchAlignmentConfig,
    ) -> tuple[Array, Array, Array]:
        """Return the points that are seen much as their patches were, their pixels and costs."""
        points, direction, (squares, along, pixel_m) = self._table.reshape(3, 3, -1)
        centre = camera_from_valve.inverse().xyz.astype(np.float32)
        range_m = np.sqrt(np.maximum(squares - 2 * centre @ points + centre @ centre, 1e-12))
        turn2 = 2 - 2 * (along - centre @ direction) / range_m
        zoom2 = np.log(pixel_m * camera.focal / range_m) ** 2
        alike = (turn2 < math.radians(max_turn_deg) ** 2) & (zoom2 < config.max_log_zoom**2)
        index = np.flatnonzero(alike)
        lines = points.take(index, 1) - centre[:, None]
        pixels = camera.project((camera_from_valve.rotation.astype(np.float32) @ lines).T)
        inside = np.flatnonzero(camera.contains(pixels, _BORDER_PX))
        index = index[inside]
        cost = (config.turn_cost * turn2 + config.zoom_cost * zoom2)[index]
        return index, pixels.take(inside, 0), cost + config.noise_cost * self.noise_px[index]

    def visible(
        self,
        camera: Camera,
        camera_from_valve: Pose,
        max_turn_deg: float,
        config: PatchAlignmentConfig = DEFAULT_LOCALIZATION.alignment,
    ) -> Array:
        """Return the points in view whose patches were seen much like this; the likest first."""
        index, _, cost = self._in_view(camera, camera_from_valve, max_turn_deg, config)
        return index[cost.argsort()]

    def select(
        self,
        camera: Camera,
        camera_from_valve: Pose,
        max_turn_deg: float,
        extra_cost: Array | None = None,
        config: PatchAlignmentConfig = DEFAULT_LOCALIZATION.alignment,
    ) -> Array:
        """Like `visible`, but each corner only once, although it was mapped from many views."""
        index, pixels, cost = self._in_view(camera, camera_from_valve, max_turn_deg, config)
        if extra_cost is not None:
            cost = cost + extra_cost[index]
        for spacing in config.spacings_px:
            columns = camera.width // spacing + 1
            rows = camera.height // spacing + 1
            column, row = (pixels / spacing).astype(int).T
            cell = row * columns + column
            least = np.full(columns * rows, np.inf, cost.dtype)
            np.minimum.at(least, cell, cost)
            best = np.flatnonzero(cost == least[cell])
            if len(best) >= config.enough_patches:
                break
        return index[best[cost[best].argsort()]]
