"""An endless, seeded stream of training samples."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from torch.utils.data import Dataset

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import FORWARD_FROM_OPTICAL, Pose, exp_rotation
from ros2_posenet.geometry.shutter import as_exposed
from ros2_posenet.mapping.frames import Frames
from ros2_posenet.model.view import Viewer
from ros2_posenet.util.arrays import Array
from ros2_posenet_training.vision import augment

Sample = tuple[Array, Array]
_TURN_SIGMA = np.radians([6, 8, 8])  # About the optical x, y and z.
_LOG_ZOOM_SIGMA = 0.17
_EMPTY_SHARE = 0.04  # Of the samples, which show no valve.
_CHANGED_SHARE = 0.3  # With those whose surroundings are swapped.
_COVERED_SHARE = 0.8  # Of the samples, in which a tag is hidden.


@lru_cache(4)
def _order(seed: int, epoch: int, count: int) -> Array:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)


class _Samples(Dataset[Sample]):
    """Sample n depends on n and the seed alone, whichever worker makes it."""

    def __init__(self, frames: Frames, view: Camera, seed: int) -> None:
        self._frames = frames
        self._view = view
        self._seed = seed

    def _draw(self, n: int) -> tuple[int, np.random.Generator]:
        epoch, place = divmod(n, len(self._frames))
        index = _order(self._seed, epoch, len(self._frames))[place]
        return int(index), np.random.default_rng([self._seed, 1, n])

    def _look(self, index: int, view: Camera, turn: Array) -> tuple[Array, Pose]:
        """Turning and zooming the camera moves every pixel alike, so labels stay exact."""
        turned = Pose(exp_rotation(turn), np.zeros(3))
        viewer = Viewer(self._frames.camera(index), view, turned.rotation)
        return viewer(self._frames.picture(index)), turned @ self._frames.camera_from_valve[index]

    def _without_tags(
        self, index: int, rng: np.random.Generator, image: Array, view: Camera, pose: Pose
    ) -> Array:
        """A tag is the easiest thing to learn, and may be gone on the next dive."""
        for sheet in self._frames.unmapped(index):
            corners = view.project(pose.apply(sheet.corners))
            if rng.random() < _COVERED_SHARE and np.isfinite(corners).all():
                image = augment.cover(rng, image, corners)
        return image


class LandmarkSamples(_Samples):
    """A view, and each landmark's pixel in it; NaN where it is absent."""

    def __init__(self, frames: Frames, view: Camera, seed: int, landmarks: Array) -> None:
        super().__init__(frames, view, seed)
        self._landmarks = landmarks

    def __getitem__(self, n: int) -> Sample:
        index, rng = self._draw(n)
        focal = self._view.focal * float(np.exp(rng.normal(0, _LOG_ZOOM_SIGMA)))
        view = replace(self._view, fx=focal, fy=focal)
        image, pose = self._look(index, view, rng.normal(0, _TURN_SIGMA))
        image = self._without_tags(index, rng, image, view, pose)
        camera = self._frames.camera(index)
        label = self._frames.camera_from_valve[index]
        landmarks = as_exposed(self._landmarks, camera, label, self._frames.twists[index])
        pixels = view.project(pose.apply(landmarks))
        filmed = camera.project(label.apply(landmarks))
        shown = view.contains(pixels) & camera.contains(filmed)
        chance = rng.random()
        if chance < _EMPTY_SHARE:
            image = augment.clutter(rng, image)
            shown[:] = False
        elif chance < _CHANGED_SHARE and shown.sum() >= 3:
            image = augment.swap_surroundings(rng, image, pixels[np.isfinite(pixels[:, 0])])
        pixels[~shown] = np.nan
        return augment.weather(rng, image), pixels.astype(np.float32)


class PoseSamples(_Samples):
    """A view, and the valve's xyz and xyzw in the thesis's x-forward camera."""

    def __init__(self, frames: Frames, view: Camera, seed: int, augmented: bool) -> None:
        super().__init__(frames, view, seed)
        self._augmented = augmented

    def __getitem__(self, n: int) -> Sample:
        index, rng = self._draw(n)
        # No zoom: a network that is not told the focal length would take it for range.
        image, pose = self._look(index, self._view, self._augmented * rng.normal(0, _TURN_SIGMA))
        image = self._without_tags(index, rng, image, self._view, pose)
        image = augment.weather(rng, image) if self._augmented else image
        return image, (FORWARD_FROM_OPTICAL @ pose).row().astype(np.float32)
