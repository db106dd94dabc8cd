"""Plays a dive to a node, and times it. Messages are serialised first, to cost what C++ would."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu

from benchmarks.dives import frames_of
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.ros import cdr, messages
from ros2_posenet.ros.settings import Transport
from ros2_posenet.ros.vehicle import Vehicle, private_node
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sim.dive import Dive
from ros2_posenet.sim.render import make_camera
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.stamps import to_ns

FRAME_PERIOD_S = 1 / 15
SETTLE_S = 1.2  # For late answers to pass, before anything is counted.
_IMU_LEAD_NS = 200_000_000  # The IMU starts this long before the camera.
_LAST_ANSWER_S = 0.2
_HANDSHAKE_FRAMES = 10
_HANDSHAKE_S = 30
_HANDSHAKE_NS = 10**9  # Long before any dive.
_CAMERA_DEPTH = 5
_QUEUE_DEPTH = 50


class Event(NamedTuple):
    stamp_ns: int
    topic: str
    serialized: bytes


@dataclass(frozen=True, eq=False)
class Tape:
    """A dive as messages, in order of time."""

    dive: Dive
    transport: Transport
    frames: list[Frame]
    events: list[Event]
    handshake: list[list[Event]]  # The first frames again, with earlier stamps.

    @staticmethod
    def of(settings: DiveSettings, transport: Transport = 'compressed') -> Tape:
        dive = Dive(settings)
        frames = [Frame(jpeg, Layout('jpeg')) for jpeg in frames_of(settings)]
        if transport == 'raw':
            frames = [Frame.from_bgr(frame.decode()) for frame in frames]
        camera = make_camera(settings.image_width)

        def camera_events(stamp_ns: int, frame: Frame) -> list[Event]:
            header = messages.header(stamp_ns, 'camera_optical')
            info = messages.camera_info(header, camera)
            return [
                Event(stamp_ns, 'camera_info', serialize_message(info)),
                Event(stamp_ns, 'image', serialize_message(messages.image(header, frame))),
            ]

        stamps = dive.truth.stamp_ns.tolist()
        events = list(_imu_events(dive, stamps[0] - _IMU_LEAD_NS, stamps[-1]))
        for stamp_ns, frame in zip(stamps, frames, strict=True):
            events += camera_events(stamp_ns, frame)
        events.sort(key=lambda event: event.stamp_ns)
        handshake = [
            camera_events(_HANDSHAKE_NS + stamp_ns - stamps[0], frame)
            for stamp_ns, frame in zip(stamps[:_HANDSHAKE_FRAMES], frames, strict=False)
        ]
        return Tape(dive, transport, frames, events, handshake)


def _imu_events(dive: Dive, after_ns: int, until_ns: int) -> Iterator[Event]:
    imu = dive.imu()
    for stamp_ns, gyro, accel in zip(imu.stamp_ns.tolist(), imu.gyro, imu.accel, strict=True):
        if after_ns < stamp_ns <= until_ns:
            msg = messages.imu(messages.header(stamp_ns, 'base_link'), gyro, accel)
            yield Event(stamp_ns, 'imu', serialize_message(msg))


class TapePlayer(Vehicle):
    def __init__(self, node: Node, tape: Tape) -> None:
        super().__init__(node)
        self._tape = tape
        self.received_at: dict[int, float] = {}
        """When each pose came, by its stamp."""
        self.diagnostics: dict[str, str] = {}
        self.odometries = 0
        self._poses: dict[int, Any] = {}
        self._deserialize_pose = cdr.deserializer('geometry_msgs/msg/PoseStamped')
        raw = tape.transport == 'raw'
        image = (Image, 'image') if raw else (CompressedImage, 'image/compressed')
        best_effort = QoSProfile(depth=_QUEUE_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._publishers = {
            'image': node.create_publisher(*image, _CAMERA_DEPTH),
            'camera_info': node.create_publisher(CameraInfo, 'camera_info', _CAMERA_DEPTH),
            'imu': node.create_publisher(Imu, 'imu', best_effort),
        }
        node.create_subscription(PoseStamped, 'valve/pose', self._on_pose, _QUEUE_DEPTH, raw=True)
        node.create_subscription(DiagnosticArray, '/diagnostics', self._on_report, _QUEUE_DEPTH)

    def _on_pose(self, serialized: bytes) -> None:
        now = time.perf_counter()
        msg = self._deserialize_pose(serialized)
        stamp_ns = to_ns(msg.header.stamp)
        self.received_at[stamp_ns] = now
        self._poses[stamp_ns] = msg.pose

    def _on_report(self, msg: DiagnosticArray) -> None:
        self.diagnostics = {pair.key: pair.value for pair in msg.status[0].values}

    def _on_odometry(self, serialized: bytes) -> None:
        self.odometries += 1

    def read_odometry(self) -> None:
        topic = 'vehicle/odometry'
        self.node.create_subscription(Odometry, topic, self._on_odometry, _QUEUE_DEPTH, raw=True)

    def pose(self, stamp_ns: int) -> Pose:
        if stamp_ns not in self.received_at:
            return Pose.missing()
        return messages.read_pose(self._poses[stamp_ns])

    def publish(self, event: Event) -> None:
        self._publishers[event.topic].publish(event.serialized)

    def wait_for_pose(self, stamp_ns: int, seconds: float) -> None:
        self.wait(seconds, until=lambda: stamp_ns in self.received_at)

    def handshake(self) -> None:
        """Send the first frames until a pose comes back."""
        for events in islice(cycle(self._tape.handshake), round(_HANDSHAKE_S / FRAME_PERIOD_S)):
            for event in events:
                self.publish(event)
            if self.wait(FRAME_PERIOD_S, until=lambda: self.received_at):
                return
        raise SystemExit(f'No pose came back in {_HANDSHAKE_S} s.')

    def play(self) -> dict[int, float]:
        """Play in real time. Return the seconds from each image to its pose, by stamp."""
        self.received_at.clear()
        sent_at = {}
        first_ns = self._tape.events[0].stamp_ns
        started_at = time.perf_counter()
        for event in self._tape.events:
            due_at = started_at + (event.stamp_ns - first_ns) / 1e9
            self.wait(due_at - time.perf_counter())
            if event.topic == 'image':
                sent_at[event.stamp_ns] = time.perf_counter()
            self.publish(event)
        self.wait(_LAST_ANSWER_S)
        return {
            stamp_ns: self.received_at.get(stamp_ns, math.inf) - at
            for stamp_ns, at in sent_at.items()
        }


@contextmanager
def tape_player(tape: Tape) -> Iterator[TapePlayer]:
    with private_node('bench') as node:
        yield TapePlayer(node, tape)


class Usage(NamedTuple):
    cpu_s: float
    megabytes: float


def usage(pid: int) -> Usage:
    """Return a process's time on a CPU so far, and its resident memory."""
    fields = Path(f'/proc/{pid}/stat').read_text().rpartition(')')[2].split()
    user_ticks = int(fields[11])
    system_ticks = int(fields[12])
    pages = int(fields[21])
    cpu_s = (user_ticks + system_ticks) / os.sysconf('SC_CLK_TCK')
    return Usage(cpu_s, pages * os.sysconf('SC_PAGE_SIZE') / 1e6)
