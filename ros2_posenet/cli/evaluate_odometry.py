"""The evaluate_odometry command."""

from pathlib import Path

import tyro

from ros2_posenet.cli.common import OutputPath, run
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.data.tum import write_tum
from ros2_posenet.egomotion.clips import clips_of
from ros2_posenet.egomotion.model import SYSTEMS, EgomotionModel, chain
from ros2_posenet.evaluation.scoring import read_truth
from ros2_posenet.evaluation.trajectories import write_comparison
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.reporting.page import as_text
from ros2_posenet.util.output import Output


def evaluate_odometry(
    set: tyro.conf.Positional[Path],  # noqa: A002
    model: Path,
    output: OutputPath,
    truth: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Run the ego-motion networks and their fusion over a set's longest unbroken video.

    Example: evaluate_odometry tuesday.h5 --model odometry -o paths

    Args:
        set: A file from label_bags. Without labels or --truth, only the trajectories are written.
        model: A folder from train_odometry.
        output: The folder for a TUM file of each method, report.html and metrics.json.
        truth: A TUM file of camera_from_valve to score against, in place of the labels.
        overwrite: Also replace files that this command did not write, or that were edited.
    """
    data = LabelledSet(set)
    loaded = EgomotionModel.load(model)
    clip = max(clips_of([data], loaded.card.view), key=len)
    poses = (read_truth(truth, data) if truth else data.camera_from_valve)[clip.frames]
    stamp_ns = data.stamp_ns[clip.frames]
    scores = ['reference.tum', 'report.html', 'metrics.json'] if poses.valid.any() else []
    target = Output(
        writer='evaluate_odometry',
        folder=output,
        results=[*(f'{name}.tum' for name in SYSTEMS), *scores],
        inputs=(set, truth),
        overwrite=overwrite,
    )
    print(f'Running on frames {clip.frames[0]} to {clip.frames[-1]} of {len(data)}.')
    with target.write() as folder:
        paths = {
            name: Trajectory(stamp_ns, chain(steps)) for name, steps in loaded.steps(clip).items()
        }
        for name, path in paths.items():
            write_tum(folder / f'{name}.tum', path)
        if scores:
            reference = Trajectory(stamp_ns, poses[poses.valid][0] @ poses.inverse()).ordered()
            write_tum(folder / 'reference.tum', reference)
            print(as_text(write_comparison(paths, reference, folder)))
    print(f'Wrote {output}')


def main() -> None:
    run(evaluate_odometry)
