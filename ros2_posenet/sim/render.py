"""The simulated camera: exposure, blur, noise and JPEG."""

from __future__ import annotations

import cv2
import numpy as np

from ros2_posenet.core.arrays import Array
from ros2_posenet.core.camera import Camera
from ros2_posenet.core.pose import Pose
from ros2_posenet.sim.raycast import RayCaster
from ros2_posenet.sim.scene import build_scene
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.sim.vehicle import Path3D
from ros2_posenet.sim.water import Water

_EXPOSURE_S = 0.012
_JPEG_QUALITY = 88


def make_camera(width: int) -> Camera:
    """Return a wide lens behind a port, about 80 degrees across."""
    lens = Camera(640, 360, 402.0, 401.0, 323.4, 177.2, distortion=(-0.11, 0.03, 6e-4, -4e-4, 0))
    return lens.resized(width, width * 9 // 16)


class Renderer:
    def __init__(self, settings: DiveSettings) -> None:
        self.camera = make_camera(settings.width)
        self._seed = settings.seed
        self._path = Path3D(settings)
        self._caster = RayCaster(build_scene(settings.scene), self.camera)
        rng = np.random.default_rng([settings.seed, 1])
        self._water = Water(settings.water, rng)
        # Drawing fresh noise would cost as much as shading, so frames take slices of this.
        self._noise = rng.standard_normal(9 * self.camera.width * self.camera.height, np.float32)

    def jpeg(self, time_s: float) -> Array:
        """Return the frame of the dive whose exposure is centred on this time."""
        poses = self._path.valve_from_camera(time_s + _EXPOSURE_S * np.array([0, -0.5, 0.5]))
        start, end = self.camera.project(poses[1:].inverse().xyz)
        image = self.picture(poses[0], time_s, np.nan_to_num(end - start))
        return cv2.imencode('.jpg', image, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1].ravel()

    def picture(self, valve_from_camera: Pose, time_s: float, smear_px: Array) -> Array:
        """Return 8-bit BGR as seen from any pose."""
        shape = self.camera.height, self.camera.width
        count = shape[0] * shape[1]
        hits, edges = self._caster.trace(valve_from_camera)
        light = self._water.radiance(hits, time_s)
        light[:, edges] = sum(light[:, count + i :: 4] for i in range(4)) / 4
        linear = cv2.merge([channel[:count].reshape(shape) for channel in light])

        gain = min(0.27 / float(linear[::8, ::8].mean()), 6.0)  # Automatic exposure.
        image = cv2.convertScaleAbs(np.sqrt(linear), alpha=255 * gain**0.5)
        range_m = hits.range_m[:count].reshape(shape)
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
