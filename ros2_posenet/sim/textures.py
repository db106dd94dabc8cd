"""Procedural surfaces, as linear BGR albedo, and an atlas that samples them without aliasing."""

from collections.abc import Sequence

import cv2
import numpy as np

from ros2_posenet.util.arrays import Array

SIZE = 1024
_LEVELS = 7
_ROW = 1024  # cv2.remap takes 2D maps of limited height, so flat lists are folded into rows.


def clouds(rng: np.random.Generator, finest: int, coarsest: int = 4, size: int = SIZE) -> Array:
    """Return tileable noise of unit variance, from `coarsest` to `finest` cycles a side."""
    cycles = np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size)) * size
    amplitude = np.exp(-((cycles / finest) ** 2)) / np.maximum(cycles, coarsest) ** 1.25
    amplitude[0, 0] = 0
    field = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((size, size))) * amplitude)
    return (field / field.std()).astype(np.float32)


def _coat(image: Array, cover: Array, colour: Sequence[float]) -> Array:
    return image + cover.clip(0, 1)[..., None] * (np.array(colour, np.float32) - image)


def stained(rng: np.random.Generator, colour: Sequence[float], wear: float = 1.0) -> Array:
    """Return paint with rust, growth, chips and scratches."""
    image = np.array(colour, np.float32) * (1 + 0.08 * clouds(rng, 200))[..., None]
    image = _coat(image, wear * (clouds(rng, 150, 8) - 1.1) * 1.6, (0.03, 0.08, 0.2))
    image = _coat(image, wear * (clouds(rng, 60) - 0.7) * 0.35, (0.07, 0.16, 0.08))
    marks = np.zeros((SIZE, SIZE), np.uint8)
    for _ in range(int(150 * wear)):
        start = rng.integers(0, SIZE, 2)
        tone = int(rng.integers(90, 230))
        if rng.random() < 0.3:
            end = start + rng.normal(0, 25, 2).astype(int)
            cv2.line(marks, start.tolist(), end.tolist(), tone, 2, cv2.LINE_AA)
        else:
            axes = rng.integers(2, 8, 2).tolist()
            angle = rng.uniform(0, 180)
            cv2.ellipse(marks, start.tolist(), axes, angle, 0, 360, tone, -1, cv2.LINE_AA)
    return _coat(image, marks.astype(np.float32) / 255, (0.05, 0.06, 0.08))


def tiled(rng: np.random.Generator) -> Array:
    """Return the lining of the tank: a repeating grid under a little dirt."""
    image = stained(rng, (0.5, 0.47, 0.4), wear=0.3)
    joint = np.arange(SIZE) % 128 < 3
    image[joint[:, None] | joint] *= 0.55
    return image


def sample_flat(image: Array, u: Array, v: Array, border: int = cv2.BORDER_WRAP) -> Array:
    """Sample an image at a flat list of float32 positions."""
    padding = -len(u) % _ROW
    x, y = (np.pad(axis, (0, padding)).reshape(-1, _ROW) for axis in (u, v))
    values = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=border)
    return values.reshape(-1, *image.shape[2:])[: len(u)]


class Atlas:
    """Textures and their mipmaps in one image: a row for each texture, a column for each level."""

    def __init__(self, textures: Sequence[Array]) -> None:
        self._sizes = (SIZE >> np.arange(_LEVELS)).astype(np.float32)
        self._lefts = np.r_[0, np.cumsum(self._sizes + 2)[:-1]].astype(np.float32)
        shape = (len(textures) * (SIZE + 2), int((self._sizes + 2).sum()), 3)
        self._image = np.zeros(shape, np.uint8)
        for index, texture in enumerate(textures):
            for size, left in zip(self._sizes.astype(int), self._lefts.astype(int), strict=True):
                level = cv2.resize(texture, (size, size), interpolation=cv2.INTER_AREA)
                level = np.pad(level.clip(0, 1), ((1, 1), (1, 1), (0, 0)), 'wrap')
                top = index * (SIZE + 2)
                self._image[top : top + size + 2, left : left + size + 2] = (level * 255).round()

    def sample(self, texture: Array, u: Array, v: Array, footprint: Array) -> Array:
        """Return (3, N) albedo. Positions and footprint are in whole textures, which repeat."""
        level = np.log2(footprint * SIZE).clip(0, _LEVELS - 1.001)
        low = level.astype(np.intp)
        blend = (level - np.floor(level)) / 255
        u = u - np.floor(u)
        v = v - np.floor(v)
        top = texture * (SIZE + 2) + 0.5
        fine, coarse = (
            sample_flat(self._image, u * size + left + 0.5, v * size + top).T
            for size, left in ((self._sizes[i], self._lefts[i]) for i in (low, low + 1))
        )
        return np.ascontiguousarray(fine) * (1 / 255 - blend) + np.ascontiguousarray(coarse) * blend
