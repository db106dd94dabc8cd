"""The thesis's pipeline as a node, which benchmarks.latency starts with GRAPH raw|compressed.

It has all the plumbing of ours: the Fast DDS profile, the subscription, the executor and the
decoder. So only the methods differ.
"""

import gc
import sys
from typing import Any

import cv2
import onnxruntime
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node

from ros2_posenet.ros import messages
from ros2_posenet.ros.fastdds import use_low_latency_profile
from ros2_posenet.ros.image_input import ImageInput
from ros2_posenet.ros.parameters import ros_context
from ros2_posenet.ros.spin import spin
from ros2_posenet.sensors.images import Frame
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.stamps import to_ns

_SIDE_PX = 224
_HEIGHT_PX = 126  # Of a 16:9 picture in that square.
_BORDER_PX = (_SIDE_PX - _HEIGHT_PX) // 2
_JPEG_REDUCTIONS = (8, 4, 2, 1)
_QUEUE_DEPTH = 10


class Thesis:
    """Decoding, resizing, and GoogLeNet in ONNX Runtime on every core."""

    def __init__(self, graph: str) -> None:
        self._session = onnxruntime.InferenceSession(graph)

    def pose(self, frame: Frame) -> Array:
        """Return xyz and xyzw."""
        width, _ = frame.size
        reduction = 1
        if frame.layout.compressed:  # A JPEG is quicker to decode at a fraction of its size.
            reduction = next(n for n in _JPEG_REDUCTIONS if width // n >= _SIDE_PX)
        image = cv2.resize(frame.decode(reduction), (_SIDE_PX, _HEIGHT_PX))
        square = cv2.copyMakeBorder(image, _BORDER_PX, _BORDER_PX, 0, 0, cv2.BORDER_CONSTANT)
        return self._session.run(None, {'bgr': square[None]})[0][0, 0]


def main() -> None:
    thesis = Thesis(sys.argv[1])
    use_low_latency_profile()
    with ros_context():
        node = Node('plain')
        publisher = node.create_publisher(PoseStamped, 'valve/pose', _QUEUE_DEPTH)

        def on_frame(header: Any, frame: Frame, arrived_at: float) -> None:
            answer = PoseStamped(header=messages.header(to_ns(header.stamp), header.frame_id))
            p = answer.pose.position
            q = answer.pose.orientation
            p.x, p.y, p.z, q.x, q.y, q.z, q.w = thesis.pose(frame).tolist()
            publisher.publish(answer)

        ImageInput(node, 'raw' if sys.argv[2] == 'raw' else 'compressed', 'auto', on_frame)
        gc.freeze()
        spin(node)
