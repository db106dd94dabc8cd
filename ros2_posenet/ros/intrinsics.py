"""Which calibration the node uses."""

import time
from contextlib import suppress
from typing import Any

from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo

from ros2_posenet.core.camera import Camera
from ros2_posenet.core.errors import ConfigError
from ros2_posenet.ros.inbox import Inbox

_PATIENCE_S = 2.0


class Intrinsics:
    """CameraInfo while it is valid; otherwise the calibration of the rig file or the model."""

    def __init__(self, node: Node, fallback: Camera) -> None:
        self._node, self._fallback = node, fallback
        self._camera: Camera | None = None
        self._asked_at: float | None = None
        self.source = 'stored'
        self._inbox = Inbox(
            node, CameraInfo, 'camera_info', qos_profile_sensor_data, self._on_infos
        )

    def _on_infos(self, msgs: list[Any]) -> None:
        if msgs:
            self._on_info(msgs[-1])

    def _on_info(self, msg: Any) -> None:
        camera = None
        with suppress(ConfigError):
            camera = Camera.from_info(msg)
        if camera is None:
            self._camera = self._camera or self._use_fallback('holds no valid calibration')
        elif camera != self._camera:
            self._camera, self.source = camera, 'camera_info'
            with suppress(ConfigError):  # Another shape of image is plainly another camera.
                if (apart := camera.disagreement_px(self._fallback)) > 3:
                    self._node.get_logger().warning(
                        f'camera_info is up to {apart:.0f} pixels from the stored calibration, and '
                        'is used. If this is the same camera, one of the two is wrong.',
                        throttle_duration_sec=60.0,
                    )

    def _use_fallback(self, why: str) -> Camera:
        topic = self._inbox.topic
        self._node.get_logger().warning(f'{topic} {why}, so the stored calibration is used.')
        return self._fallback

    def current(self) -> Camera | None:
        """Return None while a publisher's first message is awaited: it may be another camera's."""
        self._on_infos(self._inbox.take())
        if self._camera is None:
            self._asked_at = self._asked_at or time.monotonic()
            if not self._node.count_publishers(self._inbox.topic):
                self._camera = self._use_fallback('has no publisher')
            elif time.monotonic() - self._asked_at > _PATIENCE_S:
                self._camera = self._use_fallback('is silent')
        return self._camera
