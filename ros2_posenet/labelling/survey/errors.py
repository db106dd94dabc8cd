"""The survey's error, and wording that several of its messages share."""

from collections.abc import Iterable

import numpy as np

from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.util.arrays import runs
from ros2_posenet.util.errors import DataError

_MOST_LISTED = 8


class SurveyError(DataError):
    """A survey that contradicts itself or the images, or fixes too little."""


def listed(items: Iterable[object], last: str = 'and') -> str:
    """Return "a, b and c"."""
    words = [str(item) for item in items]
    if len(words) > _MOST_LISTED:
        words[_MOST_LISTED - 1 :] = [f'{len(words) - _MOST_LISTED + 1} more']
    return f' {last} '.join(filter(None, [', '.join(words[:-1]), *words[-1:]]))


def numbered(noun: str, items: Iterable[object]) -> str:
    """Return "frame 3", or "frames 3 and 7"."""
    items = list(items)
    return f'{noun}{"s" * (len(items) > 1)} {listed(items)}'


def located_stretches(scene: Scene) -> str:
    """Name the longest stretches of frames that have a pose."""
    stretches = np.array(runs(scene.camera_from_map.valid))
    longest = np.sort(np.argsort(-np.ptp(stretches, axis=1))[:_MOST_LISTED])
    return listed(
        f'{start} to {stop - 1}' if stop - start > 1 else start
        for start, stop in stretches[longest]
    )
