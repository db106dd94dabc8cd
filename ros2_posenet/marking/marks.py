"""What the page and the server tell each other.

The page holds the marks and their history, and sends them whole with each request. Numbers that the
user types travel as text, so that typed_numbers.py is the one place that reads them.
"""

from dataclasses import dataclass, field
from typing import Annotated, Literal, Protocol

from pydantic import ConfigDict, Field

from ros2_posenet.sensors.survey import MAX_CLICKS, MAX_POINTS
from ros2_posenet.util.errors import ConfigError
from ros2_posenet.util.settings import Settings

Text = Annotated[str, Field(max_length=400)]
Triple = tuple[Text, Text, Text]
type Pixel = list[float]
BLANK = ('', '', '')


class _AsTyped(Settings):
    model_config = ConfigDict(str_strip_whitespace=False)


class MarkedPoint(_AsTyped):
    id: int
    """Stays the same through renaming. Points and distances share one series."""
    name: Text = ''
    place: Triple = BLANK
    pixels: dict[int, tuple[float, float]] = Field(default_factory=dict, max_length=MAX_CLICKS)


class MarkedDistance(_AsTyped):
    id: int
    between: tuple[int, int]
    length: Text = ''


class MarkedAxes(_AsTyped):
    """sensors.survey.Axes, by the points' ids. One whose point is gone counts as not given."""

    origin: int | None = None
    panel: tuple[int, ...] | None = None
    line: tuple[int | None, int | None] = (None, None)
    direction: Literal['right', 'down'] = 'right'


class Marks(_AsTyped):
    points: Annotated[tuple[MarkedPoint, ...], Field(max_length=MAX_POINTS)] = ()
    distances: Annotated[tuple[MarkedDistance, ...], Field(max_length=10 * MAX_POINTS)] = ()
    axes: MarkedAxes = MarkedAxes()
    shift: Triple = BLANK
    turn: Triple = BLANK


@dataclass(frozen=True)
class Remark:
    text: str
    tone: Literal['good', 'weak', 'bad', 'quiet'] = 'quiet'


@dataclass(frozen=True)
class Line:
    pixels: list[Pixel]
    kind: Literal['x', 'y', 'z', 'before']
    text: str = ''


@dataclass(frozen=True)
class Sighting:
    """One point, as one frame shows it."""

    pixel: Pixel | None = None  # Where its clicks put it.
    epipolar: list[Pixel] | None = None  # Or the line on which its only click puts it.
    error_px: float | None = None  # The RMS over its clicks.
    errors_px: dict[int, float] = field(default_factory=dict)  # Of each click, by frame.


@dataclass(frozen=True)
class Review:
    """What the marks come to, and what to draw on one frame."""

    verdict: Remark
    remarks: dict[int, Remark] = field(default_factory=dict)  # By the id of a point or distance.
    faults: dict[str, str] = field(default_factory=dict)  # By the path of an unreadable field.
    points: dict[int, Sighting] = field(default_factory=dict)
    lines: list[Line] = field(default_factory=list)
    frame_note: str = ''


@dataclass(frozen=True)
class Job:
    """The work in the background."""

    remark: Remark
    working: bool = False
    share: float | None = None
    can_restart: bool = False
    located: list[tuple[int, int]] = field(default_factory=list)  # Each is start and stop.


@dataclass(frozen=True)
class Receipt:
    remark: Remark
    listing: str = ''  # Text to copy.
    fresh: Marks | None = None  # Given where the marks are spent, and the page starts anew.


class ConflictError(ConfigError):
    """What is to be saved over was changed by someone else."""


class Session(Protocol):
    """One kind of marking. The server calls one method at a time."""

    editor: str  # Which side panel the page shows; main.js lists them.
    target: str  # What is saved to.
    saved: Marks

    def job(self) -> Job: ...

    def restart(self, marks: Marks) -> None:
        """Do the background's work again."""

    def review(self, marks: Marks, frame: int) -> Review: ...

    def save(self, marks: Marks) -> Receipt: ...

    def reload(self, first_id: int) -> None:
        """Take `saved` from the disk again, with ids that the page has not used."""
