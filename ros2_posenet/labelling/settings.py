"""The options of labelling."""

from typing import Literal

from ros2_posenet.util.settings import Settings


class LabelSettings(Settings):
    calibrate: bool = True
    """Fit the delays, the mounts and any missing intrinsics to the recording."""
    match: Literal['interpolate', 'nearest'] = 'interpolate'
    """How an image gets its pose. nearest is the thesis's rule: the sample within 20 ms."""
    overwrite: bool = False
    """Replace the set, its report and its rig file if they exist."""
