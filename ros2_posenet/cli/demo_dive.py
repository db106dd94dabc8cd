"""The dive that the demos show. The shipped model was trained on another dive at the same valve."""

from contextlib import chdir
from pathlib import Path

from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.labelling.label import label_recordings
from ros2_posenet.labelling.settings import LabelSettings
from ros2_posenet.sensors.rig import load_rig
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.settings import validate


def make_demo_dive(folder: Path, seconds: float) -> LabelledSet:
    """Simulate and label a dive, in an existing folder."""
    from ros2_posenet.sim.dive import simulate

    print(f'Simulating a {seconds:g} s dive.', flush=True)
    simulate(validate(DiveSettings, {'seconds': seconds, 'seed': 7}, 'The dive'), folder)
    rig = load_rig(folder / 'rig.yaml')
    with chdir(folder):  # The set records the bag's path, and the folder may yet be moved.
        label_recordings([Path('bag')], rig, Path('set.h5'), LabelSettings(calibrate=False))
    return LabelledSet(folder / 'set.h5')
