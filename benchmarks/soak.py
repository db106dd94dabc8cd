"""The node through a long run with faults: python -m benchmarks.soak"""

import math

import cv2
import numpy as np
import tyro
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo

from benchmarks.common import Targets
from benchmarks.vehicle import SETTLE_S, Event, Tape, TapePlayer, tape_player, usage
from ros2_posenet.evaluation.metrics import WRONG_DEG, WRONG_MM
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.model.valve_model import DEMO_MODEL
from ros2_posenet.ros import messages
from ros2_posenet.ros.isolation import isolate
from ros2_posenet.ros.vehicle import estimator_process
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.progress import progress

_FAULTY_SHARE = 0.02  # Of all messages.
_IMU_GAP_NS = 2 * 10**9
_ANSWER_S = 0.1  # How long to wait for a sound frame's pose.
_FAULTY_ANSWER_S = 0.02  # A damaged frame may get none.
_MAX_GROWTH_PERCENT = 5


def _fault(rng: np.random.Generator, topic: str, stamp_ns: int, frame: Frame) -> bytes:
    header = messages.header(stamp_ns, 'camera_optical')
    if topic == 'camera_info':
        return serialize_message(CameraInfo(header=header))
    if topic == 'imu':
        reading = np.full(3, rng.choice([np.nan, np.inf, 1e30]))
        return serialize_message(messages.imu(header, reading, reading))
    damaged = [
        Frame(frame.data[:0], frame.layout),
        Frame(frame.data[: len(frame.data) // 2], frame.layout),
        Frame(rng.integers(0, 256, 5000, np.uint8), Layout('webp')),
        _jpeg(np.zeros((360, 640, 3), np.uint8)),
        _jpeg(rng.integers(0, 256, (*rng.integers(8, 200, 2), 3), np.uint8)),
        _jpeg(frame.decode(2)),
    ]
    return serialize_message(messages.image(header, damaged[rng.integers(len(damaged))]))


def _jpeg(image: Array) -> Frame:
    return Frame(cv2.imencode('.jpg', image)[1].ravel(), Layout('jpeg'))


def _play_with_faults(player: TapePlayer, tape: Tape, rng: np.random.Generator) -> int:
    """Play once, as fast as poses come back. Return the time at which the IMU's gap starts."""
    stamps = tape.dive.truth.stamp_ns
    frame_at = dict(zip(stamps.tolist(), tape.frames, strict=True))
    gap_ns = rng.choice(stamps)
    player.received_at.clear()
    for stamp_ns, topic, serialized in tape.events:
        if topic == 'imu' and 0 < stamp_ns - gap_ns < _IMU_GAP_NS:
            continue
        faulty = rng.random() < _FAULTY_SHARE
        if faulty:
            serialized = _fault(rng, topic, stamp_ns, frame_at.get(stamp_ns, tape.frames[0]))
        player.publish(Event(stamp_ns, topic, serialized))
        if topic == 'image':
            player.wait_for_pose(stamp_ns, _FAULTY_ANSWER_S if faulty else _ANSWER_S)
    return gap_ns


def _wrong_stamps(player: TapePlayer, tape: Tape) -> set[int]:
    """A pose with a stamp that no frame had is wrong too."""
    truth = tape.dive.truth
    poses = Pose.stack([player.pose(stamp_ns) for stamp_ns in truth.stamp_ns.tolist()])
    metres, degrees = poses.distance(truth.poses)
    right = truth.stamp_ns[(metres <= WRONG_MM / 1e3) & (degrees <= WRONG_DEG)]
    return set(player.received_at) - set(right.tolist())


def main(frames: int = 100_000) -> None:
    """Loop a dive as fast as poses come back. Time rewinds at each loop, and the IMU has gaps."""
    isolate()
    tape = Tape.of(DiveSettings(seconds=80, seed=61))
    rng = np.random.default_rng(0)
    parameters = {'model': DEMO_MODEL, 'image_transport': 'compressed'}
    megabytes = []
    published = 0
    wrong = 0
    with (
        tape_player(tape) as player,
        estimator_process(*player.ros_args, '--log-level', 'error', **parameters) as process,
    ):
        player.read_odometry()
        player.handshake()
        player.wait(SETTLE_S)  # A late answer to those frames would count as a wrong pose.
        for _ in progress(range(math.ceil(frames / len(tape.frames))), 'Looping'):
            gap_ns = _play_with_faults(player, tape, rng)
            if process.poll() is not None:
                raise SystemExit('The node ended.')
            published += len(player.received_at)
            for stamp_ns in _wrong_stamps(player, tape):
                wrong += 1
                row = player.pose(stamp_ns).row()
                print(f'Wrong at {stamp_ns}, with the gap at {gap_ns}: {row}')
            megabytes.append(usage(process.pid).megabytes)
        player.wait(SETTLE_S)  # For the next diagnostics.
    targets = Targets()
    targets.at_least('frames that the node took', int(player.diagnostics['images']), frames)
    targets.note('poses', published)
    targets.at_most('wrong or NaN poses', wrong, 0)
    settled = megabytes[len(megabytes) // 20]
    targets.note('MB after the first twentieth', settled)
    growth = 100 * (max(megabytes) / settled - 1)
    targets.at_most('most MB after that, % more', growth, _MAX_GROWTH_PERCENT)
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
