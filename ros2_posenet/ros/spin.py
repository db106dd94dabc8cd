"""Serves a node until ROS is shut down."""

from rclpy.experimental import EventsExecutor
from rclpy.node import Node

_TIMEOUT_S = 0.5


def spin(node: Node) -> None:
    """The default executor rebuilds its wait set for each message, which is costly for an IMU."""
    executor = EventsExecutor(context=node.context)
    executor.add_node(node)
    while node.context.ok():
        # Without a timeout, as in executor.spin(), Kilted's wheels never call back.
        executor.spin_once(timeout_sec=_TIMEOUT_S)
