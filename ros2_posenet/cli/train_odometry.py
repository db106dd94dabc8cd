"""The train_odometry command."""

from pathlib import Path
from typing import Annotated

import tyro

from ros2_posenet.cli.common import Inline, OutputPath, run
from ros2_posenet.data.labelled_set import open_sets
from ros2_posenet.egomotion.model import EGOMOTION_FILES
from ros2_posenet.util.output import Output
from ros2_posenet_training.settings import CURVES, EgomotionSettings


def train_odometry(
    sets: tyro.conf.Positional[list[Path]],
    output: OutputPath,
    settings: Annotated[EgomotionSettings, Inline],
    overwrite: bool = False,
) -> None:
    """Train SfMLearner and GeoNet on video without poses, then the LSTM that combines them.

    Example: train_odometry monday.h5 -o odometry --minutes 30

    Args:
        sets: Files from label_bags. They need no motion capture.
        output: The model folder to write.
        overwrite: Replace the model if it exists, and an unfinished training with other options.
    """
    target = Output(
        writer='train_odometry',
        folder=output,
        costly=(*EGOMOTION_FILES, CURVES),
        inputs=sets,
        overwrite=overwrite,
    )
    target.check()
    opened = open_sets(sets)
    from ros2_posenet_training.egomotion.train import train_egomotion
    from ros2_posenet_training.runner.run import start_run

    with start_run(target, opened, settings) as job:
        job.deliver(train_egomotion(job, opened, settings))


def main() -> None:
    run(train_odometry)
