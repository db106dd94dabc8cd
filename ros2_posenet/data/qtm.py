"""Reads the 6DOF TSV export of Qualisys Track Manager."""

import csv
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ros2_posenet.geometry.pose import Pose, quaternion
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import DataError
from ros2_posenet.util.text import read_text

_EXPORT = 'In QTM, export TSV again with 6D data and the header ticked, and do not edit it.'
_COLUMNS = 16  # X Y Z, three angles, the residual and Rot[0..8]. An empty cell may follow.
_RESIDUAL = 6
_ROTATION = slice(7, _COLUMNS)
_ORTHOGONALITY_TOLERANCE = 0.02
_MATRIX = [f'Rot[{n}]' for n in range(9)]
_FIRST_KEY = re.compile(r'NO_OF_FRAMES"?([\t;,])')  # A spreadsheet may change the separator.


@dataclass
class _Export:
    keys: dict[str, list[str]] = field(default_factory=dict)
    titles: list[str] = field(default_factory=list)
    rows: list[Array] = field(default_factory=list)


def is_qtm(path: Path) -> bool:
    """Tell a QTM export, whole or not, from a TUM file."""
    return bool(re.search(r'NO_OF_FRAMES|Rot\[0\]', read_text(path)))


def _number(cell: str) -> float:
    return float(cell.replace(',', '.') or 'nan')


def _parse(path: Path) -> _Export:
    text = read_text(path)
    export = _Export()
    separator = found[1] if (found := _FIRST_KEY.search(text)) else '\t'
    reader = csv.reader(text.splitlines(), delimiter=separator)
    try:
        for cells in ([cell.strip() for cell in line] for line in reader):
            if len(cells) < 2 and not any(cells):  # A lost frame is empty too, but has its tabs.
                continue
            numbers = any(cells) and not cells[0][:1].isalpha() and 'BODY_NAMES' in export.keys
            if export.rows or (numbers and 'Rot[0]' not in cells):
                export.rows.append(np.array([*map(_number, cells)]))
            elif 'Rot[0]' in cells:
                export.titles = cells
            elif any(cells):
                export.keys[cells[0]] = [cell for cell in cells[1:] if cell]
    except (ValueError, csv.Error) as error:
        raise DataError(f'{path}, line {reader.line_num}: {error}. {_EXPORT}') from None
    return export


def read_qtm(path: Path) -> dict[str, Trajectory]:
    """Return each body's poses in metres, on the measurement's own clock; missing where lost."""
    export = _parse(path)
    keys = export.keys
    rows = export.rows
    if keys.get('DATA_INCLUDED', [])[:1] not in ([], ['6D']):
        raise DataError(f'{path} is a {keys["DATA_INCLUDED"][0]} export, with no bodies. {_EXPORT}')
    try:
        names = keys['BODY_NAMES']
        frequency = keys['FREQUENCY'][0]
        hertz = None if frequency.upper().startswith('EXT') else _number(frequency)
        declared = int(keys['NO_OF_FRAMES'][0])
    except LookupError, ValueError:
        raise DataError(f'{path} lacks the header of a QTM 6DOF export. {_EXPORT}') from None
    extra = any(len(row) > 1 and np.isfinite(row).any() for row in rows[declared:])
    if not 0 < declared <= len(rows) or extra:
        raise DataError(f'{path} declares {declared} frames but holds {len(rows)}. {_EXPORT}')
    table = np.full((declared, max(2 + (_COLUMNS + 1) * len(names), *map(len, rows))), np.nan)
    for line, row in zip(table, rows, strict=False):
        line[: len(row)] = row
    timed = export.titles[:2] == ['Frame', 'Time'] or bool((np.diff(table[:, 0]) == 1).all())
    stamp_ns = _stamps(table, timed, hertz, path)
    first = 2 * timed
    starts = first + (_COLUMNS + 1) * np.arange(len(names))
    # Older exports title only the first body.
    if export.titles and export.titles[first:][_ROTATION] != _MATRIX:
        raise DataError(f'The columns of {path} are not in the order that QTM gives. {_EXPORT}')
    return {
        name: Trajectory(stamp_ns, _poses(table[:, start : start + _COLUMNS], path))
        for name, start in zip(names, starts, strict=True)
    }


def _stamps(table: Array, timed: bool, hertz: float | None, path: Path) -> Array:
    """`timed` tables start with Frame and Time. Under an external trigger, `hertz` is None."""
    if hertz is not None:  # More exact than the Time column, which is rounded.
        frames = table[:, 0] - 1 if timed else np.arange(len(table))
        seconds = frames / (hertz or np.nan)
    elif timed:
        seconds = table[:, 1]
    else:
        raise DataError(
            f'{path} was triggered externally, and has no Time column to tell when. In QTM, '
            'export it again with time data for every frame.'
        )
    if not (np.isfinite(seconds).all() and (np.diff(seconds) > 0).all()):
        raise DataError(f'The times of the frames in {path} do not rise. {_EXPORT}')
    return (seconds * 1e9).round().astype(np.int64)


def _poses(columns: Array, path: Path) -> Pose:
    # The matrix, which is column-major, because the angles' order is a setting of the lab's.
    rotation = columns[:, _ROTATION].reshape(-1, 3, 3).mT
    tracked = np.isfinite(columns).all(1) & (columns[:, _RESIDUAL] >= 0) & rotation.any((1, 2))
    deviations = np.abs(rotation @ rotation.mT - np.eye(3))[tracked]
    if (deviations > _ORTHOGONALITY_TOLERANCE).any():
        raise DataError(f'The Rot columns of {path} are not rotations. {_EXPORT}')
    rows = np.full((len(columns), 7), np.nan)
    rows[tracked] = np.c_[columns[tracked, :3] / 1000, quaternion(rotation[tracked])]
    return Pose.from_row(rows)
