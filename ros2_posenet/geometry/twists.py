"""How fast a camera moves at each of its frames, which a rolling shutter needs."""

import numpy as np

from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.arrays import Array, norm

# Frames that lie further apart than either are not neighbours in a video.
_MAX_PAUSE_S = 0.5
_MAX_LEAP_RAD = 0.2
_MIN_LEVER_M = 1.0


def twists_of(camera_from_valve: Pose, time_s: Array) -> Array:
    """Return (N, 6) twists, as geometry.shutter defines them, for frames in the order of filming.

    They are central differences, one-sided beside a gap. A frame without neighbours is at rest.
    """
    steps = camera_from_valve[1:].minus(camera_from_valve[:-1])
    seconds = np.diff(time_s)
    # A step is that of the frame's origin, which a turn of the camera moves by this lever.
    lever_m = np.maximum(norm(camera_from_valve.xyz[1:]), _MIN_LEVER_M)
    joined = (seconds > 0) & (seconds < _MAX_PAUSE_S)
    joined &= norm(steps[:, 3:]) < _MAX_LEAP_RAD
    joined &= norm(steps[:, :3]) < _MAX_LEAP_RAD * lever_m
    sums = np.zeros((len(time_s), 7))
    for side in (sums[1:], sums[:-1]):
        side[joined] += np.c_[steps, seconds][joined]
    return sums[:, :6] / np.where(sums[:, 6:] > 0, sums[:, 6:], 1)
