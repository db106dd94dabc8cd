"""Labelled dives and trained models by name, made on first use and then kept."""

from pathlib import Path

import trimesh

from benchmarks.common import WORK, command, label
from benchmarks.dives import write_dive
from ros2_posenet.sim.scene import build_rig
from ros2_posenet.sim.settings import DiveSettings, SceneSettings, WaterSettings

STORE = WORK / 'accuracy'
MESH = STORE / 'box.stl'
MURKY = WaterSettings(murk=4, daylight=0.1)
_STICK = SceneSettings(mount='stick')
_MARKED_STICK = SceneSettings(mount='stick', target='aruco')
_SILTY = WaterSettings(murk=3, daylight=0.4, silt_per_minute=10)
_MOVED = {'tank_shift_m': 1.3, 'wheel_deg': 40.0}


def _dive(seconds: float, seed: int, **others: object) -> DiveSettings:
    return DiveSettings.model_validate({'seconds': seconds, 'seed': seed} | others)


DIVES = {
    # To train on.
    'box': _dive(400, 40),
    'stick': _dive(300, 43, scene=_STICK),
    'mesh': _dive(60, 44, mesh=MESH, stills=3000, width=640, farthest_m=1.6, nearest_m=0.25),
    # To score on.
    'clear': _dive(80, 61),
    'murky': _dive(80, 62, water=MURKY),
    'stick-clear': _dive(80, 63, scene=_STICK),
    'arm': _dive(30, 64, scene={'arm': True}),
    'moved': _dive(30, 65, scene=_MOVED, water={'lights': 'far_off'}),
    'stick-moved': _dive(30, 66, scene=_MOVED | {'mount': 'stick'}, water={'lights': 'near_off'}),
    'other-box': _dive(30, 67, scene={'seed': 1}),
    'third-box': _dive(30, 68, scene={'seed': 2}),
    # For fine-tuning.
    'near-practice': _dive(60, 45, nearest_m=0.15, farthest_m=0.25),
    'near': _dive(30, 69, nearest_m=0.15, farthest_m=0.25),
    # For fusion. Those for practice are trained and tuned on.
    'silt-practice': _dive(120, 50, water=_SILTY),
    'away-practice': _dive(88, 51, look_away_s=5.5),
    'silt': _dive(120, 80, water=_SILTY),
    'away': _dive(220, 81, look_away_s=5.5),
    # The thesis's, each split into both.
    'stills': _dive(60, 70, stills=1200, scene={'target': 'aruco', 'mount': 'none'}),
    'far': _dive(120, 71, farthest_m=4, scene={'target': 'aruco'}),
    **{
        lights: _dive(50, 72 + n, scene=_MARKED_STICK, water={'lights': lights})
        for n, lights in enumerate(('full', 'far_off', 'near_off'))
    },
}


def dive(name: str, marked: bool = False) -> Path:
    """Return a folder with set.h5 and truth.tum. `marked` puts a marker in the wheel's place."""
    settings = DIVES[name]
    if marked and settings.scene.target != 'aruco':
        scene = settings.scene.model_copy(update={'target': 'aruco'})
        name = f'{name}-marked'
        settings = settings.model_copy(update={'scene': scene})
    if not ((folder := STORE / 'dives' / name) / 'set.h5').exists():
        if settings.mesh:  # The box's bare shape, as a user's CAD program would give it.
            STORE.mkdir(parents=True, exist_ok=True)
            trimesh.util.concatenate([p.mesh for p in build_rig(SceneSettings())[1:]]).export(MESH)
        write_dive(folder, settings)
        label(
            folder, *['--no-calibrate'] * (name not in ('box', 'stick'))
        )  # The rig file is exact.
    return folder


def model(name: str, folders: list[Path], arch: str, minutes: float, *options: object) -> Path:
    path = STORE / 'models' / f'{name}-{arch}'
    if not path.exists():
        sets = [folder / 'set.h5' for folder in folders]
        command('train_posenet', *sets, '-o', path, '--arch', arch, '--minutes', minutes, *options)
    return path
