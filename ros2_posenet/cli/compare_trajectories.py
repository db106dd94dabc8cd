"""The compare_trajectories command."""

from dataclasses import replace
from pathlib import Path

import tyro

from ros2_posenet.cli.common import OutputPath, run
from ros2_posenet.data.tum import read_tum
from ros2_posenet.evaluation.trajectories import write_comparison
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.reporting.page import as_text
from ros2_posenet.util.output import Output


def compare_trajectories(
    reference: tyro.conf.Positional[Path],
    estimates: tyro.conf.Positional[list[Path]],
    output: OutputPath,
    invert: bool = False,
    overwrite: bool = False,
) -> None:
    """Give the ATE and the APE of TUM trajectories, with plots.

    Example: compare_trajectories dive/truth.tum scores/fused.tum --invert -o compared

    Args:
        reference: The true trajectory.
        estimates: The trajectories to score.
        output: The folder for report.html and metrics.json.
        invert: Invert every pose first. That turns camera_from_valve into the camera's path.
        overwrite: Also replace files that this command did not write, or that were edited.
    """

    def read(path: Path) -> Trajectory:
        trajectory = read_tum(path)
        return replace(trajectory, poses=trajectory.poses.inverse()) if invert else trajectory

    target = Output(
        writer='compare_trajectories',
        folder=output,
        results=('report.html', 'metrics.json'),
        inputs=(reference, *estimates),
        overwrite=overwrite,
    )
    with target.write() as folder:
        rows = write_comparison({str(p): read(p) for p in estimates}, read(reference), folder)
    print(as_text(rows), f'Report: {output / "report.html"}', sep='\n')


def main() -> None:
    run(compare_trajectories)
