"""What structure from motion takes, and what it yields."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.camera_model import guess_camera
from ros2_posenet.labelling.findings import Finding
from ros2_posenet.model.uncertainty import Sigmas
from ros2_posenet.util.arrays import Array


@dataclass(frozen=True, eq=False)
class ImageSequence:
    """The frames of one camera, in the order of filming, numbered from 0."""

    name: str
    grey: Callable[[int], Array]  # At the working resolution. Several threads call it.
    time_s: Array  # Separate recordings lie far apart.
    usable: Array  # False where a frame is corrupt or repeated.
    size: tuple[int, int]  # Width and height, as filmed.
    camera: Camera | None  # The calibration that was given, at that size.
    fixed_lens: bool = False  # Whether to take that on trust.
    pixel_aspect: float = 1.0  # fy / fx, for a lens that is not given.
    clicks: dict[int, Array] = field(default_factory=dict)
    """By frame, the (P, 2) pixels of some points on the panel, as filmed; NaN where not clicked."""

    @property
    def first_camera(self) -> Camera:
        """The given lens, or a guess."""
        return self.camera or guess_camera(*self.size, self.pixel_aspect)

    def __len__(self) -> int:
        return len(self.time_s)

    @cached_property
    def period_s(self) -> float:
        return float(np.median(np.diff(self.time_s)))


@dataclass(frozen=True, eq=False)
class Scene:
    """The map frame is arbitrary. Its unit is about the cameras' usual distance to the points."""

    camera: Camera  # As filmed, with the lens and the readout time that the images bear out.
    camera_from_map: Pose  # For each frame; missing where it was not located.
    twists: Array  # (N, 6), as geometry.shutter defines them.
    points: Array  # (P, 3)
    pose_sigmas: Sigmas = (0.0, 0.0)
    """The usual noise of one frame's pose, in the map's unit and in radians."""
    lens_sigmas: Sigmas = (0.0, 0.0)
    """What doubt in the lens adds to all poses alike: a share of the range, and radians."""
    lens_checked: bool = False
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def located(self) -> Array:
        return np.flatnonzero(self.camera_from_map.valid)
