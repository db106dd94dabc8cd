"""From image published to pose received, at 15 Hz: python -m benchmarks.latency

Our node runs with refinement and fusion. Beside it runs the thesis's pipeline, bare and as a node.
"""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from subprocess import Popen
from typing import Any
from unittest import mock

import cv2
import numpy as np
import tyro
from threadpoolctl import threadpool_limits

from benchmarks.common import Targets, googlenet
from benchmarks.plain_node import Thesis
from benchmarks.vehicle import FRAME_PERIOD_S, SETTLE_S, Tape, TapePlayer, tape_player, usage
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.estimation.replay import Arrival, in_order, play
from ros2_posenet.fusion.fusion import Fusion
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.localization.localizer import Localizer
from ros2_posenet.localization.patch_refiner import PatchRefiner
from ros2_posenet.model.valve_model import DEMO_MODEL, Model
from ros2_posenet.reporting.page import as_text
from ros2_posenet.ros.isolation import isolate
from ros2_posenet.ros.settings import Transport
from ros2_posenet.ros.vehicle import estimator_process, module_process
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.arrays import Array

_WARM_UP_FRAMES = 10  # They start the filter, and are not counted.
_FRAMES_WITHOUT_ROS = 60
_STARTS = 5
_STAGES: dict[str, list[tuple[type, str]]] = {
    'decode': [(Localizer, 'decode')],
    'refine': [(PatchRefiner, 'refine')],
    'fuse': [(Fusion, 'predict_pose'), (Fusion, 'add_frame')],
}

# The targets.
_SHARE_OF_PEER = 0.5
_TAIL_OVER_MEDIAN = 3
_ERROR_OVER_UNTRACKED = 1.05
_FIRST_POSE_S = 2
_CORE_PERCENT = 25
_MEGABYTES = 300


def _quantile_ms(seconds: Array, share: float) -> float:
    """A frame without a pose took for ever, so nothing is interpolated."""
    return 1e3 * np.quantile(seconds[_WARM_UP_FRAMES:], share, method='inverted_cdf')


def _pace() -> None:
    """Sleep until a camera's next frame, as caches go cold between frames."""
    time.sleep(FRAME_PERIOD_S - time.perf_counter() % FRAME_PERIOD_S)


def _time_bare(tape: Tape) -> Array:
    thesis = Thesis(str(googlenet()))
    seconds = []
    for frame in tape.frames[:_FRAMES_WITHOUT_ROS]:
        started_at = time.perf_counter()
        thesis.pose(frame)
        seconds.append(time.perf_counter() - started_at)
        _pace()
    return np.array(seconds)


def _our_node(player: TapePlayer, tape: Tape) -> AbstractContextManager[Popen[bytes]]:
    return estimator_process(
        *player.ros_args, model=DEMO_MODEL, image_transport=tape.transport, device='cpu'
    )


def _plain_node(player: TapePlayer, tape: Tape) -> AbstractContextManager[Popen[bytes]]:
    arguments = str(googlenet()), tape.transport, '--ros-args', *player.ros_args
    return module_process('benchmarks.plain_node', *arguments)


def _time_node(
    tape: Tape, start: Callable[[TapePlayer, Tape], AbstractContextManager[object]]
) -> tuple[Array, TapePlayer]:
    """Return each frame's latency in seconds, and the player, which holds the poses."""
    with tape_player(tape) as player, start(player, tape):
        player.handshake()
        player.wait(SETTLE_S)
        seconds = player.play()
    return np.array([*seconds.values()]), player


def _arrivals(tape: Tape) -> list[Arrival]:
    images = ((frame, None) for frame in tape.frames)
    return list(in_order(tape.dive.imu(), tape.dive.truth.stamp_ns, images))


def _time_stages(tape: Tape) -> Array:
    """Return the median ms that each of _STAGES adds to a pose's latency, without ROS."""
    estimator = Estimator(Model.load(DEMO_MODEL), device='cpu')
    spent_s = np.zeros(len(_STAGES))

    def timed(stage: int, function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any, **options: Any) -> Any:
            started_at = time.perf_counter()
            result = function(*arguments, **options)
            spent_s[stage] += time.perf_counter() - started_at
            return result

        return run

    rows = []
    with threadpool_limits(1), ExitStack() as patches:
        for stage, methods in enumerate(_STAGES.values()):
            for owner, name in methods:
                wrapper = timed(stage, getattr(owner, name))
                patches.enter_context(mock.patch.object(owner, name, wrapper))
        for _ in play(estimator, _arrivals(tape)[:_FRAMES_WITHOUT_ROS]):
            rows.append(spent_s.copy())
            estimator.prepare()  # The node does this after it has published.
            spent_s[:] = 0
            _pace()
    return 1e3 * np.median(rows[_WARM_UP_FRAMES:], 0)


