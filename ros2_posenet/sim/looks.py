"""Random paint, light and water, so that a network learns a mesh by its shape alone."""

import numpy as np

from ros2_posenet.sim import textures
from ros2_posenet.sim.raycast import Paint
from ros2_posenet.sim.water import Conditions
from ros2_posenet.util.arrays import Array, unit

PATTERNS = 8


def patterns(rng: np.random.Generator) -> list[Array]:
    """Return grey textures: blotches at many scales, sharp and soft, and worn paint."""
    greys = []
    for _ in range(PATTERNS - 2):
        field = textures.clouds(rng, int(rng.integers(20, 250)), int(rng.integers(3, 30)))
        greys.append(0.5 + 0.5 * np.tanh(rng.uniform(0.4, 5) * (field - rng.uniform(0, 1.2))))
    worn = [textures.stained(rng, (0.9, 0.9, 0.9), wear) for wear in (0.7, 1.8)]
    return [*(np.dstack([grey.astype(np.float32)] * 3) for grey in greys), *worn]


def random_paint(rng: np.random.Generator, surfaces: int) -> Paint:
    """Give each surface one of a few coats, each a pattern between two colours."""
    coats = int(rng.choice([1, 2, 3, surfaces]))
    vivid = rng.random((2, 1, coats)) * (rng.random((2, 1, coats)) < 0.7)
    colours = (1 - vivid) * 0.6 + vivid * rng.random((2, 3, coats))
    dark = colours[0] * rng.uniform(0.02, 0.6, coats)
    bright = colours[1] * rng.uniform(0.4, 1, coats)
    first, second = np.where(rng.random(coats) < 0.7, (dark, bright), (bright, dark))
    contrast = (second - first) * rng.choice([0, 0.3, 1, 1], coats)
    table = np.r_[
        [
            rng.integers(PATTERNS, size=coats),
            np.exp(rng.normal(0.4, 0.5, coats)),
            rng.random(coats),
        ],
        contrast,
        first,
    ]
    return Paint(table[:, rng.integers(coats, size=surfaces)].astype(np.float32))


def random_conditions(rng: np.random.Generator, given: Conditions) -> Conditions:
    """Scatter the light and the water around the given ones."""
    return Conditions(
        murk=given.murk * rng.uniform(0, 2) ** 2,
        caustics=given.caustics * rng.uniform(0, 2),
        daylight=given.daylight * rng.uniform(0, 1.3) ** 2,
        to_sun=unit(rng.normal((-0.5, 0, -0.5), 0.5)).astype(np.float32),
    )
