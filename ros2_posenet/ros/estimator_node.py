"""The pose_estimator node: it converts, calls the estimator, and publishes."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

import cv2
import rclpy
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image, Imu
from std_msgs.msg import Header
from threadpoolctl import threadpool_limits

from ros2_posenet.core.camera import Camera
from ros2_posenet.core.drawing import overlay
from ros2_posenet.core.errors import ConfigError, ImageError
from ros2_posenet.core.images import Frame
from ros2_posenet.core.imu import read_imu
from ros2_posenet.core.rig import fixed_intrinsics, load_rig
from ros2_posenet.core.stamps import to_ns
from ros2_posenet.core.video import Unpacker
from ros2_posenet.estimation.estimator import Estimate, Estimator
from ros2_posenet.estimation.model import Model
from ros2_posenet.estimation.results import Fix, Rejected
from ros2_posenet.ros import messages
from ros2_posenet.ros.health import Health
from ros2_posenet.ros.image_input import ImageInput
from ros2_posenet.ros.intrinsics import Intrinsics
from ros2_posenet.ros.parameters import make_node, read_settings, ros_context
from ros2_posenet.ros.settings import NodeSettings


class PoseEstimator:
    def __init__(self, node: Node) -> None:
        self._node, self._settings = node, read_settings(node, NodeSettings)
        settings = self._settings
        model = Model.load(settings.model.expanduser())
        rig = load_rig(settings.rig.expanduser()) if settings.rig else None
        self._estimator = Estimator(model, rig, settings.device, settings.threads)
        self._unpacker: Unpacker[Header] = Unpacker()

        self._pose = node.create_publisher(PoseStamped, 'valve/pose', 10)
        self._with_covariance = node.create_publisher(
            PoseWithCovarianceStamped, 'valve/pose_with_covariance', 10
        )
        self._odometry = node.create_publisher(Odometry, 'vehicle/odometry', 10)
        self._debug = node.create_publisher(Image, 'valve/debug_image', 1)
        self._tf = self._make_broadcaster() if settings.publish_tf else None

        stored = (rig and fixed_intrinsics(rig.camera)) or model.card.camera
        self._intrinsics = Intrinsics(node, stored)
        imu_qos = QoSProfile(depth=200, reliability=ReliabilityPolicy.BEST_EFFORT)
        node.create_subscription(Imu, 'imu', self._on_imu, imu_qos)
        images = ImageInput(node, settings, self._on_image)
        self._health = Health(node, images, self._facts)
        node.get_logger().info(
            f'Running the {model.card.architecture} model {settings.model} on '
            f'{self._estimator.provider}, reading {images.topic}.'
        )

    def _make_broadcaster(self) -> Any:
        try:
            from tf2_ros import TransformBroadcaster
        except ImportError:
            self._node.get_logger().warning('tf2_ros is not installed, so no TF is published.')
            return None
        return TransformBroadcaster(self._node)

    def _facts(self) -> dict[str, str]:
        return {
            'provider': self._estimator.provider,
            'intrinsics': self._intrinsics.source,
            'vision_only': self._estimator.vision_only,
        }

    def _stamp_ns(self, header: Header) -> int:
        return to_ns(header.stamp) or self._node.get_clock().now().nanoseconds

    def _on_imu(self, msg: Imu) -> None:
        if (sample := read_imu(msg)) is None:
            return
        self._health.imu_samples += 1
        self._estimator.add_imu(self._stamp_ns(msg.header), sample)
        if self._odometry.get_subscription_count() and (state := self._estimator.odometry()):
            frames = f'{self._settings.valve_frame}_up', msg.header.frame_id or 'base_link'
            self._odometry.publish(messages.odometry(state, *frames))

    def _on_image(self, msg: Image | CompressedImage) -> None:
        arrived_at = time.monotonic()
        for header, frame in self._unpacker.add(msg, msg.header):
            if (camera := self._intrinsics.current()) is None:
                return
            estimate = self._estimator.add_image(self._stamp_ns(header), frame, camera)
            head = messages.header(estimate.capture_ns, header.frame_id or 'camera_optical')
            if isinstance(estimate.fused, Fix):
                self._publish(head, estimate.fused)
            self._health.add(estimate, arrived_at)
            if self._debug.get_subscription_count():
                with suppress(ImageError, ConfigError):  # Health has the reason.
                    self._draw(head, frame, camera, estimate)

    def _publish(self, head: Header, fix: Fix) -> None:
        stamped = messages.pose_stamped(head, fix.camera_from_valve)
        self._pose.publish(stamped)
        self._with_covariance.publish(messages.with_covariance(stamped, fix.covariance))
        if self._tf:
            self._tf.sendTransform(messages.transform(stamped, self._settings.valve_frame))

    def _draw(self, head: Header, frame: Frame, camera: Camera, estimate: Estimate) -> None:
        vision, fused = estimate.vision, estimate.fused
        picture = overlay(
            *self._estimator.vision.decode(frame, camera),
            fused.camera_from_valve if isinstance(fused, Fix) else None,
            vision.reason if isinstance(vision, Rejected) else f'{vision.matches} matches',
            vision.pixels if isinstance(vision, Fix) else None,
        )
        self._debug.publish(messages.image(head, Frame.from_bgr(picture)))


def spin_estimator() -> None:
    # The arrays are small: more threads would only spin on cores that the controller needs.
    cv2.setNumThreads(1)
    threadpool_limits(1)
    with ros_context():
        node = make_node('pose_estimator')
        PoseEstimator(node)
        rclpy.spin(node)
