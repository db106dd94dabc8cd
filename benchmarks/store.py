"""Labelled dives and trained models, made on first use and then kept."""

from collections.abc import Sequence
from pathlib import Path

import trimesh

from benchmarks.cache import cached, product_source, source
from benchmarks.catalogue import DIVES, MESH_STILLS
from benchmarks.common import WORK, command, label
from benchmarks.dives import write_dive
from ros2_posenet.sim.scene import build_rig
from ros2_posenet.sim.settings import DiveSettings, SceneSettings

STORE = WORK / 'accuracy'
_SETTINGS = 'settings.json'
_CALIBRATED = ('box', 'stick')  # As a user would label them. Every rig file here is exact.


def makers() -> list[Path]:
    """Return the source that makes a labelled dive or a model."""
    own = source('benchmarks/common.py', 'benchmarks/dives.py', 'benchmarks/store.py')
    return product_source() + own


def dive(name: str) -> Path:
    """Return a folder with set.h5 and truth.tum."""
    return _labelled(name, DIVES[name], calibrate=name in _CALIBRATED)


def with_marker(folder: Path) -> Path:
    """Return the same dive with a marker in the wheel's place."""
    settings = DiveSettings.model_validate_json((folder / _SETTINGS).read_text())
    if settings.scene.target == 'aruco':
        return folder
    scene = settings.scene.model_copy(update={'target': 'aruco'})
    return _labelled('marked', settings.model_copy(update={'scene': scene}), calibrate=False)


def mesh_stills() -> Path:
    """Return stills of the box's bare shape, as a user's CAD program would give it."""

    def export(path: Path) -> None:
        parts = build_rig(SceneSettings())[1:]  # The first is the tank.
        trimesh.util.concatenate([part.mesh for part in parts]).export(path)

    mesh = cached(
        STORE / 'box.stl', (), source('ros2_posenet/sim/*.py', 'benchmarks/store.py'), export
    )
    return _labelled('mesh', MESH_STILLS.model_copy(update={'mesh': mesh}), calibrate=False)


def _labelled(name: str, settings: DiveSettings, calibrate: bool) -> Path:
    options = [] if calibrate else ['--no-calibrate']

    def make(folder: Path) -> None:
        write_dive(folder, settings)
        (folder / _SETTINGS).write_text(settings.model_dump_json())
        label(folder, *options)

    return cached(STORE / 'dives' / name, (settings, options), makers(), make)


def trained(name: str, program: str, sets: Sequence[Path], *options: object) -> Path:
    """Return the model that a command trains on sets of the store."""

    def train(path: Path) -> None:
        command(program, *sets, '-o', path, *options)

    return cached(STORE / 'models' / name, (program, sets, options), makers(), train)
