"""Reads lengths and angles as people type them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from unicodedata import normalize

from ros2_posenet.sensors.survey import METRES_PER_UNIT
from ros2_posenet.util.errors import ConfigError

_DASHES = re.compile('[\u2010-\u2015\u2212]')
_NUMBER = re.compile(r'([+-]?) ?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})? ?(\D*)')
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")
_MAYBE_THOUSANDS = re.compile(r'[1-9]\d{0,2},\d{3}')


@dataclass(frozen=True)
class Quantity:
    unit: str  # The one that the page shows, and that a bare number has.
    factors: Mapping[str, float]

    def read(self, text: str) -> float:
        plain = _DASHES.sub('-', ' '.join(normalize('NFKC', text).lower().split()))
        found = _NUMBER.fullmatch(_SPACED_THOUSANDS.sub('', plain))
        if not found or (unit := found[4] or self.unit) not in self.factors:
            raise ConfigError(f'"{text}" is not a number. Type one such as -12.5, in {self.unit}.')
        sign, digits, exponent, _ = found.groups('')
        if unit == 'mm' and _MAYBE_THOUSANDS.fullmatch(digits):
            raise ConfigError(
                f'"{text}" could be {digits.replace(",", "")} or {digits.replace(",", ".")} mm. '
                'Type one of those.'
            )
        # In decimal, so that 0.07 m in a file comes back as it was.
        number = Decimal(sign + digits.replace(',', '.') + exponent)
        if not math.isfinite(value := float(number * Decimal(repr(self.factors[unit])))):
            raise ConfigError(f'"{text:.20}..." is too large. Type it in {self.unit}.')
        return value + 0.0

    def write(self, value: float) -> str:
        return f'{(Decimal(repr(value)) / Decimal(repr(self.factors[self.unit]))).normalize():f}'


METRES = Quantity('mm', METRES_PER_UNIT | dict.fromkeys(('"', 'inch'), METRES_PER_UNIT['in']))
# NFKC turns the ordinal sign, which many keyboards offer for degrees, into an o.
DEGREES = Quantity('degrees', dict.fromkeys(('degrees', 'deg', '°', 'o'), 1.0))


@dataclass
class Form:
    """Reads fields, and keeps the fault of each that it cannot read, by its path."""

    faults: dict[str, str] = field(default_factory=dict)

    def number(self, quantity: Quantity, text: str, path: str, label: str) -> float | None:
        try:
            if not text.strip():
                raise ConfigError('it is empty. Type a number.')
            return quantity.read(text)
        except ConfigError as error:
            self.faults[path] = f'{label}: {error}'
            return None

    def vector(
        self, quantity: Quantity, texts: Sequence[str], path: str, label: str
    ) -> list[float] | None:
        numbers = [
            self.number(quantity, text, f'{path}.{index}', f'{label}, {"xyz"[index]}')
            for index, text in enumerate(texts)
        ]
        read = [number for number in numbers if number is not None]
        return read if len(read) == len(texts) else None

    def require_sound(self) -> None:
        for fault in self.faults.values():
            raise ConfigError(fault)
