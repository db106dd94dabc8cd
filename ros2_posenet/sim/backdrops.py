"""Pictures that stand behind the target in place of the tank."""

from pathlib import Path

import cv2
import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import ConfigError

_SUFFIXES = ('.jpg', '.jpeg', '.png', '.bmp', '.webp', '.tif', '.tiff')


class Backdrops:
    """Random crops of the pictures below a folder; without one, made-up clutter."""

    def __init__(self, folder: Path | None, camera: Camera) -> None:
        self._size = camera.width, camera.height
        files = sorted(folder.rglob('[!.]*')) if folder else []
        self._paths = [path for path in files if path.suffix.lower() in _SUFFIXES]
        if folder and not self._paths:
            raise ConfigError(
                f'{folder} is no folder of pictures. Give one with JPEG or PNG files.'
            )

    def draw(self, rng: np.random.Generator) -> Array:
        """Return (3, pixels) linear BGR."""
        image = self._photograph(rng) if self._paths else self._clutter(rng)
        return (image.reshape(-1, 3).T.astype(np.float32, order='C') / 255) ** 2

    def _photograph(self, rng: np.random.Generator) -> Array:
        path = self._paths[rng.integers(len(self._paths))]
        if (image := cv2.imread(str(path))) is None:
            raise ConfigError(f'{path} is not a whole picture. Take it out of the backgrounds.')
        whole = np.array(image.shape[1::-1])
        crop = np.ceil((whole / self._size).min() * rng.uniform(0.6, 0.99) * np.array(self._size))
        (left, top) = rng.integers(whole - crop + 1)
        (width, height) = crop.astype(int)
        part = image[top : top + height, left : left + width]
        return cv2.resize(part, self._size, interpolation=cv2.INTER_AREA)

    def _clutter(self, rng: np.random.Generator) -> Array:
        cells = int(rng.integers(1, 40))
        contrast = rng.uniform(0, 1) ** 2
        tone = rng.uniform(30, 200) + rng.normal(0, 30, 3)
        coarse = tone + contrast * 60 * rng.standard_normal((cells, 2 * cells, rng.choice([1, 3])))
        image = cv2.resize(coarse.clip(0, 255).astype(np.uint8), self._size)
        for _ in range(rng.choice([0, 5, 20, 60])):
            colour = (tone + rng.normal(0, 45) + rng.normal(0, 20, 3)).tolist()
            corners = (rng.random(2) + rng.normal(0, 0.3 * rng.random(), (4, 2))) * self._size
            if rng.random() < 0.5:
                cv2.fillConvexPoly(image, cv2.convexHull(corners.astype(np.int32)), colour)
            else:
                cv2.polylines(image, [corners.astype(np.int32)], False, colour, rng.integers(1, 9))
        return image
