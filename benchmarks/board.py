"""The whole road on real images: python -m benchmarks.board --real DIR"""

from __future__ import annotations

from pathlib import Path

import tyro

from benchmarks import real_data
from benchmarks.common import WORK, Targets, command, evaluate, label


def main(real: Path, minutes: float = 3) -> None:
    """Train on the first 70% of the chessboard sequence in `real`, and score the rest."""
    train, test, model = (WORK / 'board' / name for name in ('train', 'test', 'model'))
    for part, folder in zip(real_data.board(real).split(), (train, test), strict=True):
        part.write(folder)
        label(folder)
    command('train_posenet', train / 'set.h5', '-o', model, '--minutes', minutes, '--overwrite')
    scores, targets = evaluate(test, model)['vision'], Targets()
    targets.at_most('median mm', scores['position_mm']['median'], 0.5)
    targets.at_most('median deg', scores['rotation_deg']['median'], 0.15)
    targets.note('frames with a pose, %', 100 * scores['found'] / scores['frames'])
    targets.at_most('wrong poses', scores['wrong'], 0)
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
