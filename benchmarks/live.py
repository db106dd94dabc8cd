"""The main job, from simulation to the live node: python -m benchmarks.live"""

from pathlib import Path

import tyro

from benchmarks.common import WORK, Targets, command, evaluate, label
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.evaluation.metrics import summarise
from ros2_posenet.evaluation.scoring import read_truth
from ros2_posenet.localization.answers import Answers
from ros2_posenet.ros.live_demo import ask_node

# The targets.
_SIMULATED_HZ = 15  # Real time.
_TRAINING_MINUTES = 5
_FOUND_PERCENT = 95
_MEDIAN_LIMITS = {'position_mm': 2, 'rotation_deg': 0.45}


def _dive(targets: Targets, name: str, seconds: int, *options: object) -> Path:
    folder = WORK / 'live' / name
    cost = command('simulate_dive', '-o', folder, '--seconds', seconds, '--overwrite', *options)
    frames = _SIMULATED_HZ * seconds
    targets.at_least(f'{name}: simulated frames a second', frames / cost.seconds, _SIMULATED_HZ)
    label(folder)
    return folder


def main(minutes: float = 4.25, seed: int = 40) -> None:
    """Train on a 400 s dive, then score two others, from single frames and through the node.

    Args:
        minutes: For the network; mapping and export take the rest of five minutes.
        seed: Of the first dive.
    """
    targets = Targets()
    model = WORK / 'live' / 'model'
    train = _dive(targets, 'training', 400, '--seed', seed) / 'set.h5'
    cost = command('train_posenet', train, '-o', model, '--minutes', minutes, '--overwrite')
    targets.at_most('train_posenet, minutes', cost.seconds / 60, _TRAINING_MINUTES)
    cost = command('train_fusion', train, '--model', model)
    targets.note('train_fusion, minutes', cost.seconds / 60)
    clear = _dive(targets, 'clear', 60, '--seed', seed + 1)
    murky_water = '--water.murk', 4, '--water.daylight', 0.1
    murky = _dive(targets, 'murky', 60, '--seed', seed + 2, *murky_water)
    scores = {}
    for folder in (clear, murky):
        metrics = evaluate(folder, model)
        for method in ('vision', 'fused'):
            scores[f'{folder.name}, {method}'] = metrics[method]
    data = LabelledSet(clear / 'set.h5')
    answers = Answers.of(ask_node(data, model))
    scores['clear, node'] = summarise(answers.poses, read_truth(clear / 'truth.tum', data))
    for name, score in scores.items():
        found = 100 * score['found'] / score['frames']
        targets.at_least(f'{name}: frames with a pose, %', found, _FOUND_PERCENT)
        targets.at_most(f'{name}: wrong poses', score['wrong'], 0)
        for key, limit in _MEDIAN_LIMITS.items():
            _, unit = key.split('_')
            targets.at_most(f'{name}: median {unit}', score[key]['median'], limit)
            targets.note(f'{name}: 95th percentile {unit}', score[key]['p95'])
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
