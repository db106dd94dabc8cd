"""The rig file's survey: what fixes the scale and the valve frame without motion capture."""

from ros2_posenet.util.settings import Settings


class SurveyPoint(Settings):
    name: str | None = None
    xyz: tuple[float, float, float] | None = None
    """Metres in the valve frame."""
    pixels: dict[int, tuple[float, float]]
    """By frame number from 0: u and v in the image as filmed, as in OpenCV."""


class Distance(Settings):
    between: tuple[str, str]
    """The names of two points."""
    metres: float


class Survey(Settings):
    points: tuple[SurveyPoint, ...] = ()
    distances: tuple[Distance, ...] = ()
