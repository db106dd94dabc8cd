"""Every method on the same data: python -m benchmarks.accuracy [--real DIR]

Dives, models and the other methods' poses are kept in out/benchmarks, and made again when their
inputs or the source change.
"""

from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import tyro

from benchmarks import real_accuracy, thesis_cases
from benchmarks.common import Targets
from benchmarks.comparison import (
    MARKER,
    MAX_WRONG_SHARE,
    OURS,
    POSENETS,
    SIFT,
    Comparison,
    Score,
    Training,
    hold_medians,
)
from benchmarks.store import dive, mesh_stills
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.evaluation.metrics import headline
from ros2_posenet.localization.results import Fix
from ros2_posenet.model.valve_model import Model
from ros2_posenet.reporting.page import as_text
from ros2_posenet.sensors.images import Frame

Part = Literal['main', 'changes', 'mesh', 'thesis', 'real']
_ERRORS = (('position_mm', 'mm'), ('rotation_deg', 'deg'))
_NOISE_IMAGES = 20
_IMAGE_SHAPE = (360, 640, 3)


def _race(targets: Targets, name: str, scores: dict[str, Score]) -> None:
    """Our frames without a pose count against us, while a peer is judged on those it finds."""
    for key, unit in _ERRORS:
        medians = {m: s['when_found'][key]['median'] or np.inf for m, s in scores.items()}
        ours = scores[OURS][key]['median'] or np.inf
        best = min(medians[method] for method in POSENETS)
        targets.at_least(f'{name}: the better PoseNet over ours, {unit}', best / ours, 10)
        for peer in (SIFT, MARKER):
            targets.at_least(f'{name}: {peer} over ours, {unit}', medians[peer] / ours, 2)


def _main(targets: Targets, box: Training, stick: Training) -> dict[str, Score]:
    cases = {
        'box, clear': (box, 'clear'),
        'box, murky': (box, 'murky'),
        'stick, clear': (stick, 'stick-clear'),
    }
    rows: dict[str, Score] = {}
    ours: dict[str, Score] = {}
    for name, (training, scored) in cases.items():
        comparison = Comparison(training, dive(scored))
        scores = {method: comparison.score(method) for method in (OURS, *POSENETS, SIFT, MARKER)}
        rows |= {f'{name}: {method}': score for method, score in scores.items()}
        ours[name] = scores[OURS]
        _race(targets, name, scores)
        inside = 100 * scores[OURS]['inside_95_ellipsoid']
        targets.between(f'{name}: in the 95% ellipsoid, %', inside, 90, 99)
    hold_medians(targets, 'box, clear', ours['box, clear'], mm=0.6, deg=0.12)
    hold_medians(targets, 'box, murky', ours['box, murky'], mm=1.2, deg=0.25)
    hold_medians(targets, 'stick, clear', ours['stick, clear'], mm=3, deg=0.6)
    for name in ('box, clear', 'stick, clear'):
        found = 100 * ours[name]['found'] / ours[name]['frames']
        targets.at_least(f'{name}: with a pose, %', found, 99)
    targets.at_most('box, clear: 95% mm', ours['box, clear']['position_mm']['p95'], 3)
    targets.at_most('box, clear: 95% deg', ours['box, clear']['rotation_deg']['p95'], 0.5)
    return rows


def _changes(box: Training, stick: Training) -> dict[str, Score]:
    changed = {
        'box, an arm in view': (box, 'arm'),
        'box moved, wheel turned, other light': (box, 'moved'),
        'stick moved, wheel turned, other light': (stick, 'stick-moved'),
    }
    foreign = {
        'box model on another box': (box, 'other-box'),
        'box model on the stick': (box, 'stick-clear'),
        'stick model on the box': (stick, 'clear'),
    }
    rows = {}
    for name, (training, scored) in (changed | foreign).items():
        comparison = Comparison(training, dive(scored))
        for method in (OURS, SIFT) if name in changed else (OURS,):
            rows[f'{name}: {method}'] = comparison.score(method)
    return rows


def _mesh(targets: Targets, mesh: Training) -> dict[str, Score]:
    own_box = ('clear', 'murky', 'moved')
    rows = {}
    for scored in (*own_box, 'other-box', 'third-box', 'stick-clear'):
        ours = Comparison(mesh, dive(scored)).score(OURS)
        rows[f'mesh of the box, on {scored}: {OURS}'] = ours
        if scored in own_box:
            hold_medians(targets, f'mesh, {scored}', ours, mm=5, deg=1)
    return rows


def _false_positives(model: Path, real: Path | None) -> int:
    """Count the poses in pictures that show no valve."""
    rng = np.random.default_rng(0)
    estimator = Estimator(Model.load(model), device='cpu')
    images = [rng.integers(0, 256, _IMAGE_SHAPE, np.uint8) for _ in range(_NOISE_IMAGES)]
    images += [np.full(_IMAGE_SHAPE, grey, np.uint8) for grey in (0, 255)]
    height, width, _ = _IMAGE_SHAPE
    for path in (real / 'underwater').glob('*/*') if real else ():
        photograph = cv2.imread(str(path))
        images.append(cv2.resize(photograph, (width, height), interpolation=cv2.INTER_AREA))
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
        minutes: Of each training on simulated dives. The thesis's cases get half, and the mesh
            twice as long. On the box, ours is the shipped model, which trained for four.
        parts: Which parts to run.
        posenets_everywhere: Train both PoseNets on each of the thesis's cases too.
    """
    targets = Targets()
    rows = dict[str, Score]()
    trained = []
    if {'main', 'changes', 'thesis'} & set(parts):
        box = Training('box', (dive('box'),), minutes, shipped=True)
        stick = Training('stick', (dive('stick'),), minutes)
        trained += [box, stick]
    if 'main' in parts:
        rows |= _main(targets, box, stick)
    if 'changes' in parts:
        rows |= _changes(box, stick)
    if 'mesh' in parts:
        mesh = Training('mesh', (mesh_stills(),), 2 * minutes)
        trained.append(mesh)
        rows |= _mesh(targets, mesh)
    if 'thesis' in parts:
        rows |= thesis_cases.run(box, stick, minutes / 2, posenets_everywhere)
    ours = {name: score for name, score in rows.items() if name.endswith(OURS)}
    for name, score in ours.items():
        limit = MAX_WRONG_SHARE * score['found']
        if score['wrong'] > limit:
            targets.at_most(f'{name}: wrong poses', score['wrong'], limit)
    wrong = sum(score['wrong'] for score in ours.values())
    targets.note('wrong poses of ours, in all simulated cases', wrong)
    for training in trained:
        false_positives = _false_positives(training.model(), real)
        targets.at_most(f'{training.name}: poses without a valve', false_positives, 0)
    if real and 'real' in parts:
        rows |= real_accuracy.board(targets, real)
        rows |= real_accuracy.kitchen(targets, real)
    print(as_text(headline(rows)), end='\n\n')
    if 'thesis' in parts:
        print(as_text(thesis_cases.PUBLISHED), end='\n\n')
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
