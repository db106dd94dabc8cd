"""Light under water: daylight, caustics, lamps, attenuation, backscatter and marine snow."""

from dataclasses import dataclass

import cv2
import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.sim.raycast import Hits
from ros2_posenet.sim.settings import WaterSettings
from ros2_posenet.sim.textures import clouds, sample_flat
from ros2_posenet.util.arrays import Array

_ABSORPTION = np.array([[0.02], [0.05], [0.3]], np.float32)  # 1/m, for blue, green and red.
_SCATTERING = 0.14  # 1/m for each unit of murk.
_WATER_COLOUR = np.array([[0.3], [0.27], [0.07]], np.float32)
# For each lighting of the lab: how bright it is, and the way to the light.
_LIGHTS = {
    'full': (1.0, (-0.55, 0.25, -0.8)),
    'far_off': (0.5, (-0.15, -0.2, -0.97)),
    'near_off': (0.35, (-0.9, 0.1, -0.42)),
}
_SILT_MURK = (8, 200)
_SILT_S = (0.4, 0.9)
_SNOW_CELL_M = 3.0


@dataclass(frozen=True, eq=False)
class Conditions:
    """The light and the water at one moment."""

    murk: float
    caustics: float
    daylight: float
    to_sun: Array


def _lamplight(hits: Hits) -> tuple[Array, Array]:
    """Return the beam's strength along each ray, and the light that it would cast in air."""
    beam = hits.off_axis**2
    beam *= beam
    return beam, 0.3 * beam * hits.facing / (hits.range_m**2 + 0.25)


def _passed(hits: Hits, now: Conditions) -> Array:
    """Return the (3, N) share of light that the water lets through, one way."""
    extinction = _ABSORPTION + _SCATTERING * now.murk
    return np.exp(-extinction * hits.range_m)


def returned_lamplight(hits: Hits, now: Conditions) -> Array:
    """Return the (3, N) light of the lamps that matt white would send back to the camera."""
    return _lamplight(hits)[1] * _passed(hits, now) ** 2


class Water:
    def __init__(self, settings: WaterSettings, rng: np.random.Generator) -> None:
        self._settings = settings
        self._ripples = np.exp(-6 * clouds(rng, 12, 6, 256) ** 2)
        count = int(1200 * settings.murk)
        self._snow = rng.uniform(0, _SNOW_CELL_M, (count, 3))
        self._snow_velocity = rng.normal((0, 0.02, 0.01), 0.01, (count, 3))
        self._silt_seed = int(rng.integers(2**32)) if settings.silt_per_minute else 0

    def conditions(self, time_s: float) -> Conditions:
        settings = self._settings
        (bright, to_sun) = _LIGHTS[self._settings.lights]
        murk = settings.murk
        if settings.silt_per_minute:  # One cloud in each period, at a time of its own.
            period_s = 60 / settings.silt_per_minute
            number, since = divmod(time_s, period_s)
            rng = np.random.default_rng([self._silt_seed, abs(int(number))])
            away = (since - period_s * rng.uniform(0.4, 0.6)) / rng.uniform(*_SILT_S)
            murk += float(np.exp(rng.uniform(*np.log(_SILT_MURK)) - away**2))
        daylight = bright * settings.daylight
        return Conditions(murk, settings.caustics, daylight, np.array(to_sun, np.float32))

    def radiance(self, hits: Hits, time_s: float, now: Conditions) -> Array:
        """Return (3, N) linear BGR light that reaches the camera along each ray."""
        daylight = now.daylight
        (x, y, z) = hits.point
        u = (y + 0.3 * z) * 220
        v = (x - 0.7 * z) * 220
        drift = float(25 * time_s % 256)
        caustics = sample_flat(self._ripples, u + drift, v) * sample_flat(
            self._ripples, v * 0.8 - drift, u * 0.8 + drift
        )
        sun = np.maximum(now.to_sun @ hits.normal, 0) * (0.55 + 0.6 * now.caustics * caustics)
        beam, lamps = _lamplight(hits)
        passed = _passed(hits, now)
        lit = hits.albedo * (daylight * (0.3 + sun) + lamps * passed)
        veil = _WATER_COLOUR * (daylight + 0.04 * now.murk * beam)
        return veil + (lit - veil) * passed

    def add_snow(
        self, image: Array, range_m: Array, camera: Camera, camera_from_valve: Pose, time_s: float
    ) -> None:
        """Draw the drifting flakes that lie in front of the scene."""
        centre = camera_from_valve.inverse().xyz
        offset = (self._snow + self._snow_velocity * time_s - centre) % _SNOW_CELL_M
        flakes = camera_from_valve.rotate(offset - _SNOW_CELL_M / 2)
        pixels = camera.project(flakes)
        shown = camera.contains(pixels) & (flakes[:, 2] > 0.08)
        for (u, v), depth in zip(pixels[shown], flakes[shown, 2], strict=True):
            if depth < range_m[int(v), int(u)]:
                radius = max(0.0009 * camera.focal / depth, 0.6)
                tone = min(90 + 60 / depth, 230)
                at = (round(u * 16), round(v * 16))
                cv2.circle(image, at, round(radius * 16), (tone, tone, tone), -1, cv2.LINE_AA, 4)
