"""How good a pose must be to be published."""

from typing import Annotated

from pydantic import Field

from ros2_posenet.geometry.covariance import expected_error
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.settings import Settings


class Limits(Settings):
    # A pose 50 mm or 5 degrees off counts as wrong. The defaults keep that beyond three sigma.
    max_error_m: Annotated[float, Field(gt=0, le=1)] = 0.015
    """No pose is given whose expected error, as an RMS, is this many metres or more."""
    max_error_deg: Annotated[float, Field(gt=0, le=45)] = 1.5
    """The same for its rotation."""
    max_coast_s: Annotated[float, Field(ge=0, le=60)] = 10.0
    """How long a pose may be carried on after the last image that bore it out. 0 never coasts."""
    coast_slack: Annotated[float, Field(gt=0, le=2)] = 1.33
    """Multiplies both error limits while coasting, as drift has lighter tails than vision has."""

    def allow(self, covariance: Array, slack: float = 1.0) -> bool:
        metres, degrees = expected_error(covariance)
        return metres < slack * self.max_error_m and degrees < slack * self.max_error_deg
