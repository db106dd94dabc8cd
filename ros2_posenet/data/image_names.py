"""What the names of image files tell: their order, their series and their stamps."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from itertools import combinations
from pathlib import Path

from ros2_posenet.config.inputs import INPUTS
from ros2_posenet.data.bags import by_number
from ros2_posenet.util.errors import BagError

IMAGE_SUFFIXES = ('.jpg', '.jpeg', '.png', '.bmp', '.tif', '.tiff', '.webp', '.pgm', '.ppm')
# Seconds since 1970 and a fraction, which is also how milli-, micro- and nanoseconds look.
_EPOCH = re.compile(r'(?<![\d.])(\d{10})(?:\.(\d{1,9})|_?(\d{9})|(\d{6}|\d{3}))?(?!\d)')
_DATE = re.compile(
    r'(?<!\d)(\d{4})[-_]?(\d\d)[-_]?(\d\d)[-_T ]?(\d\d)[-_:.]?(\d\d)[-_:.]?(\d\d)'
    r'(?:\.(\d{1,9})|[-_]?(\d{9}|\d{6}|\d{3}))?(?!\d)'
)
_DECIMAL = re.compile(r'\D*(\d+\.\d+)\D*')


def in_order(files: Sequence[Path]) -> tuple[list[Path], list[int] | None]:
    """Return the files in the order of filming, and their stamps if every name has its own."""
    ordered = sorted(files, key=_natural)
    _refuse_two_cameras(ordered)
    for read in (_epoch_ns, _date_ns):
        by_stamp = {ns: file for file in files if (ns := read(file.stem)) and _is_recent(ns)}
        if len(by_stamp) == len(files):
            stamps_ns = sorted(by_stamp)
            return [by_stamp[stamp_ns] for stamp_ns in stamps_ns], stamps_ns
    return ordered, None


def _natural(file: Path) -> tuple[Decimal, list[str | int], str]:
    """9 comes before 10, and 0.25 before 0.5."""
    decimal = _DECIMAL.fullmatch(file.stem)
    return Decimal(decimal[1] if decimal else 0), by_number(Path(file.name.lower())), file.name


def _fraction_ns(*digits: str | None) -> int:
    return int(''.join(filter(None, digits)).ljust(9, '0'))


def _epoch_ns(stem: str) -> int | None:
    found = _EPOCH.search(stem)
    return found and int(found[1]) * 10**9 + _fraction_ns(*found.groups()[1:])


def _date_ns(stem: str) -> int | None:
    """A name does not tell its time zone, so it is read as UTC."""
    if not (found := _DATE.search(stem)):
        return None
    try:
        moment = datetime.strptime(' '.join(found.groups()[:6]), '%Y %m %d %H %M %S')
    except ValueError:
        return None
    return int(moment.replace(tzinfo=UTC).timestamp()) * 10**9 + _fraction_ns(*found.groups()[6:])


def _is_recent(stamp_ns: int) -> bool:
    first, last = INPUTS.stamp_years
    return first <= datetime.fromtimestamp(stamp_ns // 10**9, UTC).year < last


def _refuse_two_cameras(files: Sequence[Path]) -> None:
    """Such as left_7.png with right_7.png, or 7.color.jpg with 7.depth.png."""
    series: dict[tuple[str | int, ...], dict[tuple[str | int, ...], Path]] = defaultdict(dict)
    for file in files:
        parts = by_number(Path(file.name.lower()))
        series[tuple(parts[0::2])][tuple(parts[1::2])] = file
    largest = sorted(series.values(), key=len)[-3:]
    for one, other in combinations(largest, 2):
        common = [numbers for numbers in one if numbers in other and numbers]
        if len(common) > INPUTS.paired_share * len(other):
            first, second = sorted(each[common[0]].name for each in (one, other))
            raise BagError(
                f'{files[0].parent} holds two series of images, as in {first} and {second}. '
                "Put one camera's pictures into a folder of their own."
            )
