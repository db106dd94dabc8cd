"""The active node: it converts, calls the estimator, and publishes."""

from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Imu
from std_srvs.srv import Trigger

from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.estimation.findings import save_calibration
from ros2_posenet.localization.results import Estimate, Rejected
from ros2_posenet.ros import messages
from ros2_posenet.ros.health import Health
from ros2_posenet.ros.image_input import ImageInput
from ros2_posenet.ros.inbox import Inbox
from ros2_posenet.ros.intrinsics import Intrinsics
from ros2_posenet.ros.outputs import Outputs
from ros2_posenet.ros.settings import NodeSettings
from ros2_posenet.sensors.images import Frame
from ros2_posenet.sensors.imu import read_imu
from ros2_posenet.util.errors import PoseNetError
from ros2_posenet.util.stamps import to_ns

_IMU_QOS = QoSProfile(depth=400, reliability=ReliabilityPolicy.BEST_EFFORT)  # 2 s at 200 Hz.
_IMU_BURST = 8  # Samples that a link may deliver at once. Older ones get no odometry.


class Pipeline:
    def __init__(self, node: Node, settings: NodeSettings, estimator: Estimator) -> None:
        self._node = node
        self._settings = settings
        self._estimator = estimator
        self._outputs = Outputs(node, settings, estimator)
        self._intrinsics = Intrinsics(node, estimator, node.resolve_topic_name('image'))
        self._imu = Inbox(node, Imu, 'imu', _IMU_QOS, self._on_imu)
        self.images = ImageInput(
            node, settings.image_transport, settings.reliability, self._on_frame
        )
        self._health = Health(node, estimator, self.images, self._intrinsics)
        node.create_service(Trigger, '~/reset', self._on_reset)
        node.create_service(Trigger, '~/save_rig', self._on_save_rig)

    def _on_reset(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._estimator.reset()
        self._health.restart('reset')
        response.success = True
        response.message = 'The next image starts the search anew.'
        return response

    def _on_save_rig(
        self, request: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        path = self._settings.saved_rig.expanduser().absolute()
        given_rig = self._settings.rig.expanduser() if self._settings.rig else None
        try:
            save_calibration(self._estimator, path, [given_rig], self.images.topic)
            response.success = True
            response.message = f'Wrote {path}'
        except (PoseNetError, OSError) as error:
            response.success = False
            response.message = str(error)
        return response

    def _stamp_ns(self, header: Any) -> int:
        """A driver that leaves the stamp at zero gets the time of arrival."""
        return to_ns(header.stamp) or self._node.get_clock().now().nanoseconds

    def _add_imu(self, msgs: list[Any]) -> None:
        for msg in msgs:
            if (sample := read_imu(msg)) is not None:
                self._health.add_imu_sample()
                self._estimator.add_imu(self._stamp_ns(msg.header), sample)

    def _on_imu(self, msgs: list[Any]) -> None:
        self._add_imu(msgs[:-_IMU_BURST])
        for msg in msgs[-_IMU_BURST:]:
            self._add_imu([msg])
            self._outputs.odometry(msg.header.frame_id)

    def _on_frame(self, image_header: Any, frame: Frame, arrived_at: float) -> None:
        imu_msgs = self._imu.take()
        self._add_imu(imu_msgs)
        stamp_ns = self._stamp_ns(image_header)
        camera = self._intrinsics.current()
        if isinstance(camera, Rejected):
            estimate = Estimate(self._estimator.capture_ns(stamp_ns), camera, camera)
        else:
            estimate = self._estimator.add_image(stamp_ns, frame, camera)
        header = messages.header(estimate.capture_ns, image_header.frame_id or 'camera_optical')
        self._outputs.pose(header, estimate)
        self._outputs.status(header, estimate)
        self._health.add_estimate(estimate, arrived_at)
        if imu_msgs:
            self._outputs.odometry(imu_msgs[-1].header.frame_id)
        if not isinstance(camera, Rejected):
            self._outputs.debug_image(header, frame, self._estimator.lens.in_use, estimate)
        self._estimator.prepare()  # After publishing, so that no pose waits for the network.
