import os
from pathlib import Path

import pytest
from hypothesis import settings

from ros2_posenet.core.rig import load_rig
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.labelling.label import label_recordings
from ros2_posenet.labelling.settings import LabelSettings
from ros2_posenet.ros.isolation import isolate
from ros2_posenet.sim.dive import Dive
from ros2_posenet.sim.settings import DiveSettings

isolate()
settings.register_profile('seeded', derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile('seeded')

DIVE = DiveSettings(seconds=30, seed=101)


@pytest.fixture(scope='session')
def jpegs():
    """The frames of DIVE, which are the same whatever its faults."""
    return list(Dive(DIVE).render())


@pytest.fixture(scope='session')
def dive(tmp_path_factory, jpegs):
    """A folder with bag/, rig.yaml, truth.tum and set.h5 of DIVE."""
    folder = tmp_path_factory.mktemp('dive')
    Dive(DIVE).write(folder, jpegs)
    rig, options = load_rig(folder / 'rig.yaml'), LabelSettings(calibrate=False)
    label_recordings([folder / 'bag'], rig, folder / 'set.h5', options)
    return folder


@pytest.fixture(scope='session')
def dive_set(dive):
    return LabelledSet(dive / 'set.h5')


@pytest.fixture(scope='session')
def truth():
    return Dive(DIVE).truth


@pytest.fixture(scope='session')
def real():
    folder = Path(os.environ.get('POSENET_REAL_DATA', 'no-such-folder'))
    if not folder.is_dir():
        pytest.skip('POSENET_REAL_DATA names no folder of real recordings')
    return folder
