"""Serves a node's subscriptions at once, and the rest of it twenty times a second.

For each message, rclpy's executor builds a wait set of every timer, service and QoS event. With a
200 Hz IMU that alone takes a tenth of a core. This waits as rclpy.wait_for_message does.
"""

import time

from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node

from ros2_posenet.ros.inbox import take_one

_TURN_NS = 50_000_000


def spin(node: Node) -> None:
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    while node.context.ok():
        executor.spin_once(timeout_sec=0)  # Only here are subscriptions made or destroyed.
        _serve_subscriptions(node, time.monotonic_ns() + _TURN_NS)


def _serve_subscriptions(node: Node, until_ns: int) -> None:
    if not (subscriptions := list(node.subscriptions)):
        time.sleep(_TURN_NS / 1e9)
        return
    wait_set = rclpy_implementation.WaitSet(len(subscriptions), 0, 0, 0, 0, 0, node.context.handle)
    while (left_ns := until_ns - time.monotonic_ns()) > 0:
        wait_set.clear_entities()
        for subscription in subscriptions:
            wait_set.add_subscription(subscription.handle)
        wait_set.wait(left_ns)
        for number, subscription in enumerate(subscriptions):
            if wait_set.is_ready('subscription', number) and (msg := take_one(subscription)):
                subscription.callback(msg)
    wait_set.destroy_when_not_in_use()
