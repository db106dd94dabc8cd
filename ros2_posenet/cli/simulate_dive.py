"""The simulate_dive command."""

import time
from typing import Annotated

from ros2_posenet.cli.common import Inline, OutputPath, run
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.output import Output


def simulate_dive(
    output: OutputPath, settings: Annotated[DiveSettings, Inline], overwrite: bool = False
) -> None:
    """Write a simulated dive: a ROS 2 bag, its rig file and the exact poses.

    Example: simulate_dive -o dive --seconds 400 --seed 1

    Args:
        output: The folder for bag/, rig.yaml and truth.tum.
        overwrite: Replace those where they exist.
    """
    from ros2_posenet.sim.dive import MESH_FILE, simulate

    target = Output(
        writer='simulate_dive',
        folder=output,
        costly=['bag', 'rig.yaml', 'truth.tum', *([MESH_FILE] if settings.mesh else [])],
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
