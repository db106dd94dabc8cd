"""The demo over DDS: for a node that is started here, or one that the launch file starts."""

import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from rclpy.node import Node

from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.ros import messages
from ros2_posenet.ros.isolation import isolate
from ros2_posenet.ros.parameters import ros_context
from ros2_posenet.ros.player import Player
from ros2_posenet.ros.vehicle import estimator_process, private_node
from ros2_posenet.util.errors import PoseNetError
from ros2_posenet.util.stamps import to_ns

_START_S = 120.0  # For the node to answer its first image.
_RESEND_S = 0.2
_HANDSHAKE_NS = 1  # The stamp of that image: long before any dive.
_LAST_ANSWER_S = 10.0  # For the node to catch up at the end.
_QUEUE_DEPTH = 1000


def ask_node(data: LabelledSet, model: Path) -> list[Fix | Rejected]:
    """Play a set to the node, and return what came back for each frame."""
    isolate()
    stamps = data.capture_ns.tolist()
    last_ns = stamps[data.segments[0].stop - 1]
    with private_node('dive_player') as node:
        player = Player(node, data)
        poses = _collect(node, PoseStamped, 'valve/pose')
        covariances = _collect(node, PoseWithCovarianceStamped, 'valve/pose_with_covariance')
        statuses = _collect(node, DiagnosticArray, 'valve/status')  # Comes after an image's pose.
        options = {'model': model, 'image_transport': 'compressed'}
        with estimator_process(*player.ros_args, **options) as process:
            _handshake(player, process, statuses)
            player.play()
            player.wait(_LAST_ANSWER_S, until=lambda: last_ns in statuses)
    return [_as_fix(poses.get(stamp_ns), covariances.get(stamp_ns)) for stamp_ns in stamps]


def _collect(node: Node, kind: type, topic: str) -> dict[int, Any]:
    """Return a dictionary that fills with a topic's messages, by stamp."""
    received: dict[int, Any] = {}

    def keep(msg: Any) -> None:
        received[to_ns(msg.header.stamp)] = msg

    node.create_subscription(kind, topic, keep, _QUEUE_DEPTH)
    return received


def _handshake(player: Player, process: subprocess.Popen[bytes], statuses: dict[int, Any]) -> None:
    """Send the first frame until it is answered. Only that shows that DDS has joined both ways."""
    deadline = time.monotonic() + _START_S
    while not player.wait(_RESEND_S, until=lambda: statuses):
        if process.poll() is not None or time.monotonic() > deadline:
            raise PoseNetError(
                'pose_estimator did not come up. See its error above, or check that a '
                'firewall lets UDP through on loopback.'
            )
        if player.node.count_subscribers('image/compressed'):
            player.publish_frame(0, _HANDSHAKE_NS)


def _as_fix(
    stamped: PoseStamped | None, with_covariance: PoseWithCovarianceStamped | None
) -> Fix | Rejected:
    if stamped is None or with_covariance is None:
        return Rejected('no pose came back')
    covariance = np.reshape(with_covariance.pose.covariance, (6, 6))
    return Fix(messages.read_pose(stamped.pose), covariance)


def play_forever(data: LabelledSet) -> None:
    """Play a set again and again, with current stamps, until shut down."""
    with ros_context():
        node = Node('dive_player')
        player = Player(node, data)
        node.get_logger().info(f'Playing a simulated dive in {node.get_namespace()}, in a loop.')
        while node.context.ok():
            player.play(node.get_clock().now().nanoseconds)
