"""The thesis's pipeline, written with care: python -m benchmarks.plain_node GRAPH raw|compressed"""

import sys
from contextlib import suppress

import cv2
import numpy as np
import onnxruntime
import rclpy
from geometry_msgs.msg import PoseStamped
from rclpy.executors import ExternalShutdownException, SingleThreadedExecutor
from sensor_msgs.msg import CompressedImage, Image

from ros2_posenet.util.arrays import Array


class Thesis:
    """Decoding, resizing, and GoogLeNet in ONNX Runtime with default settings."""

    def __init__(self, graph: str) -> None:
        self._session = onnxruntime.InferenceSession(graph)

    def pose(self, msg: Image | CompressedImage) -> Array:
        data = np.frombuffer(msg.data, np.uint8)
        if isinstance(msg, CompressedImage):
            image = cv2.imdecode(data, cv2.IMREAD_COLOR)
        else:
            image = data.reshape(msg.height, msg.width, 3)
        square = cv2.copyMakeBorder(
            cv2.resize(image, (224, 126)), 49, 49, 0, 0, cv2.BORDER_CONSTANT
        )
        return self._session.run(None, {'bgr': square[None]})[0][0, 0]


def main(graph: str, transport: str) -> None:
    rclpy.init()
    node = rclpy.create_node('plain')
    thesis = Thesis(graph)
    publisher = node.create_publisher(PoseStamped, 'valve/pose', 10)

    def on_image(msg: Image | CompressedImage) -> None:
        answer = PoseStamped(header=msg.header)
        p = answer.pose.position
        q = answer.pose.orientation
        p.x, p.y, p.z, q.x, q.y, q.z, q.w = thesis.pose(msg).tolist()
        publisher.publish(answer)

    kind, topic = (Image, 'image') if transport == 'raw' else (CompressedImage, 'image/compressed')
    node.create_subscription(kind, topic, on_image, 1)
    with suppress(ExternalShutdownException, RuntimeError):  # Either, on SIGTERM.
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while rclpy.ok():  # Waiting without a limit, as rclpy.spin does, can miss the shutdown.
            executor.spin_once(timeout_sec=1)


if __name__ == '__main__':
    main(*sys.argv[1:3])
