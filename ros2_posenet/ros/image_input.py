"""The subscription to the camera: which topic, which reliability, and why it may be silent."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image

from ros2_posenet.ros.inbox import Inbox
from ros2_posenet.ros.settings import Reliability, Transport
from ros2_posenet.sensors.images import Frame
from ros2_posenet.sensors.video import Unpacker

_RELIABLE = ReliabilityPolicy.RELIABLE
_BEST_EFFORT = ReliabilityPolicy.BEST_EFFORT
_MATCH_PERIOD_S = 0.25  # How often `auto` looks at what silent publishers offer.
_QUEUE_DEPTH = 8


class ImageInput:
    """Hands on the newest image, and counts those that it passes over.

    Best effort hears every publisher. But Fast DDS drops nearly all best-effort messages over
    0.5 MB, so `auto` turns reliable for raw images once all their publishers offer that.
    """

    def __init__(
        self,
        node: Node,
        transport: Transport,
        reliability: Reliability,
        callback: Callable[[Any, Frame, float], None],
    ) -> None:
        """The callback gets a header, its frame, and the steady time at which that arrived."""
        self._node = node
        self._callback = callback
        self._heard = False
        self._unpacker: Unpacker[Any] = Unpacker()
        self.received = 0
        self.dropped = 0
        self._compressed = transport == 'compressed'
        self._kind = CompressedImage if self._compressed else Image
        self._name = 'image'
        if self._compressed:  # Resolved first, so that remapping `image` moves this one too.
            self._name = f'{node.resolve_topic_name("image")}/compressed'
        self._policy = _RELIABLE if reliability == 'reliable' else _BEST_EFFORT
        self._inbox = self._subscribe()
        self.topic = self._inbox.topic
        if reliability == 'auto' and not self._compressed:
            clock = Clock(clock_type=ClockType.STEADY_TIME)
            node.create_timer(_MATCH_PERIOD_S, self._match_publishers, clock=clock)

    def _subscribe(self) -> Inbox:
        qos = QoSProfile(depth=_QUEUE_DEPTH, reliability=self._policy)
        return Inbox(self._node, self._kind, self._name, qos, self._on_images)

    def _on_images(self, msgs: list[Any]) -> None:
        arrived_at = time.monotonic()
        self._heard = True
        # Video needs every packet, even of the frames that are passed over.
        frames = [pair for msg in msgs for pair in self._unpacker.add(msg, msg.header)]
        if not frames:
            return
        self.received += len(frames)
        self.dropped += len(frames) - 1
        header, newest = frames[-1]
        self._callback(header, newest, arrived_at)

    def _offered(self) -> set[ReliabilityPolicy]:
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        return {publisher.qos_profile.reliability for publisher in publishers}

    def _match_publishers(self) -> None:
        heard = self._heard
        self._heard = False
        if heard or not (offered := self._offered()):
            return
        policy = _RELIABLE if offered == {_RELIABLE} else _BEST_EFFORT
        if policy != self._policy:
            old = self._inbox.subscription
            self._policy = policy
            self._inbox = self._subscribe()
            self._node.destroy_subscription(old)

    def explain_silence(self) -> str:
        topic = self.topic
        compressed = self._compressed
        kinds = {p.topic_type for p in self._node.get_publishers_info_by_topic(topic)}
        other = topic.removesuffix('/compressed') if compressed else f'{topic}/compressed'
        if not kinds and self._node.count_publishers(other):
            transport = 'raw' if compressed else 'compressed'
            return f'images are only on {other}; set image_transport:={transport}'
        if not kinds:
            return f'nothing publishes {topic}; start the camera, or remap image'
        if f'sensor_msgs/msg/{self._kind.__name__}' not in kinds:
            return f'{topic} is {min(kinds)}; check image and image_transport'
        if self._policy == _RELIABLE and self._offered() == {_BEST_EFFORT}:
            return f'QoS mismatch: {topic} is best effort; set reliability:=auto'
        if self._policy == _BEST_EFFORT:
            return (
                f'no images arrive on {topic}; check the camera. Fast DDS drops best-effort '
                'images over 0.5 MB: make both ends reliable, or send smaller, compressed ones'
            )
        return f'no images arrive on {topic}; check the camera'
