"""The simulate_dive command."""

import time
from typing import Annotated

from ros2_posenet.cli.common import Inline, Output, run
from ros2_posenet.core.output import require_free, staged
from ros2_posenet.sim.settings import DiveSettings


def simulate_dive(
    output: Output, settings: Annotated[DiveSettings, Inline], overwrite: bool = False
) -> None:
    """Write a simulated dive: a ROS 2 bag, its rig file and the exact poses.

    Example: simulate_dive -o dive --seconds 400 --seed 1

    Args:
        output: The folder for bag/, rig.yaml and truth.tum.
        overwrite: Replace those where they exist.
    """
    from ros2_posenet.sim.dive import MESH_FILE, simulate

    for name in ('bag', 'rig.yaml', 'truth.tum', MESH_FILE):
        require_free(output / name, overwrite)
    started = time.monotonic()
    with staged(output) as folder:
        simulate(settings, folder)
    what = f'{settings.stills} stills' if settings.stills else f'{settings.seconds:g} s'
    print(f'Simulated {what} in {time.monotonic() - started:.0f} s: {output}')


def main() -> None:
    run(simulate_dive)
