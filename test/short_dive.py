"""The start of the tests' dive, for tests that would take too long on all of it."""

from ros2_posenet.sim.dive import Dive
from test.conftest import DIVE


def write_start(folder, jpegs, frames):
    """A shorter dive of the same seed takes another path, so this one just stops filming."""
    dive = Dive(DIVE)
    dive.truth = dive.truth[:frames]
    dive.write(folder, jpegs[:frames])
    return dive.rig()