def _untracked_poses(tape: Tape) -> Pose:
    """Return the fused poses with the network on every frame, which `play` would spare."""
    estimator = Estimator(Model.load(DEMO_MODEL), device='cpu')
    fused = []
    for arrival in _arrivals(tape):
        for stamp_ns, sample in arrival.samples:
            estimator.add_imu(stamp_ns, sample)
        measured = estimator.see(arrival.frame)
        fused.append(estimator.add_measurement(arrival.stamp_ns, measured).fused)
    return Answers.of(fused).poses


def _row(targets: Targets, tape: Tape) -> list[str]:
    _, height = tape.frames[0].size
    name = f'{height}p {"raw" if tape.transport == "raw" else "JPEG"}'
    threads = cv2.getNumThreads()
    bare_ms = _quantile_ms(_time_bare(tape), 0.5)
    plain_seconds, _ = _time_node(tape, _plain_node)
    plain_ms = _quantile_ms(plain_seconds, 0.5)
    seconds, player = _time_node(tape, _our_node)
    median_ms = _quantile_ms(seconds, 0.5)
    tail_ms = _quantile_ms(seconds, 0.99)
    cv2.setNumThreads(1)  # As in the node.
    stages_ms = _time_stages(tape)
    cv2.setNumThreads(threads)

    peer_ms = bare_ms if name == '360p JPEG' else plain_ms
    targets.at_most(f'{name}: median ms', median_ms, _SHARE_OF_PEER * peer_ms)
    targets.at_most(f'{name}: 99th percentile ms', tail_ms, _TAIL_OVER_MEDIAN * median_ms)
    truth = tape.dive.truth
    poses = Pose.stack([player.pose(stamp_ns) for stamp_ns in truth.stamp_ns.tolist()])
    errors = np.nanmedian(poses.distance(truth.poses), 1)
    untracked_errors = np.nanmedian(_untracked_poses(tape).distance(truth.poses), 1)
    ratio = max(errors / untracked_errors)
    targets.at_most(f'{name}: error, over that without tracking', ratio, _ERROR_OVER_UNTRACKED)

    rest_ms = median_ms - stages_ms.sum()
    figures = bare_ms, plain_ms, median_ms, tail_ms, *stages_ms, rest_ms
    return [name, *(f'{ms:.1f}' for ms in figures)]


def _first_pose_s(tape: Tape) -> float:
    with tape_player(tape) as player:
        started_at = time.perf_counter()
        with _our_node(player, tape):
            player.handshake()
    return min(player.received_at.values()) - started_at


def _core_percent(player: TapePlayer, pid: int) -> float:
    player.wait(SETTLE_S)
    before = usage(pid)
    started_at = time.perf_counter()
    player.play()
    return 100 * (usage(pid).cpu_s - before.cpu_s) / (time.perf_counter() - started_at)


def _footprint(targets: Targets, tape: Tape) -> None:
    starts = [_first_pose_s(tape) for _ in range(_STARTS)]
    median_s = float(np.median(starts))
    targets.at_most(f'first pose after start, median of {_STARTS}, s', median_s, _FIRST_POSE_S)
    targets.note('first pose after start, at worst, s', max(starts))
    with tape_player(tape) as player, _our_node(player, tape) as process:
        player.handshake()
        percent = _core_percent(player, process.pid)
        targets.at_most('720p, 200 Hz IMU, poses read: % of a core', percent, _CORE_PERCENT)
        player.read_odometry()
        percent = _core_percent(player, process.pid)
        targets.at_most('the same, odometry read too: % of a core', percent, _CORE_PERCENT)
        targets.note('odometry messages a second', player.odometries / tape.dive.settings.seconds)
        targets.at_most('resident MB', usage(process.pid).megabytes, _MEGABYTES)


def main(
    widths: tuple[int, ...] = (640, 1280, 1920),
    transports: tuple[Transport, ...] = ('compressed', 'raw'),
    footprint: bool = True,
    seconds: float = 10,
    seed: int = 52,
    roomy: bool = False,
) -> None:
    """Time each size of image with a 50 Hz IMU, and then the node's use of CPU and memory.

    Args:
        widths: Of the images, in pixels.
        transports: compressed sends JPEG.
        footprint: Whether to measure the start, the CPU and the memory.
        seconds: Of each dive.
        seed: Of the dives.
        roomy: Only raw images, and with the Fast DDS profile for large ones in every process.
    """
    isolate()
    if roomy:
        os.environ['FASTDDS_DEFAULT_PROFILES_FILE'] = 'config/fastdds_large_images.xml'
        transports = ('raw',)
        footprint = False
    targets = Targets()
    table = [['Median ms', 'bare', 'plain node', 'ours', 'ours, 99%', *_STAGES, 'ROS and the rest']]
    for width in widths:
        settings = DiveSettings(seconds=seconds, seed=seed, width=width)
        table += [_row(targets, Tape.of(settings, transport)) for transport in transports]
    if footprint:
        fast_imu = DiveSettings(seconds=seconds, seed=seed, width=1280, imu_hz=200)
        _footprint(targets, Tape.of(fast_imu))
    print(as_text(table), end='\n\n')
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
