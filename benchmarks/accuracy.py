"""Every method on the same data: python -m benchmarks.accuracy [--real DIR]

Dives, models and the other methods' poses are kept in out/benchmarks/accuracy; delete that folder
to start afresh.
"""

from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import tyro

from benchmarks import real_accuracy, thesis_cases
from benchmarks.common import Targets
from benchmarks.comparison import MARKER, OURS, POSENETS, SIFT, Comparison, Score, Training
from benchmarks.store import dive
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.evaluation.metrics import headline
from ros2_posenet.localization.results import Fix
from ros2_posenet.model.valve_model import Model
from ros2_posenet.reporting.page import as_text
from ros2_posenet.sensors.images import Frame

Part = Literal['main', 'changes', 'mesh', 'thesis', 'real']
_ERRORS = (('position_mm', 'mm'), ('rotation_deg', 'deg'))


def _hold(targets: Targets, name: str, ours: Score, limits: tuple[float, float]) -> None:
    for (key, unit), limit in zip(_ERRORS, limits, strict=True):
        targets.at_most(f'{name}: median {unit}', ours[key]['median'], limit)


def _race(targets: Targets, name: str, scores: dict[str, Score]) -> None:
    """Our misses count against us, while a peer is judged only on the frames that it finds."""
    for key, unit in _ERRORS:
        medians = {m: s['when_found'][key]['median'] or np.inf for m, s in scores.items()}
        ours = scores[OURS][key]['median'] or np.inf
        best = min(medians[method] for method in POSENETS)
        targets.at_least(f'{name}: the better PoseNet over ours, {unit}', best / ours, 10)
        for peer in (SIFT, MARKER):
            targets.at_least(f'{name}: {peer} over ours, {unit}', medians[peer] / ours, 2)


def _main(targets: Targets, box: Training, stick: Training) -> dict[str, Score]:
    rows: dict[str, Score] = {}
    for name, training, folder, limits in (
        ('box, clear', box, 'clear', (0.6, 0.12)),
        ('box, murky', box, 'murky', (1.2, 0.25)),
        ('stick, clear', stick, 'stick-clear', (3, 0.6)),
    ):
        contest = Comparison(training, dive(folder))
        scores = {method: contest.score(method) for method in (OURS, *POSENETS, SIFT, MARKER)}
        rows |= {f'{name}: {method}': score for method, score in scores.items()}
        ours = scores[OURS]
        _hold(targets, name, ours, limits)
        _race(targets, name, scores)
        targets.between(
            f'{name}: in the 95% ellipsoid, %', 100 * ours['inside_95_ellipsoid'], 90, 99
        )
        if folder != 'murky':
            targets.at_least(f'{name}: with a pose, %', 100 * ours['found'] / ours['frames'], 99)
    for (key, unit), limit in zip(_ERRORS, (3, 0.5), strict=True):
        targets.at_most(f'box, clear: 95% {unit}', rows[f'box, clear: {OURS}'][key]['p95'], limit)
    return rows


def _changes(box: Training, stick: Training) -> dict[str, Score]:
    cases = {
        'box, an arm in view': (box, 'arm'),
        'box moved, wheel turned, other light': (box, 'moved'),
        'stick moved, wheel turned, other light': (stick, 'stick-moved'),
        'box model on another box': (box, 'other-box'),
        'box model on the stick': (box, 'stick-clear'),
        'stick model on the box': (stick, 'clear'),
    }
    return {
        f'{name}: {method}': Comparison(training, dive(folder)).score(method)
        for name, (training, folder) in cases.items()
        for method in (OURS, SIFT)[: 1 if 'model on' in name else 2]
    }


def _mesh(targets: Targets, mesh: Training) -> dict[str, Score]:
    rows = {}
    for folder in ('clear', 'murky', 'moved', 'other-box', 'third-box', 'stick-clear'):
        rows[f'mesh of the box, on {folder}: {OURS}'] = ours = Comparison(mesh, dive(folder)).score(
            OURS
        )
        if folder in ('clear', 'murky', 'moved'):
            _hold(targets, f'mesh, {folder}', ours, (5, 1))
    return rows


def _phantoms(model: Path, real: Path | None) -> int:
    """Count the poses in pictures that show no valve."""
    rng = np.random.default_rng(0)
    estimator = Estimator(Model.load(model), device='cpu')
    images = [rng.integers(0, 256, (360, 640, 3), np.uint8) for _ in range(20)]
    images += [0 * images[0], 0 * images[0] + 255]
    for path in (real / 'underwater').glob('*/*') if real else ():
        images.append(cv2.resize(cv2.imread(str(path)), (640, 360), interpolation=cv2.INTER_AREA))
    return sum(isinstance(estimator.see(Frame.from_bgr(image)), Fix) for image in images)


def main(
    real: Path | None = None,
    minutes: float = 4,
    parts: tuple[Part, ...] = ('main', 'changes', 'mesh', 'thesis', 'real'),
    posenets_everywhere: bool = False,
) -> None:
    """Train every method for the same time, and score single frames of other dives.

    Args:
        real: The folder with board/, kitchen/ and underwater/.
        minutes: Of each training. The thesis's cases get half, and the mesh twice as long.
        parts: Which parts to run.
        posenets_everywhere: Train both PoseNets on each of the thesis's cases too.
    """
    targets = Targets()
    rows = dict[str, Score]()
    box, stick = (Training(name, (dive(name),), minutes) for name in ('box', 'stick'))
    trained = [box, stick] if {'main', 'changes'} & set(parts) else []
    if 'main' in parts:
        rows |= _main(targets, box, stick)
    if 'changes' in parts:
        rows |= _changes(box, stick)
    if 'mesh' in parts:
        trained.append(Training('mesh', (dive('mesh'),), 2 * minutes))
        rows |= _mesh(targets, trained[-1])
    if 'thesis' in parts:
        rows |= thesis_cases.run(box, stick, minutes / 2, posenets_everywhere)
    for name, score in rows.items():
        if name.endswith(OURS) and score['wrong'] > score['found'] / 1000:
            targets.at_most(f'{name}: wrong poses', score['wrong'], score['found'] / 1000)
    wrong = sum(score['wrong'] for name, score in rows.items() if name.endswith(OURS))
    targets.note('wrong poses of ours, in all simulated cases', wrong)
    for training in trained:
        targets.at_most(
            f'{training.name}: poses without a valve', _phantoms(training.model(), real), 0
        )
    if real and 'real' in parts:
        rows |= real_accuracy.run(targets, real, minutes)
    print(as_text(headline(rows)), end='\n\n')
    if 'thesis' in parts:
        print(as_text(thesis_cases.PUBLISHED), end='\n\n')
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
