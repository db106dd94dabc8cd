"""The node through a long run with faults: python -m benchmarks.soak"""

import cv2
import numpy as np
import tyro
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo

from benchmarks.common import Targets
from benchmarks.vehicle import Tape, usage, vehicle
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.model.valve_model import DEMO_MODEL
from ros2_posenet.ros import messages
from ros2_posenet.ros.isolation import isolate
from ros2_posenet.ros.live_demo import estimator_process
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.progress import progress

_FAULTY = 0.02  # Of all messages.


def _fault(rng: np.random.Generator, topic: str, stamp_ns: int, frame: Frame) -> bytes:
    head = messages.header(stamp_ns, 'camera_optical')
    if topic == 'camera_info':
        return serialize_message(CameraInfo(header=head))
    if topic == 'imu':
        reading = np.full(3, rng.choice([np.nan, np.inf, 1e30]))
        return serialize_message(messages.imu(head, reading, reading))
    damaged = [
        Frame(frame.data[:0], frame.layout),
        Frame(frame.data[: len(frame.data) // 2], frame.layout),
        Frame(rng.integers(0, 256, 5000, np.uint8), Layout('webp')),
        _jpeg(np.zeros((360, 640, 3), np.uint8)),
        _jpeg(rng.integers(0, 256, (*rng.integers(8, 200, 2), 3), np.uint8)),
        _jpeg(frame.decode(2)),
    ]
    return serialize_message(messages.image(head, damaged[rng.integers(len(damaged))]))


def _jpeg(image: Array) -> Frame:
    return Frame(cv2.imencode('.jpg', image)[1].ravel(), Layout('jpeg'))


def main(frames: int = 100_000) -> None:
    """Loop a dive as fast as poses come back. Time rewinds at each loop, and the IMU has gaps."""
    isolate()
    tape = Tape.of(DiveSettings(seconds=80, seed=61), raw=False)
    rng = np.random.default_rng(0)
    truth = tape.dive.truth
    frame_at = dict(zip(tape.dive.truth.stamp_ns.tolist(), tape.frames, strict=True))
    options = (
        '-p',
        f'model:={DEMO_MODEL}',
        '-p',
        'image_transport:=compressed',
        '--log-level',
        'error',
    )
    megabytes = []
    published = 0
    wrong = 0
    with vehicle(raw=False) as other, estimator_process(*other.arguments, *options) as process:
        other.read_odometry()
        other.meet(tape)
        other.wait(1.2)  # A late answer to those frames would count as a wrong pose.
        for _ in progress(range(-(-frames // len(truth))), 'Looping'):
            other.received.clear()
            gap_ns = rng.choice(truth.stamp_ns)
            for stamp_ns, topic, raw in tape.events:
                if topic == 'imu' and 0 < stamp_ns - gap_ns < 2e9:
                    continue
                faulty = rng.random() < _FAULTY
                frame = frame_at.get(stamp_ns, tape.frames[0])
                other.publishers[topic].publish(
                    _fault(rng, topic, stamp_ns, frame) if faulty else raw
                )
                if topic == 'image':
                    other.wait(0.02 if faulty else 0.1, for_stamp=stamp_ns)
            if process.poll() is not None:
                raise SystemExit('The node ended.')
            poses = Pose.stack([other.pose(stamp_ns) for stamp_ns in frame_at])
            metres, degrees = poses.distance(truth.poses)
            published += len(other.received)
            sound = set(truth.stamp_ns[(metres <= 0.05) & (degrees <= 5)].tolist())
            for stamp_ns in set(other.received) - sound:
                wrong += 1
                print(
                    f'Wrong at {stamp_ns}, with the gap at {gap_ns}: {other.pose(stamp_ns).row()}'
                )
            megabytes.append(usage(process.pid)[1])
        other.wait(1.5)
    targets = Targets()
    settled = megabytes[len(megabytes) // 20]
    targets.at_least('frames that the node took', int(other.status['images']), frames)
    targets.note('poses', published)
    targets.at_most('wrong or NaN poses', wrong, 0)
    targets.note('MB after the first twentieth', settled)
    targets.at_most('most MB after that, % more', 100 * (max(megabytes) / settled - 1), 5)
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
