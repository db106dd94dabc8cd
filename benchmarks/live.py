"""The main job, from simulation to the live node: python -m benchmarks.live"""

from pathlib import Path

import tyro

from benchmarks.common import WORK, Targets, command, evaluate, label
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.evaluation.metrics import summarise
from ros2_posenet.evaluation.scoring import read_truth
from ros2_posenet.localization.answers import Answers
from ros2_posenet.ros.live_demo import ask_node


def _dive(targets: Targets, name: str, seconds: int, *options: object) -> Path:
    folder = WORK / 'live' / name
    cost = command('simulate_dive', '-o', folder, '--seconds', seconds, '--overwrite', *options)
    targets.at_least(f'{name}: simulated frames a second', 15 * seconds / cost.seconds, 15)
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
    targets.at_most('train_posenet, minutes', cost.seconds / 60, 5)
    targets.note(
        'train_fusion, minutes', command('train_fusion', train, '--model', model).seconds / 60
    )
    clear = _dive(targets, 'clear', 60, '--seed', seed + 1)
    murky = _dive(
        targets, 'murky', 60, '--seed', seed + 2, '--water.murk', 4, '--water.daylight', 0.1
    )
    scores = {
        f'{folder.name}, {method}': metrics[method]
        for folder in (clear, murky)
        for metrics in [evaluate(folder, model)]
        for method in ('vision', 'fused')
    }
    data = LabelledSet(clear / 'set.h5')
    answers = Answers.of(ask_node(data, model))
    scores['clear, node'] = summarise(answers.poses, read_truth(clear / 'truth.tum', data))
    for name, score in scores.items():
        targets.at_least(
            f'{name}: frames with a pose, %', 100 * score['found'] / score['frames'], 95
        )
        targets.at_most(f'{name}: wrong poses', score['wrong'], 0)
        for key, unit, limit in (('position_mm', 'mm', 2), ('rotation_deg', 'deg', 0.45)):
            targets.at_most(f'{name}: median {unit}', score[key]['median'], limit)
            targets.note(f'{name}: 95th percentile {unit}', score[key]['p95'])
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
