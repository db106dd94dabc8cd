"""The train_posenet command."""

from pathlib import Path
from typing import Annotated

import tyro

from ros2_posenet.cli.common import Inline, OutputPath, run
from ros2_posenet.config.mapping import DEFAULT_MAPPING
from ros2_posenet.data.labelled_set import open_sets
from ros2_posenet.model.valve_model import MODEL_FILES, VISION, Model
from ros2_posenet.util.output import Output
from ros2_posenet_training.settings import CURVES, FUSION_CURVES, TrainSettings


def train_posenet(
    sets: tyro.conf.Positional[list[Path]],
    output: OutputPath,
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
    target = Output(
        writer='train_posenet',
        folder=output,
        costly=(*MODEL_FILES, CURVES, FUSION_CURVES),
        inputs=(*sets, settings.weights, settings.fine_tune and settings.fine_tune / VISION),
        overwrite=overwrite,
    )
    target.check()
    opened = open_sets(sets)
    start = Model.load(settings.fine_tune) if settings.fine_tune else None
    if start:
        start.card.require_current_labels(each.rig for data in opened for each in data.segments)
    from ros2_posenet_training.runner.run import start_run
    from ros2_posenet_training.vision.train import train_vision

    with start_run(target, opened, settings, start=start and start.card.sha256) as job:
        job.deliver(train_vision(job, opened, settings, start, DEFAULT_MAPPING))


def main() -> None:
    run(train_posenet)
