"""How far the delay or the mount in use may be off, as one fit follows another."""

import math

from ros2_posenet.config.self_calibration import ImuConfig


class ExpectedError:
    def __init__(self, sigma: float, unresolved: float, config: ImuConfig) -> None:
        """A wrong value is off by `sigma`. ImuConfig explains `unresolved`."""
        self._sigma = sigma
        self._unresolved = unresolved
        self._config = config
        self._measured: float | None = None  # How well. A given value may be exact instead.
        self.reopen(config.doubt)

    def reopen(self, doubt: float) -> None:
        self.widen_to(math.sqrt(doubt) * self._sigma)

    def widen_to(self, error: float) -> None:
        self.error = self._least = self._most = error

    def relax(self) -> None:
        """Doubt it no more than a given value that nothing has tested."""
        self.widen_to(min(self.error, math.sqrt(self._config.doubt) * self._sigma))

    def measured(self, error: float) -> None:
        self._measured = self.error = self._least = error

    def weigh(self, chance: float, errors: tuple[float, float], doubt: float) -> bool:
        """Take a fit's figures, and tell whether its own value should replace that in use."""
        config = self._config
        own, best = errors
        error = config.widening * own if self._measured else own * math.sqrt(max(1 - chance, 0))
        unresolved = self._unresolved * own
        refuting = (1 - chance) * (1 - doubt) > config.overruling_odds * chance * doubt
        if refuting:
            self.error = self._least = max(error, min(unresolved, self._most))
        else:  # A vehicle that holds still unlearns little.
            error = max(error, unresolved)
            self._least = min(self._least, error)
            ceiling = min(config.max_error_growth * self._least, max(self._most, self._least))
            self.error = min(error, ceiling)
        if self._measured and best < config.better_share * self._measured:
            return True
        rejected = chance < (config.improved if self._measured else config.rejected)
        return rejected and best < config.better_share * own
