"""The vehicle's two lamps, mirrored in fresh paint. Such highlights slide over the panel."""

import numpy as np

from ros2_posenet.geometry.pose import Pose
from ros2_posenet.sim.raycast import Hits
from ros2_posenet.sim.textures import clouds, sample_flat
from ros2_posenet.util.arrays import Array

_LAMPS_IN_CAMERA = np.array([[-0.15, 0.08, -0.02], [0.15, 0.08, -0.02]])
# A sharp image of each lamp in a wide sheen: the peak over matt white, and the width in radians.
_LOBES = ((5.0, 0.025), (0.35, 0.13))
# No sheet is flat and no coat is even, so a highlight has a ragged outline, with corners to track.
_WAVINESS_RAD = 0.008
_WAVES_PER_M = 30
_WAVE_TEXELS = 256  # A metre.


def _unit(vectors: Array) -> Array:
    return vectors / np.sqrt(np.einsum('in,in->n', vectors, vectors))


class Gloss:
    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng([seed, 7])
        tilts = [clouds(rng, _WAVES_PER_M, _WAVES_PER_M // 3, _WAVE_TEXELS) for _ in range(3)]
        self._tilts = _WAVINESS_RAD * np.dstack(tilts)

    def highlights(self, hits: Hits, valve_from_camera: Pose) -> Array:
        """Return how much of the lamps' light each hit mirrors, where matt white returns 1."""
        mirrored = np.zeros_like(hits.range_m)
        if not len(mirrored):
            return mirrored
        _, u, v = hits.point * _WAVE_TEXELS
        normal = _unit(hits.normal + sample_flat(self._tilts, u, v).T)
        to_camera = _unit(valve_from_camera.xyz.astype(np.float32)[:, None] - hits.point)
        for lamp in valve_from_camera.apply(_LAMPS_IN_CAMERA).astype(np.float32):
            halfway = _unit(to_camera + _unit(lamp[:, None] - hits.point))
            misalignment = 1 - np.einsum('in,in->n', normal, halfway)  # Half the angle squared.
            for peak, width in _LOBES:
                # Clipped, as the tiny numbers of the far tail are slow to compute with.
                mirrored += peak * np.exp(-np.minimum(misalignment / width**2, 30))
        return mirrored
