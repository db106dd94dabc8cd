"""Finds a printed tag's corners in the frames of a reconstruction."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from ros2_posenet.config.survey import TagConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.labelling.survey.errors import SurveyError, listed
from ros2_posenet.sensors.survey import Tag
from ros2_posenet.util.arrays import Array, evenly_spaced, norm
from ros2_posenet.util.threads import thread_map

CORNERS = ('top left', 'top right', 'bottom right', 'bottom left')
UNIT_SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])  # Those, as right and down.


def dictionary_of(tag: Tag) -> cv2.aruco.Dictionary:
    maker = 'APRILTAG_' if 'h' in tag.family else ''
    maker = 'ARUCO_' if tag.family in ('original', 'mip_36h12') else maker
    return cv2.aruco.getPredefinedDictionary(
        getattr(cv2.aruco, f'DICT_{maker}{tag.family.upper()}')
    )


def find_tag(
    tag: Tag, scene: Scene, grey: Callable[[int], Array], config: TagConfig
) -> tuple[int, dict[int, Array]]:
    """Return its id, and by frame its (4, 2) corners in pixels as filmed."""
    dictionary = dictionary_of(tag)
    located = scene.located
    found: dict[int, list[tuple[int, Array]]] = {}

    def search(frames: Array) -> None:
        new = sorted(set(frames.tolist()) - set(found))
        detect = partial(_detect, dictionary, grey, config.min_side_px)
        found.update(zip(new, thread_map(detect, new), strict=True))

    def showing() -> list[int]:
        return sorted(n for n in found if any(tag.id in (None, each) for each, _ in found[n]))

    for count in config.scanned_frames:
        search(located[evenly_spaced(len(located), count)])
        if len(showing()) >= config.enough_frames:
            break
    else:  # It may have been shown only briefly.
        apart = np.abs(located.searchsorted(showing())[:, None] - np.arange(len(located)))
        around = located[(apart <= len(located) / count).any(0)]
        search(around[evenly_spaced(len(around), 2 * config.enough_frames)])

    number = _chosen_id(tag, [[each for each, _ in tags] for tags in found.values()], config)
    corners = {n: pixels for n in sorted(found) for each, pixels in found[n] if each == number}
    frames = np.array(list(corners))[evenly_spaced(len(corners), 2 * config.enough_frames)].tolist()
    aligner = _Aligner(dictionary, number, scene.camera.working(), config)
    aligned = thread_map(lambda frame: aligner.align(grey(frame), corners[frame]), frames)
    reduction = scene.camera.working_reduction
    return number, {
        frame: (pixels + 0.5) * reduction - 0.5
        for frame, pixels in zip(frames, aligned, strict=True)
        if pixels is not None
    }


def _detect(
    dictionary: cv2.aruco.Dictionary, grey: Callable[[int], Array], min_side_px: float, frame: int
) -> list[tuple[int, Array]]:
    corners, ids, _ = cv2.aruco.ArucoDetector(dictionary).detectMarkers(grey(frame))
    return [
        (int(number), quad.reshape(4, 2).astype(float))
        for number, quad in zip(() if ids is None else ids.ravel(), corners, strict=True)
        if cv2.arcLength(quad, True) >= 4 * min_side_px
    ]


def _chosen_id(tag: Tag, ids_by_frame: list[list[int]], config: TagConfig) -> int:
    counts = Counter(number for ids in ids_by_frame for number in set(ids))
    seen = sorted(number for number, count in counts.items() if count >= config.min_frames)
    if not seen or (tag.id is not None and tag.id not in seen):
        which = 'No tag' if tag.id is None else f'No tag {tag.id}'
        remedy = (
            f'The video shows {listed(seen)}. Correct survey.tag.id.'
            if seen
            else 'Check survey.tag.family. Film the whole tag and its white border, close up and '
            'for a few seconds, while moving sideways.'
        )
        raise SurveyError(
            f'{which} of the family {tag.family} was found in {config.min_frames} or more of the '
            f'{len(ids_by_frame)} frames searched. {remedy}'
        )
    if tag.id is None and len(seen) > 1:
        raise SurveyError(f'The video shows the tags {listed(seen)}. Name one as survey.tag.id.')
    number = seen[0] if tag.id is None else tag.id
    if sum(ids.count(number) > 1 for ids in ids_by_frame) >= config.min_frames:
        raise SurveyError(f'The video shows two tags with the id {number}. Film with only one.')
    return number


class _Aligner:
    """Aligns the whole pattern, by ECC. Blur pulls a lone corner inward, which spoils the scale."""

    def __init__(
        self, dictionary: cv2.aruco.Dictionary, number: int, camera: Camera, config: TagConfig
    ) -> None:
        self._camera = camera
        self._config = config
        self._side = (dictionary.markerSize + 2) * config.cell_px
        margin = round(config.margin_cells * config.cell_px)
        self._slack = config.cell_px  # The picture is sampled this much wider, to slide in.
        ink = dictionary.generateImageMarker(number, self._side)
        self._pattern = np.pad(ink, margin, constant_values=255).astype(np.float32)
        self._corners = UNIT_SQUARE * self._side + margin - 0.5
        grid = np.arange(len(self._pattern) + 2 * self._slack, dtype=float) - self._slack
        self._grid = np.dstack(np.meshgrid(grid, grid))

    def align(self, grey: Array, corners: Array) -> Array | None:
        """Return better corners; None if the tag is partly hidden, or too blurred."""
        config = self._config
        rays = self._camera.unproject(corners)[:, :2]
        to_rays = cv2.findHomography(self._corners, rays)[0]

        def pixels(in_pattern: Array) -> Array:
            flat = cv2.perspectiveTransform(in_pattern, to_rays)
            return self._camera.project(np.dstack([flat, np.ones(flat.shape[:2])]))

        # A tag that is larger than the grid must not alias, and a smaller one is blurred on it.
        zoom = self._side / norm(corners - np.roll(corners, 1, 0)).mean()
        smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.5 / zoom)
        at = np.nan_to_num(pixels(self._grid)).astype(np.float32)
        picture = cv2.remap(smooth, at, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        pattern = cv2.GaussianBlur(self._pattern, (0, 0), np.hypot(config.blur_px * zoom, 0.5))
        start = np.array([[1, 0, self._slack], [0, 1, self._slack], [0, 0, 1]], np.float32)
        until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS
        criteria = until, config.alignment_steps, config.converged_correlation
        try:
            correlation, warp = cv2.findTransformECC(
                pattern, picture, start, cv2.MOTION_HOMOGRAPHY, criteria
            )
        except cv2.error:  # Its way to say that it did not converge.
            return None
        if correlation < config.min_correlation:
            return None
        return pixels(cv2.perspectiveTransform(self._corners[None], warp) - self._slack)[0]
