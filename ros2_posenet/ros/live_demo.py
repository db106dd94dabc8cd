"""The demo over DDS: for a node that is started here, or one that the launch file starts."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from rclpy.node import Node

from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.ros import messages
from ros2_posenet.ros.isolation import isolate
from ros2_posenet.ros.parameters import ros_context
from ros2_posenet.ros.player import Player
from ros2_posenet.util.errors import PoseNetError
from ros2_posenet.util.stamps import to_ns

_START_S = 60.0
_HANDSHAKE_S = 10.0


@contextmanager
def estimator_process(*ros_args: str) -> Iterator[subprocess.Popen[bytes]]:
    """Run the real node in a process of its own."""
    code = 'from ros2_posenet.cli.pose_estimator import main; main()'
    with subprocess.Popen([sys.executable, '-c', code, '--ros-args', *ros_args]) as process:
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()


def ask_node(data: LabelledSet, model: Path) -> list[Fix | Rejected]:
    """Play a set to the node, and return what came back for each frame."""
    isolate()
    namespace = f'/demo_{os.getpid()}'
    arguments = ['-r', f'__ns:={namespace}', '-p', f'model:={model}']
    poses: dict[int, PoseStamped] = {}
    covariances: dict[int, PoseWithCovarianceStamped] = {}
    with (
        estimator_process(*arguments, '-p', 'image_transport:=compressed') as process,
        ros_context(handle_signals=False),
    ):
        node = Node('dive_player', namespace=namespace)
        player = Player(node, data)
        for kind, topic, store in (
            (PoseStamped, 'valve/pose', poses),
            (PoseWithCovarianceStamped, 'valve/pose_with_covariance', covariances),
        ):
            node.create_subscription(
                kind, topic, lambda msg, got=store: got.update({to_ns(msg.header.stamp): msg}), 100
            )
        deadline = time.monotonic() + _START_S
        while not player.images.get_subscription_count():
            if process.poll() is not None or time.monotonic() > deadline:
                raise PoseNetError(
                    'pose_estimator did not come up. See its error above, or check that a '
                    'firewall lets UDP through on loopback.'
                )
            player.wait(0.1)
        # DDS may tell the node of us some seconds after it told us of the node.
        deadline = time.monotonic() + _HANDSHAKE_S
        while not (poses and covariances) and time.monotonic() < deadline:
            player.show(0, stamp_ns=1)
            player.wait(0.2)
        player.play()
        player.wait(0.5)
    return [
        Fix(
            messages.read_pose(poses[stamp_ns].pose),
            np.reshape(covariances[stamp_ns].pose.covariance, (6, 6)),
        )
        if stamp_ns in poses and stamp_ns in covariances
        else Rejected('no pose came back')
        for stamp_ns in data.capture_ns.tolist()
    ]


def play_forever(data: LabelledSet) -> None:
    """Play a set again and again, with current stamps, until shut down."""
    with ros_context():
        node = Node('dive_player')
        player = Player(node, data)
        node.get_logger().info(f'Playing a simulated dive in {node.get_namespace()}, in a loop.')
        while node.context.ok():
            player.play(node.get_clock().now().nanoseconds)
