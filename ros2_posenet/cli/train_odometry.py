"""The train_odometry command."""

from pathlib import Path
from typing import Annotated

import tyro

from ros2_posenet.cli.common import Inline, Output, run
from ros2_posenet.core.output import require_free
from ros2_posenet.data.labelled_set import open_sets
from ros2_posenet_training.settings import OdometrySettings


def train_odometry(
    sets: tyro.conf.Positional[list[Path]],
    output: Output,
    settings: Annotated[OdometrySettings, Inline],
    overwrite: bool = False,
) -> None:
    """Train SfMLearner and GeoNet on video without poses, then the LSTM that fuses them.

    Example: train_odometry monday.h5 -o odometry --minutes 30

    Args:
        sets: Files from label_bags. They need no motion capture.
        output: The model folder to write.
        overwrite: Replace the model if it exists, and an unfinished training with other options.
    """
    require_free(output, overwrite)
    opened = open_sets(sets)
    from ros2_posenet_training.odometry.train import train_odometry as train
    from ros2_posenet_training.run import start_run

    with start_run(output, opened, settings, overwrite) as job:
        job.deliver(train(job, opened, settings))


def main() -> None:
    run(train_odometry)
