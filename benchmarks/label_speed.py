"""Time and memory of label_bags: python -m benchmarks.label_speed"""

import multiprocessing
import os
import shutil
import sys
from statistics import median

import cv2
import numpy as np
import tyro

from benchmarks.common import WORK, Targets, label, timed
from benchmarks.dives import frames_of
from ros2_posenet.data.bag_writer import BagWriter
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sensors.transform import Transform
from ros2_posenet.sim.dive import CAMERA_HZ
from ros2_posenet.sim.render import make_camera
from ros2_posenet.sim.sensors import measure_poses
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.sim.vehicle import VEHICLE_FROM_CAMERA, Path3D
from ros2_posenet.util.yaml_files import write_yaml

FOLDER = WORK / 'label_speed'


def _write(count: int, dive: DiveSettings, raw: bool) -> None:
    """Write a bag that plays a short dive forwards and backwards until it has `count` frames."""
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    jpegs = frames_of(dive)
    camera = make_camera(dive.image_width)
    raw_layout = Layout('rgb8', False, camera.width, camera.height, 3 * camera.width)
    last = len(jpegs) - 1

    def swing(frame: float) -> float:
        return last - abs(frame % (2 * last) - last)

    tick = np.arange(5 * count)  # At 75 Hz, of which images take every fifth and poses every third.
    poses = Path3D(dive).valve_from_vehicle(np.array([swing(n / 5) / 15 for n in tick[::3]]))
    rows = measure_poses(poses, np.random.default_rng(0)).row()
    with BagWriter(FOLDER / 'bag', 'sqlite3' if raw else 'mcap') as bag:
        for n in tick.tolist():
            stamp_ns = 1_700_000_000 * 10**9 + n * 10**9 // 75
            if n % 3 == 0:
                bag.write('/rov', stamp_ns, bag.pose_stamped(stamp_ns, rows[n // 3]))
            if n % 5 == 0:
                frame = Frame(jpegs[round(swing(n // 5))], Layout('jpeg'))
                if raw:
                    rgb = cv2.cvtColor(frame.decode(), cv2.COLOR_BGR2RGB).ravel()
                    frame = Frame(rgb, raw_layout)
                bag.write('/info', stamp_ns, bag.camera_info(stamp_ns, camera))
                bag.write('/image', stamp_ns, bag.image(stamp_ns, frame))
    rig = {
        'camera': {'topic': '/image', 'info_topic': '/info'},
        'mocap': {'vehicle': {'topic': '/rov'}},
        'vehicle_from_camera': Transform.of(VEHICLE_FROM_CAMERA).model_dump(mode='json'),
    }
    write_yaml(FOLDER / 'rig.yaml', rig)


def _prepare(count: int, dive: DiveSettings, raw: bool) -> None:
    # Apart, because a child's peak memory starts at its parent's.
    process = multiprocessing.get_context('spawn').Process(target=_write, args=(count, dive, raw))
    process.start()
    process.join()


def _clear() -> None:
    for path in FOLDER.glob('*.h5'):
        path.unlink()
    os.sync()


def main(frames: int = 3000, sizes: tuple[int, ...] = (14_000, 140_000)) -> None:
    """Race the plain script on 720p `frames`, then label 360p recordings of each of `sizes`."""
    targets = Targets()
    for kind in ('compressed', 'raw'):
        _prepare(frames, DiveSettings(seconds=10, seed=30, width=1280), kind == 'raw')
        ours = []
        plain = []
        for _ in range(3):
            _clear()
            ours.append(label(FOLDER, '--no-calibrate').seconds)
            _clear()
            script = '-m', 'benchmarks.plain_labeller', FOLDER / 'bag', FOLDER / 'plain.h5'
            plain.append(timed(sys.executable, *script).seconds)
        targets.note(f'{kind} 720p: label_bags, s', median(ours))
        targets.note(f'{kind} 720p: plain script, s', median(plain))
        targets.at_least(f'{kind} 720p: times as fast', median(plain) / median(ours), 2)
    for size in sizes:
        _prepare(size, DiveSettings(seconds=60, seed=20), raw=False)
        cost = label(FOLDER)
        share = cost.seconds * CAMERA_HZ / size
        targets.at_most(f'{size} frames, calibrating: time over duration', share, 1 / 3)
        targets.at_most(f'{size} frames, calibrating: MB', cost.megabytes, 1000)
    shutil.rmtree(FOLDER)
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
