"""The other end of a node's topics. Messages are serialised beforehand, to cost what C++ would."""

import itertools
import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu

from benchmarks.dives import frames_of
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.ros import messages
from ros2_posenet.ros.parameters import ros_context
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sim.dive import Dive
from ros2_posenet.sim.render import make_camera
from ros2_posenet.sim.settings import DiveSettings

_NUMBERS = itertools.count()


@dataclass(frozen=True, eq=False)
class Tape:
    """A dive as messages: stamp, topic and bytes, in order of time."""

    dive: Dive
    frames: list[Frame]
    events: list[tuple[int, str, bytes]]

    @staticmethod
    def of(settings: DiveSettings, raw: bool) -> Tape:
        dive = Dive(settings)
        frames = [Frame(jpeg, Layout('jpeg')) for jpeg in frames_of(settings)]
        frames = [Frame.from_bgr(frame.decode()) for frame in frames] if raw else frames
        camera = make_camera(settings.image_width)
        imu = dive.imu()
        stamps = dive.truth.stamp_ns.tolist()
        events = [
            (
                stamp_ns,
                'imu',
                serialize_message(
                    messages.imu(messages.header(stamp_ns, 'base_link'), gyro, accel)
                ),
            )
            for stamp_ns, gyro, accel in zip(
                imu.stamp_ns.tolist(), imu.gyro, imu.accel, strict=True
            )
            if stamps[0] - 2e8 < stamp_ns <= stamps[-1]
        ]
        for stamp_ns, frame in zip(stamps, frames, strict=True):
            head = messages.header(stamp_ns, 'camera_optical')
            events.append(
                (stamp_ns, 'camera_info', serialize_message(messages.camera_info(head, camera)))
            )
            events.append((stamp_ns, 'image', serialize_message(messages.image(head, frame))))
        return Tape(dive, frames, sorted(events, key=lambda event: event[0]))


class Vehicle:
    def __init__(self, raw: bool) -> None:
        self.node = node = Node('vehicle', namespace=f'/bench_{os.getpid()}_{next(_NUMBERS)}')
        self.arguments = '-r', f'__ns:={node.get_namespace()}'
        self.received: dict[int, tuple[float, bytes]] = {}  # By stamp.
        self.status: dict[str, str] = {}
        self.odometries = 0
        image = (Image, 'image') if raw else (CompressedImage, 'image/compressed')
        hasty = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
        self.publishers = {
            'image': node.create_publisher(*image, 5),
            'camera_info': node.create_publisher(CameraInfo, 'camera_info', 5),
            'imu': node.create_publisher(Imu, 'imu', hasty),
        }
        node.create_subscription(PoseStamped, 'valve/pose', self._on_pose, 50, raw=True)
        node.create_subscription(DiagnosticArray, '/diagnostics', self._on_status, 5)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)

    def _on_pose(self, raw: bytes) -> None:
        sec, nanosec = struct.unpack_from('<iI', raw, 4)
        self.received[sec * 10**9 + nanosec] = time.perf_counter(), raw

    def _on_status(self, msg: Any) -> None:
        self.status = {pair.key: pair.value for pair in msg.status[0].values}

    def _on_odometry(self, raw: bytes) -> None:
        self.odometries += 1

    def read_odometry(self) -> None:
        self.node.create_subscription(Odometry, 'vehicle/odometry', self._on_odometry, 50, raw=True)

    def pose(self, stamp_ns: int) -> Pose:
        if stamp_ns not in self.received:
            return Pose.missing()
        return messages.read_pose(deserialize_message(self.received[stamp_ns][1], PoseStamped).pose)

    def wait(self, seconds: float, for_stamp: int | None = None) -> None:
        deadline = time.perf_counter() + seconds
        while (left := deadline - time.perf_counter()) > 0 and for_stamp not in self.received:
            self._executor.spin_once(timeout_sec=left)

    def meet(self, tape: Tape) -> None:
        """Send the first frames, dated long before the dive, until a pose comes back."""
        some = [raw for _, topic, raw in tape.events if topic != 'imu'][:20]
        some = [raw[:4] + struct.pack('<i', 1) + raw[8:] for raw in some]
        for info, image in itertools.islice(
            itertools.cycle(zip(some[::2], some[1::2], strict=True)), 450
        ):
            self.publishers['camera_info'].publish(info)
            self.publishers['image'].publish(image)
            self.wait(1 / 15)
            if self.received:
                return
        raise SystemExit('No pose came back in 30 s.')

    def play(self, tape: Tape) -> dict[int, float]:
        """Play in real time, and return the seconds from each image to its pose."""
        self.received.clear()
        sent = {}
        first_ns = tape.events[0][0]
        started = time.perf_counter()
        for stamp_ns, topic, raw in tape.events:
            self.wait(started + (stamp_ns - first_ns) / 1e9 - time.perf_counter())
            if topic == 'image':
                sent[stamp_ns] = time.perf_counter()
            self.publishers[topic].publish(raw)
        self.wait(0.2)
        return {n: self.received.get(n, (float('inf'),))[0] - at for n, at in sent.items()}


@contextmanager
def vehicle(raw: bool) -> Iterator[Vehicle]:
    with ros_context(handle_signals=False):
        yield (made := Vehicle(raw))
        made.node.destroy_node()


def usage(pid: int) -> tuple[float, float]:
    """Return a process's seconds on a CPU so far, and its resident megabytes."""
    fields = Path(f'/proc/{pid}/stat').read_text().rpartition(')')[2].split()
    ticks = int(fields[11]) + int(fields[12])
    pages = int(fields[21])
    return ticks / os.sysconf('SC_CLK_TCK'), pages * os.sysconf('SC_PAGE_SIZE') / 1e6
