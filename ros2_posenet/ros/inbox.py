"""Subscriptions that copy as little as they can, and can be read out of turn."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile
from rosbags.typesys import Stores, get_typestore


@cache
def _deserialiser(name: str) -> Callable[[bytes], Any]:
    store = get_typestore(Stores.ROS2_JAZZY)
    store.get_msgdef(name)  # Compiles it now, not at the first message.
    return lambda raw: store.deserialize_cdr(raw, name)


class Inbox:
    """For sensor_msgs. rclpy would copy an image three times; rosbags reads it where it lies."""

    def __init__(
        self,
        node: Node,
        kind: type,
        topic: str,
        qos: QoSProfile,
        callback: Callable[[list[Any]], None],
    ) -> None:
        """The callback gets all that is waiting. An executor gives one message a turn."""
        self._callback, self._read = callback, _deserialiser(f'sensor_msgs/msg/{kind.__name__}')
        self.subscription = node.create_subscription(kind, topic, self._on_raw, qos, raw=True)
        self.topic: str = self.subscription.topic_name

    def _on_raw(self, raw: bytes) -> None:
        self._callback([self._read(raw), *self.take()])

    def take(self) -> list[Any]:
        """Return what is waiting, without calling back."""
        subscription, msgs = self.subscription, list[Any]()
        with subscription.handle:
            while len(msgs) < subscription.qos_profile.depth:
                if (taken := subscription.handle.take_message(subscription.msg_type, True)) is None:
                    break
                msgs.append(self._read(taken[0]))
        return msgs
