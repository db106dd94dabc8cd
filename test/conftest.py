import fcntl
import hashlib
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import ros2_posenet
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.labelling.label import label_recordings
from ros2_posenet.labelling.settings import LabelSettings
from ros2_posenet.ros.isolation import isolate
from ros2_posenet.sensors.rig import load_rig
from ros2_posenet.sim.dive import Dive
from ros2_posenet.sim.settings import DiveSettings

isolate()
# colcon forbids bytecode, so every process of the tests would compile its libraries anew.
sys.dont_write_bytecode = False
os.environ.pop('PYTHONDONTWRITEBYTECODE', None)
settings.register_profile('seeded', derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile('seeded')

DIVE = DiveSettings(seconds=30, seed=101)


@pytest.fixture(scope='session')
def jpegs(pytestconfig, tmp_path_factory):
    """The frames of DIVE, whatever its faults. They are kept until their source changes."""
    package = Path(ros2_posenet.__file__).parent
    sources = sorted(path for name in ('sim', 'geometry') for path in package.glob(f'{name}/*.py'))
    key = hashlib.sha256(
        b''.join([DIVE.model_dump_json().encode(), *map(Path.read_bytes, sources)])
    )
    cache = getattr(pytestconfig, 'cache', None)
    folder = cache.mkdir('dive') if cache else tmp_path_factory.mktemp('frames')
    with (folder / 'key').open('a+') as stored:
        fcntl.flock(stored, fcntl.LOCK_EX)  # Another test process may be rendering them.
        if (folder / 'key').read_text() != key.hexdigest():
            stored.truncate(0)
            np.savez(folder / 'frames.npz', *Dive(DIVE).render())
            stored.write(key.hexdigest())
        with np.load(folder / 'frames.npz') as frames:
            return list(frames.values())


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
