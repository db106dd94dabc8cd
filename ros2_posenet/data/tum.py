"""The TUM text format, `seconds x y z qx qy qz qw`, and tables that hold the same."""

import re
from array import array
from decimal import Decimal
from pathlib import Path

import numpy as np

from ros2_posenet.data.tum_header import Columns, read_header
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.errors import DataError
from ros2_posenet.util.text import read_text

_FORM = 'Each line needs "seconds x y z qx qy qz qw", or a header that names those columns.'
_NUMBER = re.compile(r'\s*[-+]?(\d+\.?\d*|\.\d+|nan)(e[-+]?\d+)?\s*', re.IGNORECASE)
_NUMBERS_IN_A_ROW = 4  # At least. A row with a bad cell must not pass for a title.
_MAX_HEADER_LINES = 50  # Of those before the first row, only the last are read.
_MAX_TITLE_CHARACTERS = 4000
_DATES_S = (1e9, 4e9)  # 2001 to 2096.
_LONGEST_STEP_S = 1000
_UNIT_TOLERANCE = 0.05  # Of a quaternion's length.
_MAX_CLASHING_SHARE = 0.02  # The share of rows that may share their stamp with another pose.


def tum_line(stamp_ns: int, row: Array) -> str:
    return ' '.join([f'{Decimal(stamp_ns).scaleb(-9):f}', *(f'{value:.9f}' for value in row)])


def write_tum(path: Path, trajectory: Trajectory) -> None:
    """Write a line for each pose that is not missing."""
    found = trajectory[trajectory.poses.valid]
    with path.open('w') as file:
        for stamp, row in zip(found.stamp_ns.tolist(), found.poses.row(), strict=True):
            print(tum_line(stamp, row), file=file)


def _cells(line: str) -> list[str]:
    """Split a row. Where something else parts the cells, a comma is a decimal comma."""
    line = line.partition('#')[0].replace('"', '').strip(' \t,;')
    if ';' in line:
        return line.replace(',', '.').split(';')
    if ',' not in line:
        return line.split()
    if len(words := line.split()) > 1 and not any(word.strip(',') != word for word in words):
        return [word.replace(',', '.') for word in words]
    return line.split(',')


def _is_row(line: str) -> bool:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in _cells(line)) >= _NUMBERS_IN_A_ROW


def read_tum(path: Path) -> Trajectory:
    """Read a pose file, keeping the stamps exact to the nanosecond."""
    lines = read_text(path).replace('\N{MINUS SIGN}', '-').splitlines()
    first = next((n for n, line in enumerate(lines) if _is_row(line)), None)
    if first is None:
        raise DataError(f'{path} holds no poses. {_FORM}')
    header = [line[:_MAX_TITLE_CHARACTERS] for line in lines[:first][-_MAX_HEADER_LINES:]]
    width = len(_cells(lines[first]))
    if (columns := read_header(header, width)) is None:
        raise DataError(
            f'{path}, line {first + 1}, has {width} columns, and the lines before it leave in '
            f'doubt which is which. {_FORM}'
        )
    stamps, table = _read_rows(lines, first, width, columns, path)
    length = norm(table[:, 3:])
    if ((np.abs(length - 1) > _UNIT_TOLERANCE) & (length > 0)).any():
        raise DataError(f'The rotations in {path} are not unit quaternions. {_FORM}')
    table[:, :3] *= columns.metres
    exponent = _stamp_exponent(stamps) if columns.stamp_exponent is None else columns.stamp_exponent
    try:
        stamp_ns = np.array([round(stamp.scaleb(exponent)) for stamp in stamps], np.int64)
    except ArithmeticError:
        raise DataError(f'The stamps in {path} are too large to be times. {_FORM}') from None
    return _without_clashes(stamp_ns, table, path)


def _read_rows(
    lines: list[str], first: int, width: int, columns: Columns, path: Path
) -> tuple[list[Decimal], Array]:
    stamps = []
    values = array('d')
    for number, line in enumerate(lines[first:], first + 1):
        if not (cells := _cells(line)):
            continue
        try:
            stamp = Decimal(cells[columns.stamp])
            values.extend(float(cells[column]) for column in columns.pose)
            whole = len(cells) == width and np.isfinite(float(stamp))
        except ValueError, ArithmeticError, IndexError:
            whole = False
        if not whole:
            raise DataError(
                f'{path}, line {number}, is not a pose: {line[:60]!r}. '
                f'{_FORM} Start other lines with #.'
            )
        stamps.append(stamp)
    return stamps, np.array(values).reshape(-1, 7)


def _stamp_exponent(stamps: list[Decimal]) -> int:
    """Return the stamps' unit as a power of ten of nanoseconds: 9 for seconds."""
    distinct = np.unique(np.array(stamps, float))
    step = float(np.median(np.diff(distinct))) if len(distinct) > 1 else 0.0
    for exponent in (9, 6, 3, 0):
        unit_s = 10.0 ** (exponent - 9)
        if _DATES_S[0] <= distinct[-1] * unit_s < _DATES_S[1] and step * unit_s < _LONGEST_STEP_S:
            return exponent
    # They count from some start. Trackers give 1 to 1000 poses a second.
    return 9 if step < 1e3 else 3 if step < 1e6 else 0


def _without_clashes(stamp_ns: Array, table: Array, path: Path) -> Trajectory:
    """Blank the stamps that have several poses, of which none can be preferred."""
    distinct, first, group = np.unique(stamp_ns, return_index=True, return_inverse=True)
    differs = ~np.isclose(table, table[first][group], 0, 0, equal_nan=True).all(1)
    if differs.mean() > _MAX_CLASHING_SHARE:
        raise DataError(
            f'In {path}, {differs.sum()} of {len(table)} poses have the stamp of another pose, so '
            'the stamps were probably rounded, as spreadsheets do. Export them with all digits.'
        )
    clashes = np.bincount(group, differs) > 0
    return Trajectory(distinct, Pose.from_row(table[first]).only(~clashes))
