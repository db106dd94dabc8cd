"""Reads the 6DOF TSV export of Qualisys Track Manager."""

import csv
from pathlib import Path

import numpy as np

from ros2_posenet.core.arrays import Array
from ros2_posenet.core.errors import DataError
from ros2_posenet.core.pose import Pose, quaternion
from ros2_posenet.core.trajectory import Trajectory

_EXPORT = 'In QTM, export TSV again with 6D data and the header ticked, and do not edit it.'
_COLUMNS = 16  # X Y Z, three angles, the residual and Rot[0..8]. An empty cell may follow.


def read_qtm(path: Path) -> dict[str, Trajectory]:
    """Return each body's poses in metres, on the measurement's own clock; missing where lost."""
    keys: dict[str, list[str]] = {}
    titles: list[str] = []
    rows: list[Array] = []
    with path.open(encoding='utf-8-sig', errors='replace', newline='') as file:
        reader = csv.reader(file, delimiter='\t')
        try:
            for cells in ([cell.strip() for cell in line] for line in reader):
                if rows or (
                    cells and not cells[0][:1].isalpha() and any(cells) and 'BODY_NAMES' in keys
                ):
                    if cells:
                        rows.append(np.array([cell or 'nan' for cell in cells], float))
                elif 'Rot[0]' in cells:
                    titles = cells
                elif any(cells):
                    keys[cells[0]] = [cell for cell in cells[1:] if cell]
        except (ValueError, csv.Error) as error:
            raise DataError(f'{path}, line {reader.line_num}: {error}. {_EXPORT}') from None
    if keys.get('DATA_INCLUDED', ['6D'])[:1] != ['6D']:
        raise DataError(f'{path} is a {keys["DATA_INCLUDED"][0]} export, with no bodies. {_EXPORT}')
    try:
        names, hertz = keys['BODY_NAMES'], float(keys['FREQUENCY'][0])
        declared = int(keys['NO_OF_FRAMES'][0])
    except LookupError, ValueError:
        raise DataError(
            f'{path} lacks the tab-separated UTF-8 header of a QTM 6DOF export. {_EXPORT}'
        ) from None
    if len(rows) < declared or any(len(row) > 1 for row in rows[declared:] if any(row == row)):
        raise DataError(f'{path} declares {declared} frames but holds {len(rows)}. {_EXPORT}')
    table = np.full((declared, max(2 + (_COLUMNS + 1) * len(names), *map(len, rows))), np.nan)
    for line, row in zip(table, rows, strict=False):
        line[: len(row)] = row
    timed = titles[:2] == ['Frame', 'Time'] or np.array_equal(
        np.diff(table[:, 0]), np.ones(declared - 1)
    )
    seconds = (table[:, 0] - 1 if timed else np.arange(declared)) / hertz
    if not (hertz > 0 and np.isfinite(seconds).all() and (np.diff(seconds) > 0).all()):
        raise DataError(f'The frames of {path} are not numbered in order. {_EXPORT}')
    stamp_ns = (seconds * 1e9).round().astype(np.int64)
    starts = 2 * timed + (_COLUMNS + 1) * np.arange(len(names))
    return {
        name: Trajectory(stamp_ns, _poses(table[:, start : start + _COLUMNS], path))
        for name, start in zip(names, starts, strict=True)
    }


def _poses(columns: Array, path: Path) -> Pose:
    # The matrix, which is column-major, because the angles' order is a setting of the lab's.
    rotation = columns[:, 7:].reshape(-1, 3, 3).transpose(0, 2, 1)
    tracked = np.isfinite(columns).all(1) & (columns[:, 6] >= 0) & rotation.any((1, 2))
    skewness = np.abs(rotation @ rotation.transpose(0, 2, 1) - np.eye(3))[tracked]
    if (skewness > 0.02).any():
        raise DataError(f'The Rot columns of {path} are not rotations. {_EXPORT}')
    rows = np.full((len(columns), 7), np.nan)
    rows[tracked] = np.c_[columns[tracked, :3] / 1000, quaternion(rotation[tracked])]
    return Pose.from_row(rows)
