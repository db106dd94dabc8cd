"""Finds one frame's corners in another that is not its neighbour in a video.

SIFT's own points are too few on plain paint, and too rough. So they only give a warp between the
frames, and KLT then follows the corners into the warped picture.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from ros2_posenet.config.sfm import SfmConfig
from ros2_posenet.features.klt import follow, normalised_patches
from ros2_posenet.util.arrays import Array, unit

_CACHED_FEATURES = 2000
_CACHED_VOTES = 200_000
_CACHED_PICTURES = 200
_MID_GREY = 128
_BORDER_PX = 6


@dataclass(frozen=True, eq=False)
class _Features:
    """The strongest come first."""

    pixels: Array
    descriptors: Array  # RootSIFT, of length one.


class FrameMatcher:
    """All its frames are numbers in the sequence."""

    def __init__(self, grey: Callable[[int], Array], overlay: Array, config: SfmConfig) -> None:
        self._grey = grey
        self._overlay = overlay
        self._config = config.wide_baseline
        self._tracking = config.tracking
        self._klt = config.klt
        self._max_overlay_share = config.overlay.max_share
        self.picture = lru_cache(_CACHED_PICTURES)(self._without_shading)
        self._features = lru_cache(_CACHED_FEATURES)(self._detect)
        self._votes = lru_cache(_CACHED_VOTES)(self._count_matches)

    def _without_shading(self, frame: int) -> Array:
        """KLT takes brightness as constant, which it is not under the vehicle's own lamps."""
        grey = cv2.add(self._grey(frame), self._tracking.shading_floor)
        shading = cv2.blur(grey, (self._tracking.shading_px,) * 2)
        return cv2.divide(grey, shading, scale=_MID_GREY)

    @property
    def shows_only_overlay(self) -> bool:
        """A scene that never moves in the picture is all taken for an overlay."""
        return bool(self._overlay.mean() > self._max_overlay_share)

    def is_clear(self, pixels: Array) -> Array:
        """Tell which pixels lie in the picture, and off its overlay."""
        last = np.array(self._overlay.shape[::-1]) - 1
        inside = ((pixels >= _BORDER_PX) & (pixels <= last - _BORDER_PX)).all(1)
        u, v = np.where(inside[:, None], pixels, 0).astype(int).T
        return inside & ~self._overlay[v, u]

    def covers(self, found: Array, sought: Array) -> bool:
        """Tell whether the found pixels are spread over enough of those that were sought.

        Counting them would not do. A wheel has many corners, and looks the same when it is turned.
        """
        cell_px = max(self._overlay.shape) / self._config.columns
        cells, all_cells = (len(np.unique(each // cell_px, axis=0)) for each in (found, sought))
        return cells >= max(self._config.min_cells, self._config.min_cell_share * all_cells)

    def _detect(self, frame: int) -> _Features:
        picture = self.picture(frame)
        zoom = min(self._config.width_px / max(picture.shape), 1)
        small = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        sift = cv2.SIFT.create(self._config.features, contrastThreshold=self._config.contrast)
        keypoints, descriptors = sift.detectAndCompute(small, None)
        if not keypoints:
            return _Features(np.empty((0, 2), np.float32), np.empty((0, 128), np.float32))
        pixels = cv2.KeyPoint.convert(keypoints) / zoom
        order = np.argsort([-keypoint.response for keypoint in keypoints], kind='stable')
        order = order[self.is_clear(pixels[order])]
        return _Features(pixels[order], unit(np.sqrt(descriptors[order])))

    def _match(self, first: Array, second: Array) -> tuple[Array, Array]:
        """Return the rows of mutual nearest descriptors that pass the ratio test."""
        if min(len(first), len(second)) < self._config.min_matches:
            return np.empty(0, int), np.empty(0, int)
        squares = 2 - 2 * first @ second.T
        rows = np.arange(len(first))
        nearest = squares.argmin(1)
        mutual = squares.argmin(0)[nearest] == rows
        least = squares[rows, nearest]
        squares[rows, nearest] = np.inf
        matched = mutual & (least < self._config.ratio**2 * squares.min(1))
        return rows[matched], nearest[matched]

    def likest(self, frame: int, others: Array) -> list[int]:
        """Return the few of `others` with the most matches, the best first."""
        votes = np.array([self._votes(frame, other) for other in others.tolist()])
        return others[np.argsort(-votes, kind='stable')[: self._config.candidates]].tolist()

    def _count_matches(self, frame: int, other: int) -> int:
        most = self._config.voting_features
        own, theirs = (self._features(each).descriptors[:most] for each in (frame, other))
        return len(self._match(own, theirs)[0])

    def warp(self, source: int, target: int) -> Array | None:
        """Return a homography that takes the source's pixels roughly to the target's."""
        config = self._config
        first = self._features(source)
        second = self._features(target)
        rows, columns = self._match(first.descriptors, second.descriptors)
        if len(rows) < config.min_matches:
            return None
        pixels = first.pixels[rows], second.pixels[columns]
        similarity, inliers = cv2.estimateAffinePartial2D(
            *pixels, ransacReprojThreshold=config.tolerance_px
        )
        if similarity is None or inliers.sum() < config.min_matches:
            return None
        if not 1 / config.max_zoom < np.hypot(*similarity[0, :2]) < config.max_zoom:
            return None
        if inliers.sum() >= config.homography_matches:
            homography = cv2.findHomography(*pixels, cv2.RANSAC, config.tolerance_px)[0]
            if homography is not None:
                return homography
        return np.vstack([similarity, (0, 0, 1)])

    def follow(self, source: int, target: int, pixels: Array, warp: Array) -> tuple[Array, Array]:
        """Return where the source's pixels are in the target, and which of them were found."""
        before = self.picture(source)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        after = cv2.warpPerspective(
            self.picture(target), warp, before.shape[::-1], flags=flags, borderValue=_MID_GREY
        )
        pixels = pixels.astype(np.float32)
        moved = pixels.copy()
        found = np.zeros(len(pixels), bool)
        for levels in self._config.levels:
            if len(left := np.flatnonzero(~found)):
                moved[left], found[left] = self.step(
                    before, after, pixels[left], levels, self._config.min_correlation
                )
        moved = cv2.perspectiveTransform(moved[None], warp)[0]
        return moved, found & self.is_clear(moved)

    def step(
        self,
        before: Array,
        after: Array,
        pixels: Array,
        levels: int,
        min_correlation: float,
        expected_flow: Array | float = 0.0,
    ) -> tuple[Array, Array]:
        """Follow pixels by KLT. Only those that still look alike count as found."""
        moved, found = follow(
            before, after, pixels, levels, config=self._klt, expected_flow=expected_flow
        )
        moved = np.nan_to_num(moved)
        products = normalised_patches(before, pixels) * normalised_patches(after, moved)
        return moved, found & (products.sum(1) > min_correlation)
