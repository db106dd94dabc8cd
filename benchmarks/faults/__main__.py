"""Flies dives with faults, and holds what is published to its claim."""

from pathlib import Path

import numpy as np
import tyro

from benchmarks import real_data
from benchmarks.common import Targets
from benchmarks.comparison import Training
from benchmarks.dives import frames_of
from benchmarks.faults.board import fly_board
from benchmarks.faults.footage import footage
from benchmarks.faults.trials import Score, draw, pilot
from benchmarks.real_accuracy import folders
from ros2_posenet.model.valve_model import Model
from ros2_posenet.reporting.page import as_text
from ros2_posenet.util.progress import progress
from ros2_posenet.util.threads import process_map

_MENDED = ('focal', 'rectified', 'delay', 'mount', 'units')
_COLUMNS = ('dives', 'poses', 'wrong', 'beyond 3x, %', 'median mm', '5 mm, %', 'if sound, %')


def _unseeable(score: Score) -> bool:
    return 'frozen' in score.kinds and not score.with_imu


def _report(targets: Targets, name: str, pairs: list[tuple[Score, Score]]) -> None:
    """Each pair is a dive with faults, and the same dive without."""
    rows: list[list[object]] = [[name, *_COLUMNS]]
    for kind in sorted({kind for score, _ in pairs for kind in score.kinds}):
        own = [(score, sound) for score, sound in pairs if kind in score.kinds]
        errors = np.concatenate([score.error[:, 0] for score, _ in own])
        poses = int(np.isfinite(errors).sum())
        beyond = 100 * sum(score.beyond_claim.sum() for score, _ in own) / poses
        near, near_if_sound = np.hstack(
            [np.array([s.near, sound.near])[:, s.frame_s >= s.settled_s] for s, sound in own]
        )
        figures = beyond, 1e3 * np.nanmedian(errors), 100 * near.mean(), 100 * near_if_sound.mean()
        wrong = sum(int(score.wrong.sum()) for score, _ in own)
        rows.append([kind, len(own), poses, wrong, *(f'{each:.2f}' for each in figures)])
        targets.at_most(f'{name}, {kind}: beyond three times the claim, %', beyond, 2)
        if kind in _MENDED:
            targets.at_least(f'{name}, {kind}: within 5 mm once settled, %', 100 * near.mean(), 90)
            targets.note('    of the frames that are so if sound', 100 * near[near_if_sound].mean())
    print(as_text(rows))
    for score, _ in pairs:
        if (frames := np.flatnonzero(score.wrong)).size:
            worst = 1e3 * np.nanmax(score.error[:, 0])
            print(
                f'{len(frames)} wrong from frame {frames[0]}, up to {worst:.0f} mm: {score.about}'
            )
    seeable, unseeable = (
        sum(int(score.wrong.sum()) for score, _ in pairs if _unseeable(score) == case)
        for case in (False, True)
    )
    targets.at_most(f'{name}: wrong poses', seeable, 0)
    targets.note('    and in frozen streams without an IMU', unseeable)


def main(
    seed: int = 40, dives: int = 207, real: Path | None = None, minutes: float = 3, rounds: int = 8
) -> None:
    """Seeds below 40 were used in development.

    Args:
        seed: Chooses the footage and the faults.
        dives: How many simulated dives get faults.
        real: The folder of real data, for the chessboard.
        minutes: How long the chessboard's model is trained.
        rounds: How many times the chessboard gets each fault.
    """
    targets = Targets()
    for settings in progress(footage(seed), 'Rendering'):
        frames_of(settings)
    trials = draw(seed, dives)
    scores = list(progress(process_map(pilot, trials), 'Flying', len(trials)))
    flown = list(zip(trials, scores, strict=True))
    sound = {(trial.settings, trial.with_imu): score for trial, score in flown if not trial.faults}
    _report(targets, 'simulated', [(s, sound[t.settings, t.with_imu]) for t, s in flown])
    first = [np.isfinite(score.error[0, 0]) for score in sound.values()]
    targets.note('sound dives with a pose in the first frame, %', 100 * float(np.mean(first)))
    if real:
        train = folders('board', real_data.board(real))[0]
        model = Model.load(Training('board', (train,), minutes).model())
        scores = list(fly_board(real, model, seed, rounds))
        _report(targets, 'chessboard', [(score, scores[0]) for score in scores])
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
