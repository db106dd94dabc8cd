"""Subscriptions that copy as little as they can, and can be read out of turn."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription
from rosbags.typesys import Stores, get_typestore

_STORE = get_typestore(Stores.ROS2_LYRICAL)


def take_one(subscription: Subscription) -> Any:
    """Return the next waiting message, or None, without an executor."""
    with subscription.handle:
        taken = subscription.handle.take_message(subscription.msg_type, subscription.raw)
    return taken and taken[0]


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
        """The callback gets all that is waiting. An executor gives one message a turn."""
        self._callback = callback
        self._kind = f'sensor_msgs/msg/{kind.__name__}'
        _STORE.get_msgdef(self._kind)  # Compiles it now, not at the first message.
        self.subscription = node.create_subscription(kind, topic, self._on_raw, qos, raw=True)
        self.topic: str = self.subscription.topic_name
        self._depth = qos.depth

    def _on_raw(self, raw: bytes) -> None:
        self._callback([_STORE.deserialize_cdr(raw, self._kind), *self.take()])

    def take(self) -> list[Any]:
        """Return what is waiting, without calling back."""
        waiting = islice(iter(lambda: take_one(self.subscription), None), self._depth)
        return [_STORE.deserialize_cdr(raw, self._kind) for raw in waiting]
