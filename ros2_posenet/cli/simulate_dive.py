"""The simulate_dive command."""

import time
from typing import Annotated

from ros2_posenet.cli.common import Inline, OutputPath, run
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.output import Output


def simulate_dive(
    output: OutputPath, settings: Annotated[DiveSettings, Inline], overwrite: bool = False
) -> None:
    """Write a simulated dive: a ROS 2 bag or a video, its rig file and the exact poses.

    Example: simulate_dive -o dive --seconds 400 --seed 1

    Args:
        output: The folder for rig.yaml, truth.tum and bag/, or dive.mp4, dive.tlog and ost.yaml.
        overwrite: Replace those where they exist.
    """
    from ros2_posenet.sim.dive import file_names, simulate

    target = Output(
        writer='simulate_dive',
        folder=output,
        costly=file_names(settings),
        inputs=[settings.mesh],
        overwrite=overwrite,
    )
    started = time.monotonic()
    with target.write() as folder:
        simulate(settings, folder)
    what = f'{settings.stills} stills' if settings.stills else f'{settings.seconds:g} s'
    print(f'Simulated {what} in {time.monotonic() - started:.0f} s: {output}')


def main() -> None:
    run(simulate_dive)
