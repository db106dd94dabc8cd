"""Which frames train, and which are held out."""

import numpy as np

from ros2_posenet.mapping.frames import MIN_FRAMES, Frames
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.errors import DataError
from ros2_posenet_training.settings import TrainSettings

_BLOCK_FRAMES = 150
_MIN_BLOCKS = 3  # As train_fusion needs...
_MIN_BLOCK_FRAMES = 15  # ...unless they would be shorter than this.


def split(frames: Frames, settings: TrainSettings) -> tuple[Array, Array]:
    """Return masks of the frames to train on and of those to hold out."""
    range_m = norm(frames.camera_from_valve.xyz)
    usable = settings.holds(range_m)
    held_out = np.zeros(len(frames), bool)
    if usable.any():
        held_out[usable] = _hold_out(frames[usable], settings)
    if (count := int((usable & ~held_out).sum())) < MIN_FRAMES // 2:
        raise DataError(
            f'Only {count} frames are left to train on. The valve is {range_m.min():.2f} to '
            f'{range_m.max():.2f} m away in these sets: widen --min-range-m and --max-range-m, '
            'or record a longer dive.'
        )
    return usable & ~held_out, held_out


def _hold_out(frames: Frames, settings: TrainSettings) -> Array:
    count = round(settings.holdout * len(frames))
    marked = np.zeros(len(frames), bool)
    if not count:
        return marked
    if settings.split == 'random':
        marked[np.random.default_rng(settings.seed).permutation(len(frames))[:count]] = True
    elif settings.split == 'tail':
        marked[-count:] = True
    elif settings.split == 'recording':
        return _last_recordings(frames, count)
    else:
        fewest = min(count // _MIN_BLOCK_FRAMES, _MIN_BLOCKS)
        blocks = max(round(count / _BLOCK_FRAMES), fewest, 1)
        for middle in (np.arange(blocks) + 0.5) * len(frames) / blocks:
            start = round(middle - count / blocks / 2)
            marked[start : start + count // blocks] = True
    return marked


def _last_recordings(frames: Frames, count: int) -> Array:
    """Mark as many whole recordings, from the end, as come nearest to `count` frames."""
    names = [(data.path, segment.name) for data, segment in frames.sources]
    recording = np.array([names.index(name) for name in names])[frames.source]
    starts = np.flatnonzero(np.diff(recording)) + 1
    if not len(starts):
        raise DataError(
            '--split recording needs two recordings or more, and these sets hold one. '
            'Add another dive, or use --split sequential.'
        )
    return np.arange(len(frames)) >= starts[np.abs(len(frames) - starts - count).argmin()]
