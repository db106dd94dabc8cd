"""Serves a node until SIGINT or SIGTERM."""

import signal

from rclpy.experimental import EventsExecutor
from rclpy.node import Node

_TIMEOUT_S = 0.1  # An idle node notices a signal within this time.


def spin(node: Node) -> None:
    """The default executor rebuilds its wait set for each message, which is costly for an IMU."""
    # rclpy's own handlers would shut ROS down under a running callback, whose publish then fails.
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    executor = EventsExecutor(context=node.context)
    executor.add_node(node)
    while node.context.ok() and not signals:
        # Without a timeout, as in executor.spin(), Kilted's wheels never call back.
        executor.spin_once(timeout_sec=_TIMEOUT_S)
