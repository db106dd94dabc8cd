"""The active node: it converts, calls the estimator, and publishes."""

from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Imu
from std_srvs.srv import Trigger

from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.estimation.findings import corrections, findings, save_calibration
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

_BURST = 8  # IMU samples that a link may deliver at once.


class Pipeline:
    def __init__(self, node: Node, settings: NodeSettings, estimator: Estimator) -> None:
        self._node = node
        self._settings = settings
        self._estimator = estimator
        self._outputs = Outputs(node, settings, estimator)
        self._intrinsics = Intrinsics(node, estimator, node.resolve_topic_name('image'))
        imu_qos = QoSProfile(depth=400, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._imu = Inbox(node, Imu, 'imu', imu_qos, self._on_imu)
        self.images = ImageInput(node, settings, self._on_frame)
        self._health = Health(node, self.images, self._facts, partial(corrections, estimator))
        node.create_service(Trigger, '~/reset', self._on_reset)
        node.create_service(Trigger, '~/save_rig', self._on_save_rig)

    def _facts(self) -> dict[str, str]:
        return {
            'provider': self._estimator.provider,
            'intrinsics': self._intrinsics.source,
            'vision_only': self._estimator.vision_only,
        } | {name: str(each) for name, each in findings(self._estimator).items()}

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
        rig = self._settings.rig
        try:
            save_calibration(self._estimator, path, [rig and rig.expanduser()], self.images.topic)
            response.success = True
            response.message = f'Wrote {path}'
        except (PoseNetError, OSError) as error:
            response.success = False
            response.message = str(error)
        return response

    def _stamp_ns(self, header: Any) -> int:
        return to_ns(header.stamp) or self._node.get_clock().now().nanoseconds

    def _add_imu(self, msgs: list[Any]) -> None:
        for msg in msgs:
            if (sample := read_imu(msg)) is not None:
                self._health.imu_samples += 1
                self._estimator.add_imu(self._stamp_ns(msg.header), sample)

    def _on_imu(self, msgs: list[Any]) -> None:
        self._add_imu(msgs[:-_BURST])  # Older than a burst, their odometry is of no use any more.
        for msg in msgs[-_BURST:]:
            self._add_imu([msg])
            self._outputs.odometry(msg.header.frame_id)

    def _on_frame(self, header: Any, frame: Frame, arrived_at: float) -> None:
        waiting = self._imu.take()
        self._add_imu(waiting)
        stamp_ns = self._stamp_ns(header)
        camera = self._intrinsics.current()
        if isinstance(camera, Rejected):
            estimate = Estimate(self._estimator.capture_ns(stamp_ns), camera, camera)
        else:
            estimate = self._estimator.add_image(stamp_ns, frame, camera)
        head = messages.header(estimate.capture_ns, header.frame_id or 'camera_optical')
        self._outputs.pose(head, estimate)
        self._outputs.status(head, estimate)
        self._health.add(estimate, arrived_at)
        if waiting:
            self._outputs.odometry(waiting[-1].header.frame_id)
        if not isinstance(camera, Rejected):
            self._outputs.picture(head, frame, self._estimator.lens.in_use, estimate)
        self._estimator.prepare()  # After publishing, so that no pose waits for the network.
