"""Plays a labelled set as a vehicle's camera and IMU would publish it."""

import time

import numpy as np
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Imu

from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.ros import messages
from ros2_posenet.ros.vehicle import Vehicle

_QUEUE_DEPTH = 5


class Player(Vehicle):
    """Plays the first segment, whose frames must be compressed, in real time."""

    def __init__(self, node: Node, data: LabelledSet) -> None:
        super().__init__(node)
        self._data = data
        self._segment = data.segments[0]
        self._samples = data.imu(self._segment)
        self._imu = node.create_publisher(Imu, 'imu', qos_profile_sensor_data)
        self._info = node.create_publisher(CameraInfo, 'camera_info', _QUEUE_DEPTH)
        # DDS announces publishers in order, so a node that gets an image knows of the others too.
        self._images = node.create_publisher(CompressedImage, 'image/compressed', _QUEUE_DEPTH)

    def publish_frame(self, number: int, stamp_ns: int) -> None:
        header = messages.header(stamp_ns, 'camera_optical')
        self._info.publish(messages.camera_info(header, self._segment.camera))
        self._images.publish(messages.image(header, self._data.frame(number)))

    def _publish_sample(self, number: int, stamp_ns: int) -> None:
        header = messages.header(stamp_ns, 'base_link')
        sample = self._samples[number]
        self._imu.publish(messages.imu(header, sample.gyro, sample.accel))

    def play(self, start_ns: int | None = None) -> None:
        """Play once, with the set's own stamps or with stamps that begin at `start_ns`."""
        frame_count = self._segment.stop
        stamps = np.r_[self._data.capture_ns[:frame_count], self._samples.stamp_ns]
        first_ns = int(stamps.min())
        shift_ns = 0 if start_ns is None else start_ns - first_ns
        started_at = time.monotonic()
        for event in stamps.argsort(kind='stable').tolist():
            stamp_ns = int(stamps[event])
            due_at = started_at + (stamp_ns - first_ns) / 1e9
            self.wait(due_at - time.monotonic())
            if event < frame_count:
                self.publish_frame(event, stamp_ns + shift_ns)
            else:
                self._publish_sample(event - frame_count, stamp_ns + shift_ns)
