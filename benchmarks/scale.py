"""The commands after labelling, on large sets: python -m benchmarks.scale"""

import multiprocessing
import shutil
from dataclasses import replace

import numpy as np
import tyro

from benchmarks.common import WORK, Targets, command
from benchmarks.store import dive
from ros2_posenet.data.labelled_set import LabelledSet, create_set
from ros2_posenet.model.valve_model import DEMO_MODEL

FOLDER = WORK / 'scale'


def _write(count: int) -> None:
    """Write one dive again and again, an hour apart, until the set has `count` frames."""
    data = LabelledSet(dive('box') / 'set.h5')
    (segment,) = data.segments
    lap, frame = np.divmod(np.arange(count), len(data))
    imu = data.imu(segment)
    later_ns = 3600 * 10**9
    segments = []
    for number, start in enumerate(range(0, count, len(data)), 1):
        part = segment.model_copy(update={'start': start, 'stop': min(start + len(data), count)})
        segments.append((part, replace(imu, stamp_ns=imu.stamp_ns + number * later_ns)))
    columns = {
        name: getattr(data, name)[frame] + (lap + 1) * later_ns
        for name in ('stamp_ns', 'capture_ns')
    }
    columns |= {
        'reason': data.reason[frame],
        'camera_from_valve': data.camera_from_valve.row()[frame],
    }
    with create_set(FOLDER / 'set.h5') as writer:
        for index in frame.tolist():
            writer.append(data.frame(index))
        writer.finish(columns, segments)


def main(sizes: tuple[int, ...] = (14_000, 140_000)) -> None:
    """Time train_posenet less the minutes that it is given, train_fusion and the evaluations."""
    targets = Targets()
    data = FOLDER / 'set.h5'
    model = FOLDER / 'model'
    for size in sizes:
        shutil.copytree(DEMO_MODEL, model, dirs_exist_ok=True)
        # Apart, because a child's peak memory starts at its parent's.
        process = multiprocessing.get_context('spawn').Process(target=_write, args=(size,))
        process.start()
        process.join()
        costs = {
            'train_posenet, one step': command(
                'train_posenet', data, '-o', FOLDER / 'new', '--steps', 1
            ),
            'train_fusion': command('train_fusion', data, '--model', model),
            'evaluate_pose': command(
                'evaluate_pose', data, '--model', model, '-o', FOLDER / 'scores'
            ),
        }
        for name, cost in costs.items():
            targets.note(f'{size} frames: {name}, s', cost.seconds)
            targets.note(f'{size} frames: {name}, MB', cost.megabytes)
        rate = size / costs['evaluate_pose'].seconds
        targets.at_least(f'{size} frames: evaluated a second', rate, 200)
        targets.note(f'{size} frames: the set, MB', data.stat().st_size / 1e6)
        shutil.rmtree(FOLDER)
    box = dive('box')
    frames = len(LabelledSet(box / 'set.h5'))
    for options in ((), ('--no-video',)):
        name = ' '.join(['estimate_bag', *options])
        cost = command('estimate_bag', box / 'bag', '--model', DEMO_MODEL, '-o', FOLDER, *options)
        targets.note(f'{name}: frames a second', frames / cost.seconds)
        targets.note(f'{name}: MB', cost.megabytes)
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
