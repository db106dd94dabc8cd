"""Simulated dives, rendered once and then kept."""

import hashlib
import shutil
from pathlib import Path

import numpy as np

from benchmarks.common import WORK
from ros2_posenet.sim.dive import Dive
from ros2_posenet.sim.settings import DiveSettings, Faults
from ros2_posenet.util.arrays import Array


def frames_of(settings: DiveSettings) -> list[Array]:
    """Return a dive's JPEG frames, which do not depend on its faults or its IMU."""
    plain = settings.model_copy(update={'faults': Faults(), 'imu_hz': DiveSettings().imu_hz})
    key = hashlib.sha256(plain.model_dump_json(exclude_defaults=True).encode()).hexdigest()
    path = WORK / 'frames' / f'{key[:16]}.npz'
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, *Dive(plain).render())
    with np.load(path) as frames:
        return list(frames.values())


def write_dive(folder: Path, settings: DiveSettings) -> Dive:
    """Write what simulate_dive would."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (dive := Dive(settings)).write(folder, frames_of(settings))
    return dive
