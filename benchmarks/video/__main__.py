"""Labels videos with no motion capture, trains on them, and runs COLMAP on the same frames."""

import sys
from pathlib import Path
from typing import Literal, get_args

import tyro

from benchmarks.common import Targets
from benchmarks.video.contest import Search
from benchmarks.video.parts import Lens, Parts
from benchmarks.video.real import WRITERS

# The long video comes first, because a child's peak memory starts at its parent's.
Part = Literal[
    'long',
    'stained',
    'glossy',
    'silt',
    'board',
    'temple',
    'reef',
    'tripod',
    'breaker',
    'stained-model',
    'glossy-model',
    'reef-model',
    'tripod-model',
    'stained-colmap',
    'glossy-colmap',
    'board-colmap',
    'temple-colmap',
    'reef-colmap',
    'tripod-colmap',
    'breaker-colmap',
]


def main(
    colmap: Search,
    real: Path | None = None,
    parts: tuple[Part, ...] = (),
    minutes: float = 3,
    lens: Lens = 'usual',
    colmap_alone: bool = False,
) -> None:
    """A part labels its recording. With -model it also trains, and with -colmap it compares.

    Args:
        colmap: The settings that COLMAP is tried at.
        real: The folder with board/, temple/, reef/, tripod/ and breaker/.
        parts: Which parts to run. By default, all whose data is there.
        minutes: Of each training.
        lens: Whether both methods get the calibration. Usually only board, temple and reef do.
        colmap_alone: Only run COLMAP in the -colmap parts, and keep its results for later.
    """
    possible = [part for part in get_args(Part) if real or part.split('-')[0] not in WRITERS]
    if missing := [part for part in parts if part not in possible]:
        sys.exit(f'{missing[0]} needs real data. Add --real DIR.')
    targets = Targets()
    runner = Parts(targets, real, minutes, lens, colmap)
    stages = {
        '': runner.labels,
        'model': runner.model,
        'colmap': runner.peer if colmap_alone else runner.colmap,
    }
    for part in parts or possible:
        name, _, stage = part.partition('-')
        try:
            stages[stage](name)
        except SystemExit as failure:  # A command refused, and has said why.
            targets.at_most(f'{part}: {failure}', None, 0)
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
