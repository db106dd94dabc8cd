"""Fusion's state machine: what is done with a frame, and what may then be published.

IDLE --fix--> STARTING --agreeing--> TRACKING <--no fix, fix--> COASTING
                 ^  ^                  |  ^
                 |  '-- small miss -- DISPUTING or CONFLICT
              RESTARTING <-- large miss --'
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

from ros2_posenet.config.fusion import DEFAULT_FUSION, ModeConfig


class Mode(Enum):
    IDLE = auto()  # There is no state. The next fix starts the filter.
    STARTING = auto()  # The filter is unproven, and yields at once to a fix that disagrees.
    RESTARTING = auto()  # Unproven too, but with the biases of a proven one, so it may refuse.
    TRACKING = auto()
    COASTING = auto()
    DISPUTING = auto()  # The last fix was refused, but lay near enough for either to serve.
    CONFLICT = auto()  # It lay so far off that one of the two is wrong. Nothing is published.


class Agreement(Enum):
    """How a frame compares with the filter."""

    NO_FIX = auto()
    AGREES = auto()
    MISSES = auto()
    CONFLICTS = auto()


class Decision(Enum):
    PASS = auto()  # The filter has no part in the result.
    START = auto()
    FUSE = auto()
    COAST = auto()
    REFUSE = auto()
    OVERRULE = auto()  # The fixes keep disagreeing with a proven filter, so it starts again.


@dataclass(frozen=True)
class FilterStatus:
    mode: Mode = Mode.IDLE
    accepted: int = 0  # Fixes since the start.
    refused: int = 0  # Since the last that was accepted.
    config: ModeConfig = DEFAULT_FUSION.modes

    @property
    def may_coast(self) -> bool:
        return self.mode in (Mode.TRACKING, Mode.COASTING, Mode.DISPUTING)

    @property
    def proven(self) -> bool:
        return self.accepted >= self.config.proven_fixes

    def idle(self) -> FilterStatus:
        return FilterStatus(config=self.config)

    def _started(self, mode: Mode) -> FilterStatus:
        return FilterStatus(mode, accepted=1, config=self.config)

    def next(
        self, agreement: Agreement, after_blind: bool = False
    ) -> tuple[Decision, FilterStatus]:
        match self.mode, agreement:
            case Mode.IDLE, Agreement.NO_FIX:
                return Decision.PASS, self
            case Mode.TRACKING, Agreement.NO_FIX:
                return Decision.COAST, replace(self, mode=Mode.COASTING)
            case _, Agreement.NO_FIX:
                return Decision.COAST, self
            case (Mode.IDLE, _) | (Mode.STARTING, Agreement.MISSES | Agreement.CONFLICTS):
                return Decision.START, self._started(Mode.STARTING)
            case _, Agreement.AGREES:
                mode = Mode.TRACKING if self.accepted + 1 >= self.config.proven_fixes else self.mode
                return Decision.FUSE, FilterStatus(mode, self.accepted + 1, config=self.config)
            case _ if self.refused >= self.config.patience - after_blind:
                # The biases stay, unless they may be the cause.
                sound = self.proven and (agreement is Agreement.CONFLICTS or after_blind)
                return Decision.OVERRULE, self._started(Mode.RESTARTING if sound else Mode.STARTING)
            case Mode.RESTARTING, _:
                return Decision.REFUSE, replace(self, refused=self.refused + 1)
            case _:
                mode = Mode.CONFLICT if agreement is Agreement.CONFLICTS else Mode.DISPUTING
                return Decision.REFUSE, replace(self, mode=mode, refused=self.refused + 1)
