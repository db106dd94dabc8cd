"""Everything that the node publishes about a pose. A topic that nobody reads costs nothing."""

from __future__ import annotations

from typing import Any

from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from ros2_posenet.core.camera import Camera
from ros2_posenet.core.images import Frame
from ros2_posenet.estimation.estimator import Estimate, Estimator
from ros2_posenet.estimation.results import Fix
from ros2_posenet.ros import markers, messages
from ros2_posenet.ros.settings import NodeSettings


class Outputs:
    def __init__(self, node: Node, settings: NodeSettings, estimator: Estimator) -> None:
        self._valve_frame, self._estimator = settings.valve_frame, estimator
        self._pose = node.create_publisher(PoseStamped, 'valve/pose', 10)
        self._with_covariance = node.create_publisher(
            PoseWithCovarianceStamped, 'valve/pose_with_covariance', 10
        )
        self._odometry = node.create_publisher(Odometry, 'vehicle/odometry', 10)
        self._markers = node.create_publisher(MarkerArray, 'valve/markers', 1)
        self._debug = node.create_publisher(Image, 'valve/debug_image', 1)
        self._tf = _make_broadcaster(node) if settings.publish_tf else None
        self._odometry_message = Odometry()
        self._odometry_message.header.frame_id = f'{settings.valve_frame}_up'

    def pose(self, head: Header, estimate: Estimate) -> None:
        if not isinstance(fix := estimate.fused, Fix):
            return
        stamped = messages.pose_stamped(head, fix.camera_from_valve)
        self._pose.publish(stamped)
        if self._with_covariance.get_subscription_count():
            self._with_covariance.publish(messages.with_covariance(stamped, fix.covariance))
        if self._tf:
            self._tf.sendTransform(messages.transform(stamped, self._valve_frame))
        if self._markers.get_subscription_count():
            self._markers.publish(markers.valve(head, fix, estimate.state == 'coasting'))

    def odometry(self, imu_frame: str) -> None:
        if self._odometry.get_subscription_count() and (state := self._estimator.odometry()):
            self._odometry_message.child_frame_id = imu_frame or 'base_link'
            self._odometry.publish(messages.fill_odometry(self._odometry_message, state))

    def picture(self, head: Header, frame: Frame, camera: Camera, estimate: Estimate) -> None:
        if self._debug.get_subscription_count():
            picture = self._estimator.draw(estimate, frame, camera)
            self._debug.publish(messages.image(head, Frame.from_bgr(picture)))


def _make_broadcaster(node: Node) -> Any:
    try:
        from tf2_ros import TransformBroadcaster
    except ImportError:
        node.get_logger().warning('tf2_ros is not installed, so no TF is published.')
        return None
    return TransformBroadcaster(node)
