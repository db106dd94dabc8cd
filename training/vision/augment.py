"""Makes training pictures look like other water, other light and other days.

The numbers here are the distributions that are drawn from. Lengths are pixels of the network's
view, and colours are BGR levels.
"""

import cv2
import numpy as np

from ros2_posenet.util.arrays import Array

_NOISE = np.random.default_rng(0).normal(0, 24, 1 << 20).astype(np.int8)


def _blotches(rng: np.random.Generator, shape: tuple[int, ...], cells: int) -> Array:
    coarse = rng.integers(0, 256, (cells, cells + 1, 3), np.uint8)
    return cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_LINEAR)


def clutter(rng: np.random.Generator, source: Array) -> Array:
    """Return a picture without the valve: shapes, or a mirrored scrap of this one, or both."""
    height, width = source.shape[:2]
    if rng.random() < 0.5:
        image = _blotches(rng, source.shape, int(rng.integers(1, 30)))
    else:
        size = int(rng.integers(24, 80))
        top, left = rng.integers(0, (height - size, width - size))
        scrap = cv2.flip(source[top : top + size, left : left + size], 0)
        image = cv2.copyMakeBorder(scrap, 0, height - size, 0, width - size, cv2.BORDER_REFLECT)
    for _ in range(rng.integers(0, 12)):
        _shape(rng, image, 0.25)
    return image


def _shape(rng: np.random.Generator, image: Array, size: float) -> None:
    height, width = image.shape[:2]
    colour = (rng.uniform(0, 220) + rng.normal(0, 35, 3)).tolist()
    corners = rng.uniform(0, (width, height)) + rng.normal(0, size * width * rng.random(), (4, 2))
    if rng.random() < 0.5:
        cv2.fillConvexPoly(image, cv2.convexHull(corners.astype(np.int32)), colour)
    else:  # An arm or a tether.
        start = corners[0].astype(int).tolist()
        end = rng.integers(0, (width, height)).tolist()
        cv2.line(image, start, end, colour, int(rng.integers(2, 28)))


def swap_surroundings(rng: np.random.Generator, image: Array, pixels: Array) -> Array:
    """Replace what lies outside the landmarks, so that the network does not lean on it."""
    hull = cv2.convexHull(pixels.clip(-2000, 2000).astype(np.int32))
    mask = np.zeros(image.shape[:2], np.uint8)
    cv2.fillConvexPoly(mask, hull, 255)
    cv2.polylines(mask, [hull], True, 255, int(rng.integers(14, 60)))
    return cv2.copyTo(image, mask, clutter(rng, image))


def cover(rng: np.random.Generator, image: Array, corners: Array) -> Array:
    """Hide a polygon, under clutter or under the colour around it. Draws on the given image."""
    mask = np.zeros(image.shape[:2], np.uint8)
    outline = corners.clip(-2000, 2000).astype(np.int32)
    cv2.polylines(mask, [outline], True, 255, int(rng.integers(3, 12)))
    around = cv2.mean(image, mask)[:3]
    cv2.fillConvexPoly(mask, outline, 255)
    cloth = clutter(rng, image) if rng.random() < 0.4 else np.full_like(image, around)
    return cv2.copyTo(cloth, mask, image)


def weather(rng: np.random.Generator, image: Array) -> Array:
    """Add occlusion, blur, a colour cast, a veil, snow and noise. Draws on the given image."""
    for effect in (_occlusion, _blur, _water, _uneven_lamps, _snow, _sensor_noise):
        image = effect(rng, image)
    return image


def _occlusion(rng: np.random.Generator, image: Array) -> Array:
    for _ in range(rng.choice([0, 0, 0, 1, 2])):
        _shape(rng, image, size=0.12)
    return image


def _blur(rng: np.random.Generator, image: Array, chance: float = 0.25) -> Array:
    if rng.random() >= chance:
        return image
    sigma_x, sigma_y = rng.uniform(0.3, 1.6, 2)
    return cv2.GaussianBlur(image, (0, 0), sigma_x, sigmaY=sigma_y)


def _water(
    rng: np.random.Generator, image: Array, veil_chance: float = 0.6, grey_chance: float = 0.25
) -> Array:
    veil = rng.uniform(0, 0.8) * (rng.random() < veil_chance)
    grey = rng.uniform(0, 1) if rng.random() < grey_chance else 0
    log_exposure = rng.normal(-0.05, 0.22)
    log_cast = rng.normal(0, 0.12, 3)
    gain = np.exp(log_exposure + log_cast)
    mix = ((1 - grey) * np.eye(3) + grey / 3) * gain[:, None] * (1 - veil)
    veil_colour = rng.uniform(20, 170) * rng.uniform((0.7, 0.7, 0.2), (1.2, 1.2, 1.0))
    return cv2.transform(image, np.c_[mix, veil * veil_colour])


def _uneven_lamps(rng: np.random.Generator, image: Array, chance: float = 0.5) -> Array:
    if rng.random() >= chance:
        return image
    pattern = cv2.extractChannel(_blotches(rng, image.shape, cells=3), 0)
    light = cv2.convertScaleAbs(cv2.cvtColor(pattern, cv2.COLOR_GRAY2BGR), alpha=0.35, beta=80)
    return cv2.multiply(image, light, scale=1 / 128)


def _snow(rng: np.random.Generator, image: Array) -> Array:
    height, width = image.shape[:2]
    flakes = rng.choice([0, 0, 10, 60])
    for u, v in rng.integers(0, (width, height), (flakes, 2)).tolist():
        radius = int(rng.exponential(0.8))
        brightness = rng.uniform(120, 255)
        cv2.circle(image, (u, v), radius, [brightness] * 3, cv2.FILLED)
    return image


def _sensor_noise(rng: np.random.Generator, image: Array) -> Array:
    start = rng.integers(len(_NOISE) - image.size)
    noise = _NOISE[start : start + image.size].reshape(image.shape)
    strength = rng.uniform(0, 0.55) ** 2
    return cv2.addWeighted(image, 1, noise, strength, 0, dtype=cv2.CV_8U)
