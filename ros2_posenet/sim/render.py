"""The simulated camera: exposure, blur, noise and JPEG."""

import cv2
import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.sim import looks
from ros2_posenet.sim.arm import draw_arm
from ros2_posenet.sim.backdrops import Backdrops
from ros2_posenet.sim.gloss import Gloss
from ros2_posenet.sim.raycast import RayCaster
from ros2_posenet.sim.scene import build_scene
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.sim.stills import Stills
from ros2_posenet.sim.vehicle import Path3D
from ros2_posenet.sim.water import Water, returned_lamplight
from ros2_posenet.util.arrays import Array, norm, unit

_EXPOSURE_S = 0.012
_JPEG_QUALITY = 88
_HIDING_SILT = 1.0  # Murk above the water's own.
_GRAZE_M = 0.001


def make_camera(width: int) -> Camera:
    """Return a wide lens behind a port, about 80 degrees across."""
    lens = Camera(640, 360, 402.0, 401.0, 323.4, 177.2, distortion=(-0.11, 0.03, 6e-4, -4e-4, 0))
    return lens.resized(width, width * 9 // 16)


def make_path(settings: DiveSettings) -> Stills | Path3D:
    return Stills(settings) if settings.stills else Path3D(settings)


class Renderer:
    def __init__(self, settings: DiveSettings) -> None:
        self.camera = make_camera(settings.image_width)
        self._settings = settings
        self._seed = settings.seed
        self._path = make_path(settings)
        rng = np.random.default_rng([settings.seed, 1])
        patterns = looks.patterns(rng) if settings.mesh else ()
        self.parts = build_scene(settings)
        self._caster = RayCaster(self.parts, self.camera, patterns)
        self._gloss = Gloss(settings.scene.seed) if self._caster.glossy.any() else None
        self._backdrops = Backdrops(settings.backgrounds, self.camera)
        self._water = Water(settings.water, rng)
        # Drawing fresh noise would cost as much as shading, so frames take slices of this.
        self._noise = rng.standard_normal(9 * self.camera.width * self.camera.height, np.float32)

    def jpeg(self, time_s: float) -> Array:
        """Return the frame of the dive whose exposure is centred on this time."""
        poses = self._path.valve_from_camera(time_s + _EXPOSURE_S * np.array([0, -0.5, 0.5]))
        start, end = self.camera.project(poses[1:].inverse().xyz)
        rows = None
        if self._settings.readout_s:
            rows = self._path.valve_from_camera(self._row_s(time_s, np.arange(self.camera.height)))
        image = self.picture(poses[0], time_s, np.nan_to_num(end - start), rows)
        return cv2.imencode('.jpg', image, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1].ravel()

    def _row_s(self, time_s: Array | float, row: Array) -> Array:
        height = self.camera.height
        return time_s + (row - (height - 1) / 2) * self._settings.readout_s / height

    def pixels_of(self, point: Array, frame_s: Array) -> Array:
        """Return where those frames show a point on a surface; NaN behind silt or another part."""
        exposed_s = frame_s
        for _ in range(3):  # The row decides the time, and the time the row.
            valve_from_camera = self._path.valve_from_camera(exposed_s)
            pixels = self.camera.project(valve_from_camera.inverse().apply(point))
            exposed_s = self._row_s(
                frame_s, np.nan_to_num(pixels[:, 1]).clip(0, self.camera.height)
            )
        ray = point - valve_from_camera.xyz
        reached = self._caster.range_m(valve_from_camera.xyz, unit(ray)) > norm(ray) - _GRAZE_M
        murk = np.array([self._water.conditions(time_s).murk for time_s in frame_s.tolist()])
        clear = murk < self._settings.water.murk + _HIDING_SILT
        return np.where((self.camera.contains(pixels) & reached & clear)[:, None], pixels, np.nan)

    def picture(
        self, valve_from_camera: Pose, time_s: float, smear_px: Array, rows: Pose | None = None
    ) -> Array:
        """Return 8-bit BGR as seen from any pose. A rolling shutter has one for each row too."""
        shape = self.camera.height, self.camera.width
        count = shape[0] * shape[1]
        rng = np.random.default_rng([self._seed, 6, round(time_s * 1e3)])
        paint = None
        conditions = self._water.conditions(time_s)
        if self._settings.mesh:
            paint = looks.random_paint(rng, self._caster.surface_count)
            conditions = looks.random_conditions(rng, conditions)
        hits, edges = self._caster.trace(valve_from_camera if rows is None else rows, paint)
        light = self._water.radiance(hits, time_s, conditions)
        if self._gloss:
            rays = np.flatnonzero(self._caster.glossy[hits.surface.astype(np.intp)])
            glossy = hits.take(rays)
            highlights = self._gloss.highlights(glossy, valve_from_camera)
            light[:, rays] += highlights * returned_lamplight(glossy, conditions)
        if self._settings.in_studio:
            backdrop = self._backdrops.draw(rng)
            target = light[:, ::37][:, hits.surface[::37] > 0]
            if target.size:  # Lit about as brightly, or the exposure would wash the target out.
                backdrop *= rng.uniform(0.3, 1.5) * target.mean() / (backdrop.mean() + 1e-3)
            backdrop = np.concatenate([backdrop, backdrop[:, edges].repeat(4, 1)], 1)
            np.copyto(light, backdrop, where=hits.surface == 0)
        light[:, edges] = sum(light[:, count + i :: 4] for i in range(4)) / 4
        linear = cv2.merge([channel[:count].reshape(shape) for channel in light])

        gain = min(0.27 / (float(linear[::8, ::8].mean()) + 1e-9), 6.0)  # Automatic exposure.
        image = cv2.convertScaleAbs(np.sqrt(linear), alpha=255 * gain**0.5)
        range_m = hits.range_m[:count].reshape(shape)
        if self._settings.scene.arm:
            draw_arm(image, self.camera, valve_from_camera.inverse().xyz, time_s)
        self._water.add_snow(image, range_m, self.camera, valve_from_camera.inverse(), time_s)
        image = cv2.filter2D(image, cv2.CV_32F, _blur_kernel(smear_px))

        start = np.random.default_rng([self._seed, 2, round(time_s * 1e3)]).integers(6 * count)
        noise = self._noise[start : start + 3 * count].reshape(image.shape)
        return cv2.addWeighted(image, 1, noise, 2.0 * max(gain, 1) ** 0.7, 0, dtype=cv2.CV_8U)


def _blur_kernel(smear_px: Array) -> Array:
    """Return the lens's blur, dragged along the motion during the exposure."""
    half = min(int(np.abs(smear_px).max() / 2 + 2), 15)
    grid = np.mgrid[-half : half + 1, -half : half + 1][::-1].transpose(1, 2, 0)
    along = np.linspace(-0.5, 0.5, 4 * half + 1)[:, None, None, None] * smear_px.clip(-26, 26)
    kernel = np.exp(-((grid - along) ** 2).sum(-1) / (2 * 0.55**2)).sum(0)
    return (kernel / kernel.sum()).astype(np.float32)
