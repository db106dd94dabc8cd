"""The train_posenet command."""

from pathlib import Path
from typing import Annotated

import tyro

from ros2_posenet.cli.common import Inline, Output, run
from ros2_posenet.core.output import require_free, staged
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.estimation.model import FUSION, MAP
from ros2_posenet_training.settings import TrainSettings


def train_posenet(
    sets: tyro.conf.Positional[list[Path]],
    output: Output,
    settings: Annotated[TrainSettings, Inline],
    overwrite: bool = False,
) -> None:
    """Train the vision network on labelled sets, and export it to ONNX.

    Example: train_posenet monday.h5 tuesday.h5 -o model --minutes 10

    Args:
        sets: Files from label_bags, all of the same valve.
        output: The model folder to write.
        overwrite: Replace the model if it exists.
    """
    require_free(output, overwrite)
    opened = [LabelledSet(path) for path in sets]
    from ros2_posenet_training.train_vision import train_vision

    with staged(output) as folder:
        model = train_vision(opened, settings)
        model.save(folder)
    for outdated in {FUSION, MAP} - set(model.files):
        (output / outdated).unlink(missing_ok=True)
    print(f'Wrote {output}')


def main() -> None:
    run(train_posenet)
