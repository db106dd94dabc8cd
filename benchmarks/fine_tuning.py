"""Teaching a model a nearer range with one short dive: python -m benchmarks.fine_tuning"""

import tyro

from benchmarks.comparison import OURS, Comparison, Training
from benchmarks.store import dive
from ros2_posenet.evaluation.metrics import headline
from ros2_posenet.reporting.page import as_text


def main(minutes: float = 1) -> None:
    """Score the box model, its fine-tuning, and a new model that trains for as long."""
    old = Training('box', (dive('box'),), 4)
    near = (dive('near-practice'),)
    trainings = {
        'old': old,
        'fine-tuned': Training('tuned', near, minutes, ('--fine-tune', str(old.model()))),
        'new': Training('near', near, minutes),
    }
    rows = {
        f'{folder}: {name}': Comparison(training, dive(folder)).score(OURS)
        for folder in ('near', 'clear')
        for name, training in trainings.items()
    }
    print(as_text(headline(rows)))


if __name__ == '__main__':
    tyro.cli(main)
