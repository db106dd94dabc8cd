"""The rig file's survey: what fixes the scale and the valve frame without motion capture."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from ros2_posenet.sensors.transform import Transform
from ros2_posenet.util.settings import Settings

MAX_POINTS = 100
MAX_CLICKS = 1000  # Of one point.
METRES_PER_UNIT = {'m': 1.0, 'cm': 0.01, 'mm': 0.001, 'in': 0.0254}

Name = Annotated[str, Field(min_length=1, max_length=80)]
Length = Annotated[float, Field(gt=0)]
Sigma = Annotated[float, Field(ge=1e-6, le=0.1)]


class SurveyPoint(Settings):
    name: Name | None = None
    xyz: tuple[float, float, float] | None = None
    """Metres in the valve frame."""
    sigma_m: Sigma | None = None
    """How well each of those was measured, if not as the survey says."""
    pixels: Annotated[dict[int, tuple[float, float]], Field(max_length=MAX_CLICKS)]
    """By frame number from 0: u and v in the image as filmed, as in OpenCV."""


class Distance(Settings):
    between: tuple[Name, Name]
    """The names of two points."""
    metres: Length
    sigma_m: Sigma | None = None


class Axes(Settings):
    """The valve frame of a survey by distances. All are names of points."""

    origin: Name | None = None
    """Without it, the first point."""
    panel: tuple[Name, ...] | None = None
    """Three or more in the panel's plane, to which x is normal. Without it, all."""
    right: tuple[Name, Name] | None = None
    """From the first to the second is to the right: y."""
    down: tuple[Name, Name] | None = None
    """Or is down: z. With neither, down is as the camera was usually held."""

    @model_validator(mode='after')
    def _one_direction(self) -> Axes:
        if self.right and self.down:
            raise ValueError('both right and down are given; keep one')
        return self


def _family_name(given: object) -> object:
    """Take the spellings of OpenCV and of AprilTag, as in DICT_4X4_50 and tag36h11."""
    name = str(given).strip().lower()
    for prefix in ('dict_', 'apriltag_', 'aruco_', 'tag'):
        name = name.removeprefix(prefix)
    return name


TagFamily = Literal[
    '36h11', '36h10', '25h9', '16h5', 'mip_36h12', 'original',
    '4x4_50', '4x4_100', '4x4_250', '4x4_1000', '5x5_50', '5x5_100', '5x5_250', '5x5_1000',
    '6x6_50', '6x6_100', '6x6_250', '6x6_1000', '7x7_50', '7x7_100', '7x7_250', '7x7_1000',
]  # fmt: skip


class Tag(Transform):
    """A printed ArUco or AprilTag, and its pose in the valve frame.

    Its own origin is its centre, with x into the paper, y right and z down. So an upright tag that
    lies flat on the panel needs no rotation.
    """

    family: Annotated[TagFamily, BeforeValidator(_family_name)]
    id: Annotated[int, Field(ge=0)] | None = None
    """Without it, the only tag of the family that is in view."""
    size_m: Length
    """The side of the black square, along its outer edge."""
    size_sigma_m: Sigma = 0.0003
    sigma_deg: Annotated[float, Field(ge=0, le=10)] = 0.3
    """How well the tag was aligned with the valve frame, about each axis."""
    paper_m: tuple[Length, Length] | None = None
    """The width and height of the sheet, which stays off the map. Without it, twice size_m."""


class Mesh(Transform):
    """A CAD model of what was filmed, and the pose of its own axes in the valve frame."""

    file: Path
    """STL, OBJ, GLB or PLY, relative to the rig file."""
    unit: Literal['m', 'cm', 'mm', 'in'] = 'm'


class Survey(Settings):
    """This takes an unfinished survey too. labelling/survey/checks.py says what it still lacks."""

    points: Annotated[tuple[SurveyPoint, ...], Field(max_length=MAX_POINTS)] = ()
    distances: Annotated[tuple[Distance, ...], Field(max_length=10 * MAX_POINTS)] = ()
    axes: Axes | None = None
    tag: Tag | None = None
    mesh: Mesh | None = None
    sigma_m: Sigma = 0.001
    """How well a coordinate, a distance or the tag's place was measured, or the mesh was built."""
    sigma_px: Annotated[float, Field(ge=0.01, le=50)] | None = None
    """How well a point was clicked, as filmed. Without it, a pixel of the working resolution."""
    square_to_panel: bool = True
    """Whether a flat panel that is normal to x within the survey's error is taken to be so."""

    @property
    def names(self) -> list[str]:
        """A point without a name goes by its number, from 1."""
        return [point.name or str(number) for number, point in enumerate(self.points, 1)]
