"""The evaluate_pose command."""

from pathlib import Path
from typing import Annotated

import numpy as np
import tyro

from ros2_posenet.cli.common import Inline, OutputPath, run
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.data.ranges import RangeFilter
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.evaluation.metrics import headline
from ros2_posenet.evaluation.replay import replay
from ros2_posenet.evaluation.report import EVALUATION_FILES, write_evaluation
from ros2_posenet.evaluation.scoring import Evaluation, read_truth
from ros2_posenet.localization.limits import Limits
from ros2_posenet.model.runtime import Device
from ros2_posenet.model.valve_model import Model
from ros2_posenet.reporting.page import as_text
from ros2_posenet.util.arrays import norm
from ros2_posenet.util.errors import ConfigError
from ros2_posenet.util.output import Output


def evaluate_pose(
    set: tyro.conf.Positional[Path],  # noqa: A002
    model: tyro.conf.UseAppendAction[list[Path]],
    output: OutputPath,
    ranges: Annotated[RangeFilter, Inline],
    limits: Annotated[Limits, Inline],
    truth: Path | None = None,
    device: Device = 'auto',
    overwrite: bool = False,
) -> None:
    """Score a model on a labelled set, with the estimator that the node runs.

    Example: evaluate_pose other_dive.h5 --model model -o scores

    Args:
        set: A file from label_bags, best of a dive that the model has not seen.
        model: A folder from train_posenet. Repeat the option to score several side by side.
        output: The folder for report.html, metrics.json, and a TUM file for each row.
        truth: A TUM file of camera_from_valve to score against, in place of the labels.
        device: Where the network runs.
        overwrite: Also replace files that this command did not write, or that were edited.
    """
    if not model:
        raise ConfigError('No model was given. Add --model FOLDER.')
    data = LabelledSet(set)
    estimators = [Estimator(Model.load(path), device=device, limits=limits) for path in model]
    poses = read_truth(truth, data) if truth else data.camera_from_valve
    poses = poses.only(ranges.holds(norm(poses.xyz)))
    against = str(truth) if truth else 'the labels, whose own noise is part of these errors'
    target = Output(
        writer='evaluate_pose',
        folder=output,
        results=EVALUATION_FILES,
        inputs=(set, truth),
        overwrite=overwrite,
    )
    with target.write() as folder:
        answers = {}
        titles = {}
        for number, (path, estimator) in enumerate(zip(model, estimators, strict=True), 1):
            for kind, each in replay(data, estimator).items():
                name = kind if number == 1 else f'{kind}_{number}'
                answers[name] = each
                titles[name] = kind if len(model) == 1 else f'{number}. {path.name}, {kind}'
        trained_on = np.any(
            [each.card.saw(data.stamp_ns, data.frame, data.recording) for each in estimators], 0
        )
        evaluation = Evaluation(
            data, answers, poses, against, trained_on, titles, truth_is_labels=not truth
        )
        named = (f'{e.card.architecture} model {p}' for p, e in zip(model, estimators, strict=True))
        write_evaluation(evaluation, folder, f'The {" and the ".join(named)} on {set}.')
    print(as_text(headline(evaluation.titled)), *evaluation.verdicts, *evaluation.caveats, sep='\n')
    print(f'Report: {output / "report.html"}')


def main() -> None:
    run(evaluate_pose)
