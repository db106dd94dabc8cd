"""How true the labels are: python -m benchmarks.label_accuracy [--real DIR]"""

from pathlib import Path

import numpy as np
import tyro

from benchmarks import real_data
from benchmarks.common import WORK, Targets, label
from benchmarks.dives import write_dive
from ros2_posenet.core.rig import load_rig, save_rig
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.sim.dive import Dive
from ros2_posenet.sim.settings import DiveSettings, Faults

FOLDER = WORK / 'labels'


def _errors(dive: Dive) -> tuple[LabelledSet, float, float]:
    data = LabelledSet(FOLDER / 'set.h5')
    metres, degrees = np.nanmedian(data.camera_from_valve.distance(dive.truth.poses), 1)
    return data, 1e3 * metres, degrees


def _faulty(targets: Targets, seed: int, delay_ms: int, seconds: float, lens: bool) -> None:
    faults = Faults(
        camera_delay_s=delay_ms / 1e3,
        imu_delay_s=0.025,
        mount_error_deg=2,
        mount_error_m=0.02,
        gaps_per_minute=4,
    )
    dive = write_dive(FOLDER, DiveSettings(seconds=seconds, seed=seed, faults=faults))
    name = f'{delay_ms} ms late{"" if lens else ", no intrinsics"}'
    if lens:
        label(FOLDER, '--no-calibrate', '--match', 'nearest')
        targets.note(f"{name}: the thesis's rule, mm", _errors(dive)[1])
        targets.note(f"{name}: the thesis's rule, deg", _errors(dive)[2])
    else:
        rig = load_rig(FOLDER / 'rig.yaml')
        camera = rig.camera.model_copy(update={'info_topic': None})
        save_rig(FOLDER / 'rig.yaml', rig.model_copy(update={'camera': camera}))
    cost = label(FOLDER)
    data, millimetres, degrees = _errors(dive)
    rig, labels = data.takes[0].rig, data.camera_from_valve
    assert rig.imu
    sound = np.interp(dive.frame_s, dive.mocap_s, dive.mocap_sound) == 1
    targets.at_most(f'{name}: delay error, ms', abs(1e3 * rig.camera.delay_s - delay_ms), 2)
    targets.note(f'{name}: IMU delay error, ms', abs(1e3 * rig.imu.delay_s - 25))
    targets.at_most(f'{name}: median mm', millimetres, 3)
    targets.at_most(f'{name}: median deg', degrees, 0.15)
    targets.at_most(f'{name}: flipped', int((labels.distance(dive.truth.poses)[1] > 5).sum()), 0)
    targets.at_least(f'{name}: sound frames kept, %', 100 * labels.valid[sound].mean(), 97)
    targets.at_most(f'{name}: time over duration', cost.seconds / seconds, 1 / 3)


def _well_calibrated(targets: Targets, seed: int, seconds: float) -> None:
    dive = write_dive(FOLDER, DiveSettings(seconds=seconds, seed=seed))
    label(FOLDER, '--no-calibrate')
    before = _errors(dive)
    label(FOLDER)
    targets.at_most('well calibrated: median mm', _errors(dive)[1], before[1])
    targets.at_most('well calibrated: median deg', _errors(dive)[2], before[2])


def _real(targets: Targets, name: str, sequence: real_data.Sequence) -> None:
    fitted = []
    for delay_s in (0.0, 0.15):
        sequence.write(FOLDER, delay_s)
        cost = label(FOLDER)
        fitted.append(1e3 * load_rig(FOLDER / 'set.rig.yaml').camera.delay_s)
    targets.note(f'{name}: delay as recorded, ms', fitted[0])
    targets.note(f'{name}: delay with 150 ms added, ms', fitted[1])
    targets.at_most(f'{name}: error of the added delay, ms', abs(fitted[1] - fitted[0] - 150), 5)
    targets.at_most(f'{name}: time over duration', cost.seconds * 30 / len(sequence.images), 1 / 3)


def main(real: Path | None = None, seconds: float = 60, seed: int = 20) -> None:
    """Label dives with known faults, and the real sequences in `real` with a known delay."""
    targets = Targets()
    for number, delay_ms in enumerate((0, 90, 163, 300)):
        _faulty(targets, seed + number, delay_ms, seconds, lens=True)
    _faulty(targets, seed + 2, 163, seconds, lens=False)
    _well_calibrated(targets, seed, seconds)
    if real:
        _real(targets, 'board', real_data.board(real))
        _real(targets, 'kitchen', real_data.kitchen(real))
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
