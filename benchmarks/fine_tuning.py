"""Teaching a model a nearer range with one short dive: python -m benchmarks.fine_tuning"""

import tyro

from benchmarks.comparison import OURS, Comparison, Training
from benchmarks.store import dive
from ros2_posenet.evaluation.metrics import headline
from ros2_posenet.reporting.page import as_text

_OLD_MINUTES = 4  # As for the shipped model, which comes without the weights to start from.


def main(minutes: float = 1) -> None:
    """Score the box model, its fine-tuning, and a new model that trains for as long."""
    old = Training('box', (dive('box'),), _OLD_MINUTES)
    near = (dive('near-practice'),)
    trainings = {
        'old': old,
        'fine-tuned': Training('tuned', near, minutes, ('--fine-tune', str(old.model()))),
        'new': Training('near', near, minutes),
    }
    rows = {
        f'{scored}: {name}': Comparison(training, dive(scored)).score(OURS)
        for scored in ('near', 'clear')
        for name, training in trainings.items()
    }
    print(as_text(headline(rows)))


if __name__ == '__main__':
    tyro.cli(main)
