"""Everything that the node publishes about a pose. A topic that nobody reads costs nothing."""

from collections.abc import Callable

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from ros2_posenet.estimation.display import draw
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.localization.results import Estimate, Fix
from ros2_posenet.ros import cdr, markers, messages
from ros2_posenet.ros.settings import NodeSettings
from ros2_posenet.sensors.images import Frame

_QUEUE_DEPTH = 10
_DISPLAY_DEPTH = 1  # A viewer wants only the newest.
_TF_DEPTH = 100  # As in tf2_ros.


class Outputs:
    def __init__(self, node: Node, settings: NodeSettings, estimator: Estimator) -> None:
        self._valve_frame = settings.valve_frame
        self._estimator = estimator
        self._send_tf = _tf_sender(node) if settings.publish_tf else None
        self._pose = node.create_publisher(PoseStamped, 'valve/pose', _QUEUE_DEPTH)
        self._with_covariance = node.create_publisher(
            PoseWithCovarianceStamped, 'valve/pose_with_covariance', _QUEUE_DEPTH
        )
        self._status = node.create_publisher(DiagnosticArray, 'valve/status', _QUEUE_DEPTH)
        self._odometry = node.create_publisher(Odometry, 'vehicle/odometry', _QUEUE_DEPTH)
        self._markers = node.create_publisher(MarkerArray, 'valve/markers', _DISPLAY_DEPTH)
        self._debug = node.create_publisher(Image, 'valve/debug_image', _DISPLAY_DEPTH)

    def pose(self, header: Header, estimate: Estimate) -> None:
        if not isinstance(fix := estimate.fused, Fix):
            return
        stamped = messages.pose_stamped(header, fix.camera_from_valve)
        self._pose.publish(stamped)
        if self._with_covariance.get_subscription_count():
            self._with_covariance.publish(messages.with_covariance(stamped, fix.covariance))
        if self._send_tf:
            self._send_tf(messages.transform(stamped, self._valve_frame))
        if self._markers.get_subscription_count():
            self._markers.publish(markers.valve(header, fix, estimate.state == 'coasting'))

    def status(self, header: Header, estimate: Estimate) -> None:
        if self._status.get_subscription_count():
            self._status.publish(messages.status(header, estimate, self._valve_frame))

    def odometry(self, imu_frame: str) -> None:
        if self._odometry.get_subscription_count() and (state := self._estimator.odometry()):
            frame = f'{self._valve_frame}_up'
            self._odometry.publish(cdr.serialize_odometry(state, frame, imu_frame or 'base_link'))

    def debug_image(self, header: Header, frame: Frame, camera: Camera, estimate: Estimate) -> None:
        if self._debug.get_subscription_count():
            picture = draw(self._estimator.localizer, estimate, frame, camera)
            self._debug.publish(messages.image(header, Frame.from_bgr(picture)))


def _tf_sender(node: Node) -> Callable[[TransformStamped], None] | None:
    """Do what tf2_ros's broadcaster does, without loading the rest of tf2."""
    try:
        from tf2_msgs.msg import TFMessage
    except ModuleNotFoundError:  # The community wheels lack it, and must run the launch file.
        node.get_logger().warning('tf2_msgs is not installed, so no TF is published.')
        return None
    publisher = node.create_publisher(TFMessage, '/tf', _TF_DEPTH)
    return lambda transform: publisher.publish(TFMessage(transforms=[transform]))
