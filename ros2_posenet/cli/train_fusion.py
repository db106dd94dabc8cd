"""The train_fusion command."""

from pathlib import Path
from typing import Annotated

import tyro

from ros2_posenet.cli.common import Inline, run
from ros2_posenet.data.labelled_set import open_sets
from ros2_posenet.model.valve_model import MODEL_FILES, Model
from ros2_posenet.reporting.page import as_text
from ros2_posenet.util.errors import ModelError
from ros2_posenet.util.output import Output
from ros2_posenet_training.settings import FUSION_CURVES, FusionSettings


def train_fusion(
    sets: tyro.conf.Positional[list[Path]], model: Path, settings: Annotated[FusionSettings, Inline]
) -> None:
    """Tune the Kalman filter, train its learned noise model (an LSTM), and add both to a model.

    It uses the frames that the vision network did not train on: the blocks that train_posenet
    held out, and any other dives.

    Example: train_fusion monday.h5 --model model

    Args:
        sets: Files from label_bags, with IMU samples.
        model: A folder from train_posenet.
    """
    opened = open_sets(sets)
    loaded = Model.load(model)
    loaded.card.require_current_labels(each.rig for data in opened for each in data.segments)
    from ros2_posenet_training.learned_noise.train import train_fusion as train
    from ros2_posenet_training.runner.run import start_run

    target = Output(
        writer='train_fusion',
        folder=model,
        costly=(*MODEL_FILES, FUSION_CURVES),
        inputs=sets,
        overwrite=True,
    )
    with start_run(target, opened, settings, 'fusion-training', start=loaded.card.sha256) as job:
        if Model.load(model).card != loaded.card:  # It was not yet locked when it was read.
            raise ModelError(f'Another command has just replaced {model}. Run this one again.')
        trained, comparison = train(job, opened, loaded, settings)
        print(as_text(comparison))
        job.deliver(trained, FUSION_CURVES)


def main() -> None:
    run(train_fusion)
