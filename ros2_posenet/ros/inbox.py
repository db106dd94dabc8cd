"""Subscriptions that copy as little as they can, and can be read out of turn."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile

from ros2_posenet.ros import cdr


class Inbox:
    """For sensor_msgs. rclpy would copy an image into a message; rosbags reads it where it lies."""

    def __init__(
        self,
        node: Node,
        kind: type,
        topic: str,
        qos: QoSProfile,
        callback: Callable[[list[Any]], None],
    ) -> None:
        """The callback gets all that is waiting, where an executor would give it one message."""
        self._callback = callback
        self._depth = qos.depth
        self._deserialize = cdr.deserializer(f'sensor_msgs/msg/{kind.__name__}')
        self.subscription = node.create_subscription(kind, topic, self._on_raw, qos, raw=True)
        self.topic: str = self.subscription.topic_name

    def take(self) -> list[Any]:
        """Return what is waiting, without calling back."""
        waiting = islice(iter(self._take_raw, None), self._depth)
        return [self._deserialize(raw) for raw in waiting]

    def _on_raw(self, raw: bytes) -> None:
        self._callback([self._deserialize(raw), *self.take()])

    def _take_raw(self) -> bytes | None:
        """rclpy has no public call for this. Its own wait_for_message does the same."""
        subscription = self.subscription
        with subscription.handle:
            taken = subscription.handle.take_message(subscription.msg_type, subscription.raw)
        return taken[0] if taken else None
