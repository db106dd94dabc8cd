"""How long a frame takes: python -m benchmarks.latency

It times the node on vision alone, from image published to pose received, and beside it
the thesis's pipeline: decoding, resizing, and GoogLeNet in ONNX Runtime with default settings.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from statistics import median

import cv2
import numpy as np
import onnxruntime
import torch
from geometry_msgs.msg import PoseStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from benchmarks.common import Targets
from benchmarks.dives import frames_of
from ros2_posenet.core.camera import Camera
from ros2_posenet.core.images import Frame, Layout
from ros2_posenet.estimation.model import DEMO_MODEL
from ros2_posenet.ros import messages
from ros2_posenet.ros.isolation import isolate
from ros2_posenet.ros.live_demo import estimator_process
from ros2_posenet.ros.parameters import ros_context
from ros2_posenet.sim.render import make_camera
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet_training.export import to_onnx
from ros2_posenet_training.posenet import PoseNet
from ros2_posenet_training.settings import TrainSettings

_PERIOD_S = 1 / 15


def _paced(work: Callable[[Frame], object], frames: list[Frame]) -> float:
    """Return the median milliseconds of work that is done at the camera's pace."""
    seconds = []
    for frame in frames:
        started = time.perf_counter()
        work(frame)
        seconds.append(time.perf_counter() - started)
        time.sleep(max(_PERIOD_S - seconds[-1], 0))
    return 1e3 * median(seconds[5:])


def _thesis(graph: bytes, frames: list[Frame]) -> float:
    session = onnxruntime.InferenceSession(graph)

    def work(frame: Frame) -> object:
        image = cv2.resize(frame.decode(), (224, 126))
        return session.run(None, {'bgr': np.pad(image, ((49, 49), (0, 0), (0, 0)))[None]})

    return _paced(work, frames)


def _node(camera: Camera, frames: list[Frame]) -> float:
    compressed = frames[0].layout.compressed
    transport = f'image_transport:={"compressed" if compressed else "raw"}'
    with estimator_process('-p', f'model:={DEMO_MODEL}', '-p', transport), ros_context(False):
        node, executor, poses = Node('camera'), SingleThreadedExecutor(), list[PoseStamped]()
        executor.add_node(node)
        node.create_subscription(PoseStamped, 'valve/pose', poses.append, 10)
        info = node.create_publisher(CameraInfo, 'camera_info', 1)
        kind, topic = (CompressedImage, 'image/compressed') if compressed else (Image, 'image')
        images = node.create_publisher(kind, topic, 1)
        while not images.get_subscription_count():
            time.sleep(0.1)
        time.sleep(1)
        info.publish(messages.camera_info(messages.header(0, ''), camera))
        ready = {frame: messages.image(messages.header(0, ''), frame) for frame in frames}

        def work(frame: Frame) -> None:
            poses.clear()
            images.publish(ready[frame])
            deadline = time.monotonic() + 1
            while not poses and time.monotonic() < deadline:
                executor.spin_once(timeout_sec=0.1)

        return _paced(work, frames)


def main() -> None:
    isolate()
    network = PoseNet(torch.zeros(7), TrainSettings(arch='googlenet'))  # Weights change no time.
    graph = to_onnx(network, [torch.zeros(1, 224, 224, 3, dtype=torch.uint8)], ['bgr'], ['pose'])
    targets = Targets()
    for width in (640, 1280, 1920):
        camera = make_camera(width)
        jpegs = [
            Frame(j, Layout('jpeg'))
            for j in frames_of(DiveSettings(seconds=5, seed=50, width=width))
        ]
        for kind, frames in (('JPEG', jpegs), ('raw', [Frame.from_bgr(f.decode()) for f in jpegs])):
            name = f'{camera.height}p {kind}'
            targets.note(f'{name}: GoogLeNet without ROS, ms', _thesis(graph, frames))
            targets.at_most(f'{name}: our node, ms', _node(camera, frames), 1e3 * _PERIOD_S)
    targets.finish()


if __name__ == '__main__':
    main()
