"""Unbroken stretches of video, as the ego-motion networks see them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ros2_posenet.data.labelled_set import LabelledSet, Reason, Segment
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.model.view import Viewer, fitted_view
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import DataError

_WIDTH = 416
_HEIGHT = 128
_MIN_FRAMES = 10
_MAX_PAUSE_S = 0.5
_UNUSABLE = (Reason.CORRUPT_IMAGE, Reason.REPEATED_IMAGE, Reason.BAD_STAMP)


def snippet_view(camera: Camera) -> Camera:
    """Return the whole image, squeezed to the paper's size."""
    whole = fitted_view(camera, _WIDTH, round(_WIDTH * camera.height / camera.width))
    return replace(whole.reduced(1, whole.height / _HEIGHT), height=_HEIGHT)


@dataclass(frozen=True, eq=False)
class Clip:
    data: LabelledSet
    segment: Segment
    frames: Array
    view: Camera

    def __len__(self) -> int:
        return len(self.frames)

    @cached_property
    def _viewer(self) -> Viewer:
        return Viewer(self.segment.camera.working(), self.view)

    def picture(self, number: int) -> Array:
        return self._viewer(self.data.picture(self.frames[number], self.segment.camera))


def clips_of(sets: Sequence[LabelledSet], view: Camera) -> list[Clip]:
    clips = []
    for data in sets:
        for segment in data.segments:
            usable = ~np.isin(data.reason[segment.start : segment.stop], _UNUSABLE)
            frames = segment.start + np.flatnonzero(usable)
            pause_s = np.diff(data.capture_ns[frames]) / 1e9
            breaks = (pause_s <= 0) | (pause_s > _MAX_PAUSE_S)
            parts = np.split(frames, 1 + np.flatnonzero(breaks))
            clips += [Clip(data, segment, part, view) for part in parts if len(part) >= _MIN_FRAMES]
    if not clips:
        raise DataError(
            f'Ego-motion needs video: {_MIN_FRAMES} frames in a row, under {_MAX_PAUSE_S} s apart. '
            'These sets hold none. Give a set of a dive.'
        )
    return clips
