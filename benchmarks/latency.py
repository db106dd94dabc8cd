"""From image published to pose received, at 15 Hz: python -m benchmarks.latency

Our node runs with refinement and fusion. Beside it runs the thesis's pipeline, bare and as a node.
"""

import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest import mock

import cv2
import numpy as np
import tyro
from threadpoolctl import threadpool_limits

from benchmarks.common import Targets, googlenet
from benchmarks.plain_node import Thesis
from benchmarks.vehicle import Tape, Vehicle, usage, vehicle
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.fusion.fusion import Fusion
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.localizer import Localizer
from ros2_posenet.localization.patch_refiner import PatchRefiner
from ros2_posenet.model.valve_model import DEMO_MODEL, Model
from ros2_posenet.reporting.page import as_text
from ros2_posenet.ros import messages
from ros2_posenet.ros.isolation import isolate
from ros2_posenet.ros.live_demo import estimator_process
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.arrays import Array

# The first frames start the filter, and are not counted.
_PERIOD_S = 1 / 15
_WARM = 10
_STAGES: dict[str, list[tuple[type, str]]] = {
    'decode': [(Localizer, 'decode')],
    'refine': [(PatchRefiner, 'refine')],
    'fuse': [(Fusion, 'expect'), (Fusion, 'add_frame')],
}


def _bare(tape: Tape) -> Array:
    thesis = Thesis(str(googlenet()))
    seconds = []
    for frame in tape.frames[:60]:
        msg = messages.image(messages.header(0, ''), frame)
        started = time.perf_counter()
        thesis.pose(msg)
        seconds.append(time.perf_counter() - started)
        time.sleep(max(_PERIOD_S - seconds[-1], 0))
    return np.array(seconds)


def _arguments(other: Vehicle, raw: bool) -> tuple[str, ...]:
    transport = f'image_transport:={"raw" if raw else "compressed"}'
    return *other.arguments, '-p', f'model:={DEMO_MODEL}', '-p', transport, '-p', 'device:=cpu'


def _plain(tape: Tape, raw: bool) -> Array:
    line = (
        sys.executable,
        '-m',
        'benchmarks.plain_node',
        googlenet(),
        'raw' if raw else 'compressed',
    )
    with (
        vehicle(raw) as other,
        subprocess.Popen([*line, '--ros-args', *other.arguments]) as process,
    ):
        other.meet(tape)
        other.wait(0.3)
        seconds = other.play(
            Tape(tape.dive, tape.frames, [e for e in tape.events if e[1] == 'image'][:60])
        )
        process.terminate()
    return np.array([*seconds.values()])


def _ours(tape: Tape, raw: bool) -> tuple[Array, Pose]:
    with vehicle(raw) as other, estimator_process(*_arguments(other, raw)):
        other.meet(tape)
        other.wait(1.2)
        seconds = other.play(tape)
        return np.array([*seconds.values()]), Pose.stack([other.pose(n) for n in seconds])


def _without_ros(tape: Tape) -> tuple[dict[str, float], Pose]:
    """Return each stage's median ms, paced, and the poses with the network on every frame."""
    estimator, everywhere = (Estimator(Model.load(DEMO_MODEL), device='cpu') for _ in range(2))
    spent = defaultdict[str, float](float)
    rows = []
    stamps = tape.dive.truth.stamp_ns

    def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any, **options: Any) -> Any:
            started = time.perf_counter()
            result = function(*arguments, **options)
            spent[stage] += time.perf_counter() - started
            return result

        return run

    inputs = list(zip(stamps.tolist(), tape.frames, tape.dive.imu().arrivals(stamps), strict=True))
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        for stage, (owner, name) in (
            (s, place) for s, places in _STAGES.items() for place in places
        ):
            stack.enter_context(mock.patch.object(owner, name, timed(stage, getattr(owner, name))))
        for stamp_ns, frame, samples in inputs[:45]:
            for sample in samples:
                estimator.add_imu(*sample)
            spent.clear()
            estimator.add_image(stamp_ns, frame)
            rows.append([spent[stage] for stage in _STAGES])
            estimator.prepare()
            time.sleep(_PERIOD_S - 0.005)
    fused = []
    for stamp_ns, frame, samples in inputs:
        for sample in samples:
            everywhere.add_imu(*sample)
        fused.append(everywhere.add_measurement(stamp_ns, everywhere.see(frame)).fused)
    medians = 1e3 * np.median(rows[_WARM:], 0)
    return dict(zip(_STAGES, medians, strict=True)), Answers.of(fused).poses


