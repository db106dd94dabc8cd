"""Simulated dives, rendered once and then kept."""

import shutil
from pathlib import Path

import numpy as np

from benchmarks.cache import cached, source
from benchmarks.common import WORK
from ros2_posenet.sim.dive import Dive
from ros2_posenet.sim.settings import DiveSettings, Faults
from ros2_posenet.util.arrays import Array

RENDERER = (
    'ros2_posenet/sim/*.py',
    'ros2_posenet/geometry/pose.py',
    'ros2_posenet/geometry/camera.py',
    'ros2_posenet/geometry/distortion.py',
)


def frames_of(settings: DiveSettings) -> list[Array]:
    """Return a dive's JPEG frames, which do not depend on its faults or its IMU."""
    plain = settings.model_copy(update={'faults': Faults(), 'imu_hz': DiveSettings().imu_hz})
    files = source(*RENDERER)
    if plain.mesh:
        files.append(plain.mesh)
    if plain.backgrounds:
        files += sorted(path for path in plain.backgrounds.rglob('*') if path.is_file())

    def render(path: Path) -> None:
        np.savez(path, *Dive(plain).render())

    with np.load(cached(WORK / 'frames' / 'dive.npz', plain, files, render)) as frames:
        return list(frames.values())


def write_dive(folder: Path, settings: DiveSettings) -> Dive:
    """Write what simulate_dive would."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    dive = Dive(settings)
    dive.write(folder, frames_of(settings))
    return dive
