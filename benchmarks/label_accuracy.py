"""How true the labels are: python -m benchmarks.label_accuracy [--real DIR]"""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import tyro

from benchmarks import real_data
from benchmarks.common import WORK, Targets, label
from benchmarks.dives import write_dive
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.sensors.rig import load_rig, save_rig
from ros2_posenet.sim.dive import Dive
from ros2_posenet.sim.render import make_camera
from ros2_posenet.sim.settings import DiveSettings, Faults

FOLDER = WORK / 'labels'
Part = Literal['clocks', 'lenses']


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
        _, millimetres, degrees = _errors(dive)
        targets.note(f"{name}: the thesis's rule, mm", millimetres)
        targets.note(f"{name}: the thesis's rule, deg", degrees)
    else:
        rig = load_rig(FOLDER / 'rig.yaml')
        camera = rig.camera.model_copy(update={'info_topic': None})
        save_rig(FOLDER / 'rig.yaml', rig.model_copy(update={'camera': camera}))
    cost = label(FOLDER)
    data, millimetres, degrees = _errors(dive)
    rig = data.segments[0].rig
    labels = data.camera_from_valve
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
    _, given_mm, given_deg = _errors(dive)
    label(FOLDER)
    _, calibrated_mm, calibrated_deg = _errors(dive)
    targets.at_most('well calibrated: median mm', calibrated_mm, given_mm)
    targets.at_most('well calibrated: median deg', calibrated_deg, given_deg)


def _zoomed(lens: Camera, zoom: float) -> Camera:
    return replace(lens, fx=zoom * lens.fx, fy=zoom * lens.fy)


def _falsified(lens: Camera) -> dict[str, Camera]:
    return {
        **{f'focal x{zoom}': _zoomed(lens, zoom) for zoom in (0.75, 0.98, 1.3)},
        'cropped': replace(
            _zoomed(lens, 0.9), cx=0.9 * lens.cx + 0.1 * lens.width, cy=0.9 * lens.cy
        ),
        'no distortion': replace(lens, distortion=()),
        'more distortion': replace(
            lens, distortion=(lens.coefficients[0] - 0.15, 0.12, 0, 0, -0.02)
        ),
    }


def _labelled_with(lens: Camera) -> LabelledSet:
    rig = load_rig(FOLDER / 'rig.yaml')
    camera = rig.camera.model_copy(update={'intrinsics': lens})
    save_rig(FOLDER / 'rig.yaml', rig.model_copy(update={'camera': camera}))
    label(FOLDER)
    return LabelledSet(FOLDER / 'set.h5')


def _lenses(targets: Targets, name: str, true: Camera, within_percent: float) -> None:
    """Label the recording in FOLDER with its true lens, and with false ones."""
    found = _labelled_with(true).segments[0].camera
    targets.at_most(f'{name}: true lens changed', int(replace(found, readout_s=0) != true), 0)
    targets.note(f'{name}: readout time, ms', 1e3 * found.readout_s)
    mount = load_rig(FOLDER / 'rig.yaml').vehicle_from_camera.pose
    for fault, lens in _falsified(true).items():
        if lens == true:
            continue
        segment = _labelled_with(lens).segments[0]
        error = 100 * abs(segment.camera.focal / true.focal - 1)
        targets.at_most(f'{name}, {fault}: focal error, %', error, within_percent)
        targets.note(f'{name}, {fault}: k1', segment.camera.coefficients[0])
        moved_mm = 1e3 * float(segment.rig.vehicle_from_camera.pose.distance(mount)[0])
        targets.at_most(f'{name}, {fault}: true mount moved, mm', moved_mm, 3)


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


def main(
    real: Path | None = None,
    seconds: float = 60,
    seed: int = 20,
    parts: tuple[Part, ...] = ('clocks', 'lenses'),
) -> None:
    """Label dives with known faults, and the real sequences in `real` with faults added."""
    targets = Targets()
    sequences = {'board': real_data.board(real), 'kitchen': real_data.kitchen(real)} if real else {}
    if 'clocks' in parts:
        for number, delay_ms in enumerate((0, 90, 163, 300)):
            _faulty(targets, seed + number, delay_ms, seconds, lens=True)
        _faulty(targets, seed + 2, 163, seconds, lens=False)
        _well_calibrated(targets, seed, seconds)
        for name, sequence in sequences.items():
            _real(targets, name, sequence)
    if 'lenses' in parts:
        write_dive(FOLDER, DiveSettings(seconds=seconds / 2, seed=seed + 4, readout_s=0.02))
        _lenses(targets, 'simulated, 20 ms readout', make_camera(640), within_percent=0.5)
        for name, sequence in sequences.items():
            sequence.write(FOLDER)
            _lenses(targets, name, sequence.camera, within_percent=1.5)
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