def _start_s(tape: Tape) -> float:
    with vehicle(raw=False) as other:
        started = time.perf_counter()
        with estimator_process(*_arguments(other, raw=False)):
            other.meet(tape)
            return min(other.received.values())[0] - started


def _footprint(targets: Targets, tape: Tape) -> None:
    starts = sorted(_start_s(tape) for _ in range(5))
    targets.at_most('first pose after start, median of five, s', starts[2], 2)
    targets.note('first pose after start, at worst, s', starts[-1])
    with vehicle(raw=False) as other, estimator_process(*_arguments(other, raw=False)) as process:
        other.meet(tape)
        for name in ('poses', 'poses and odometry'):
            other.wait(1.2)
            before = usage(process.pid)[0]
            started = time.perf_counter()
            other.play(tape)
            after, megabytes = usage(process.pid)
            share = 100 * (after - before) / (time.perf_counter() - started)
            targets.at_most(f'720p, 200 Hz IMU, {name} read: % of a core', share, 25)
            other.read_odometry()
        targets.note('odometry messages a second', other.odometries / tape.dive.settings.seconds)
        targets.at_most('resident MB', megabytes, 300)


def main(
    widths: tuple[int, ...] = (640, 1280, 1920),
    seconds: float = 10,
    seed: int = 52,
    roomy: bool = False,
) -> None:
    """Time each size, as JPEG and raw, with a 50 Hz IMU; then the node's use of CPU and memory.

    With --roomy, only raw images, and with the Fast DDS profile for large ones.
    """
    isolate()
    if roomy:
        os.environ['FASTDDS_DEFAULT_PROFILES_FILE'] = 'config/fastdds_large_images.xml'
    googlenet()
    targets = Targets()
    threads = cv2.getNumThreads()
    table = [['Median ms', 'bare', 'plain node', 'ours', 'ours, 99%', *_STAGES, 'ROS and the rest']]
    for width, raw in ((width, raw) for width in widths for raw in (False, True)[roomy:]):
        tape = Tape.of(DiveSettings(seconds=seconds, seed=seed, width=width), raw)
        name = f'{width * 9 // 16}p {"raw" if raw else "JPEG"}'
        cv2.setNumThreads(threads)
        bare, plain = (1e3 * np.median(each[_WARM:]) for each in (_bare(tape), _plain(tape, raw)))
        cv2.setNumThreads(1)
        (taken, poses) = _ours(tape, raw)
        (stages, slow_poses) = _without_ros(tape)
        median, tail = 1e3 * np.quantile(taken[_WARM:], [0.5, 0.99], method='inverted_cdf')
        parts = [stages[stage] for stage in _STAGES]
        table.append(
            [
                name,
                *(f'{ms:.1f}' for ms in (bare, plain, median, tail, *parts, median - sum(parts))),
            ]
        )
        targets.at_most(f'{name}: median ms', median, (bare if name == '360p JPEG' else plain) / 2)
        targets.at_most(f'{name}: 99th percentile ms', tail, 3 * median)
        errors = [np.nanmedian(p.distance(tape.dive.truth.poses), 1) for p in (poses, slow_poses)]
        targets.at_most(
            f'{name}: error, over that without tracking', max(errors[0] / errors[1]), 1.05
        )
    if not roomy:
        fast_imu = DiveSettings(seconds=seconds, seed=seed, width=1280, imu_hz=200)
        _footprint(targets, Tape.of(fast_imu, False))
    print(as_text(table), end='\n\n')
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
