"""Plays a labelled set as a vehicle's camera and IMU would publish it."""

import time

import numpy as np
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Imu

from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.ros import messages


class Player:
    """Plays the first take, whose frames must be compressed, in real time."""

    def __init__(self, node: Node, data: LabelledSet) -> None:
        self._data = data
        self._take = data.segments[0]
        self._samples = data.imu(self._take)
        self.executor = SingleThreadedExecutor(context=node.context)
        self.executor.add_node(node)
        self.images = node.create_publisher(CompressedImage, 'image/compressed', 5)
        self._info = node.create_publisher(CameraInfo, 'camera_info', 5)
        self._imu = node.create_publisher(Imu, 'imu', qos_profile_sensor_data)

    def wait(self, seconds: float) -> None:
        """Serve the node's callbacks for this long."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.executor.spin_once(timeout_sec=left)

    def show(self, frame: int, stamp_ns: int) -> None:
        head = messages.header(stamp_ns, 'camera_optical')
        self._info.publish(messages.camera_info(head, self._take.camera))
        self.images.publish(messages.image(head, self._data.frame(frame)))

    def play(self, start_ns: int | None = None) -> None:
        """Play once, with the set's own stamps or with stamps that begin at `start_ns`."""
        frames = self._take.stop
        stamps = np.r_[self._data.capture_ns[:frames], self._samples.stamp_ns]
        first_ns = int(stamps.min())
        started = time.monotonic()
        shift_ns = 0 if start_ns is None else start_ns - first_ns
        for event in stamps.argsort(kind='stable').tolist():
            stamp_ns = int(stamps[event])
            self.wait(started + (stamp_ns - first_ns) / 1e9 - time.monotonic())
            if event < frames:
                self.show(event, stamp_ns + shift_ns)
            else:
                head = messages.header(stamp_ns + shift_ns, 'base_link')
                sample = self._samples[event - frames]
                self._imu.publish(messages.imu(head, sample.gyro, sample.accel))
