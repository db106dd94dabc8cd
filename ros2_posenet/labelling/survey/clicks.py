"""Clicked points in a reconstruction. All is in the map frame, and needs no pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.shutter import as_exposed, row_shares
from ros2_posenet.geometry.triangulation import triangulate
from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.util.arrays import Array, norm, sum_by, unit

type Pixels = Mapping[int, Sequence[float] | Array]
"""One point's clicks: by frame, u and v as filmed."""

_STEPS = 3  # Of Gauss-Newton, from the rays' midpoint.


@dataclass(frozen=True, eq=False)
class ClickedPoint:
    position: Array  # In the map frame.
    errors_px: dict[int, float]  # By frame. Infinite where the point is behind the camera.
    parallax_deg: float


def triangulate_point(scene: Scene, pixels: Pixels) -> ClickedPoint | None:
    """Return None unless the point was clicked in two located frames or more."""
    clicks = Clicks.of(scene, [pixels])
    if len(clicks) < 2:
        return None
    positions, parallax = clicks.triangulate(1)
    errors = dict(zip(clicks.frame.tolist(), clicks.errors_px(positions).tolist(), strict=True))
    return ClickedPoint(positions[0], errors, float(np.degrees(parallax[0])))


def project_points(scene: Scene, points: Array, frame: int) -> Array:
    """Return (N, 2) pixels as filmed; NaN behind the camera, or if the frame was not located."""
    pose = scene.camera_from_map[frame]
    exposed = as_exposed(points, scene.camera, pose, scene.twists[frame])
    return scene.camera.project(pose.apply(exposed))


@dataclass(frozen=True, eq=False)
class Clicks:
    """The clicks in located frames, one a row."""

    point: Array
    frame: Array
    rays: Array  # (N, 3) in the camera frame, with z = 1.
    to_pixels: Array  # (N, 2, 2): what a small change of a ray's x and y does to its pixel.
    camera_from_map: Pose  # At the time of the click's own row.

    @staticmethod
    def of(scene: Scene, points: Sequence[Pixels]) -> Clicks:
        located = set(scene.located.tolist())
        rows = [
            (number, frame, *pixel)
            for number, pixels in enumerate(points)
            for frame, pixel in sorted(pixels.items())
            if frame in located
        ]
        table = np.array(rows, float).reshape(-1, 4)
        point, frame = table[:, :2].T.astype(int)
        pixels = table[:, 2:]
        camera = scene.camera
        rays = camera.unproject(pixels)
        steps = [(camera.unproject(pixels + step) - rays)[:, :2] for step in np.eye(2)]
        seconds = camera.readout_s * row_shares(camera, pixels)
        poses = scene.camera_from_map[frame].plus(scene.twists[frame] * seconds[:, None])
        return Clicks(point, frame, rays, np.linalg.pinv(np.stack(steps, 2)), poses)

    def __len__(self) -> int:
        return len(self.point)

    def __getitem__(self, index: Array) -> Clicks:
        return Clicks(
            self.point[index],
            self.frame[index],
            self.rays[index],
            self.to_pixels[index],
            self.camera_from_map[index],
        )

    @property
    def origins(self) -> Array:
        return self.camera_from_map.inverse().xyz

    @property
    def directions(self) -> Array:
        return unit(self.camera_from_map.inverse().rotate(self.rays))

    def depths(self, positions: Array) -> Array:
        return self.camera_from_map.apply(positions[self.point])[:, 2]

    def reproject(self, positions: Array) -> tuple[Array, Array]:
        """Return each click's (2,) residual in pixels, and its (2, 3) Jacobian over its point."""
        seen = self.camera_from_map.apply(positions[self.point])
        depth = np.where(np.abs(seen[:, 2:]) > 1e-9, seen[:, 2:], 1e-9)
        flat = seen[:, :2] / depth
        by_seen = np.dstack([np.broadcast_to(np.eye(2), (len(self), 2, 2)), -flat])
        residual = (self.to_pixels @ (flat - self.rays[:, :2])[..., None])[..., 0]
        return residual, self.to_pixels @ by_seen @ self.camera_from_map.rotation / depth[..., None]

    def errors_px(self, positions: Array) -> Array:
        return np.where(self.depths(positions) > 0, norm(self.reproject(positions)[0]), np.inf)

    def triangulate(self, count: int) -> tuple[Array, Array]:
        """Return the points of least reprojection error, and their parallax in radians."""
        positions, parallax, _ = triangulate(self.point, self.rays, self.camera_from_map, count)
        for _ in range(_STEPS):
            residual, jacobian = self.reproject(positions)
            information = sum_by(self.point, jacobian.mT @ jacobian, count)
            gradient = sum_by(self.point, jacobian.mT @ residual[..., None], count)
            positions = positions - (np.linalg.pinv(information, 1e-9) @ gradient)[..., 0]
        return positions, parallax
