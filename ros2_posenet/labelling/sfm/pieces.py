"""Judges the parts of a video that show something, but not the map."""

from ros2_posenet.config.sfm import PiecesConfig
from ros2_posenet.labelling.sfm import errors
from ros2_posenet.labelling.sfm.scene import ImageSequence
from ros2_posenet.util.arrays import Array, runs

_NAMED_STRETCHES = 4


def judge_pieces(
    sequence: ImageSequence, followed: Array, located: Array, config: PiecesConfig
) -> list[str]:
    """Refuse a video of which little belongs to the map. Return a note if much does not."""
    if located.sum() < config.min_frames:
        raise errors.too_little_texture(sequence.name)
    others = followed & ~located
    if (followed & located).sum() >= config.min_share * followed.sum():
        return []
    if located.sum() * sequence.period_s < config.enough_s:
        raise errors.unrelated_pieces(sequence.name, _stretches(located), _stretches(others))
    return [f'frames {_stretches(others)} show something that could not be joined to the map']


def _stretches(mask: Array) -> str:
    """Name the longest runs of frames."""
    found = runs(mask)
    longest = sorted(found, key=lambda run: run[0] - run[1])[:_NAMED_STRETCHES]
    text = ', '.join(f'{start} to {stop - 1}' for start, stop in sorted(longest))
    return f'{text} and others' if len(found) > len(longest) else text
