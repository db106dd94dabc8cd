"""The train_posenet command."""

from pathlib import Path
from typing import Annotated

import tyro

from ros2_posenet.cli.common import Inline, Output, run
from ros2_posenet.core.output import require_free
from ros2_posenet.data.labelled_set import open_sets
from ros2_posenet.estimation.model import MAP, OPTIONAL, Model
from ros2_posenet_training.settings import FUSION_CURVES, TrainSettings


def train_posenet(
    sets: tyro.conf.Positional[list[Path]],
    output: Output,
    settings: Annotated[TrainSettings, Inline],
    overwrite: bool = False,
) -> None:
    """Train the vision network on labelled sets, and export it to ONNX.

    After an interruption, the same command resumes.

    Example: train_posenet monday.h5 tuesday.h5 -o model --minutes 10

    Args:
        sets: Files from label_bags, all of the same valve.
        output: The model folder to write.
        overwrite: Replace the model if it exists, and an unfinished training with other options.
    """
    require_free(output, overwrite)
    opened = open_sets(sets)
    start = Model.load(settings.fine_tune) if settings.fine_tune else None
    from ros2_posenet_training.run import start_run
    from ros2_posenet_training.train_vision import train_vision

    with start_run(output, opened, settings, overwrite, start=start and start.card.sha256) as job:
        model = train_vision(job, opened, settings, start)
        job.deliver(model, outdated=[*{*OPTIONAL, MAP} - set(model.files), FUSION_CURVES])


def main() -> None:
    run(train_posenet)
