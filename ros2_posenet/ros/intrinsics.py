"""The node's calibration, as CameraInfo comes or stays away."""

import time
from contextlib import suppress
from typing import Any

from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo

from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.estimation.lens_choice import NO_LENS, Lens
from ros2_posenet.geometry.camera import Camera, is_rectified
from ros2_posenet.localization.results import Rejected
from ros2_posenet.ros.inbox import Inbox
from ros2_posenet.util.errors import ConfigError

_INFO_TIMEOUT_S = 2.0  # From the first image, for a publisher that has sent no CameraInfo.
_MAX_DISAGREEMENT_PX = 3.0  # More between CameraInfo and a stored calibration gives a warning.
_WARNING_PERIOD_S = 60.0
_AWAITED = Rejected('waiting for the first camera_info')


class Intrinsics:
    def __init__(self, node: Node, estimator: Estimator, image_topic: str) -> None:
        self._node = node
        self._choice = estimator.lenses(image_topic)
        self._rectified = is_rectified(image_topic)
        self._from_info: Camera | None = None
        self._awaiting_info = not self._choice.given  # It may be another camera than the model's.
        self._first_image_at: float | None = None
        self._inbox = Inbox(
            node, CameraInfo, 'camera_info', qos_profile_sensor_data, self._on_infos
        )

    @property
    def source(self) -> str:
        lens = self._choice.choose(self._from_info)
        return lens.source if lens else 'none'

    def _on_infos(self, msgs: list[Any]) -> None:
        if not msgs:
            return
        camera = None
        with suppress(ConfigError):
            camera = Camera.from_info(msgs[-1], self._rectified)
        if camera is None:
            self._stop_waiting('holds no valid calibration')
        elif camera != self._from_info:
            self._from_info = camera
            self._awaiting_info = False
            if stored := self._choice.given or self._choice.of_model:
                self._compare(camera, stored)

    def _compare(self, camera: Camera, stored: Lens) -> None:
        with suppress(ConfigError):  # Another shape of image is plainly another camera.
            apart_px = camera.disagreement_px(stored.camera)
            if apart_px > _MAX_DISAGREEMENT_PX:
                self._node.get_logger().warning(
                    f'camera_info is up to {apart_px:.0f} pixels from the calibration in the '
                    f'{stored.source}. If this is the same camera, one of the two is wrong. '
                    f'That of the {self.source} is tried first.',
                    throttle_duration_sec=_WARNING_PERIOD_S,
                )

    def _stop_waiting(self, why: str) -> None:
        if self._awaiting_info and self._choice.of_model:
            topic = self._inbox.topic
            self._node.get_logger().warning(f'{topic} {why}, so the stored calibration is used.')
        self._awaiting_info = False

    def current(self) -> Camera | Rejected:
        """Return the calibration for an image that has just come."""
        self._on_infos(self._inbox.take())
        if self._awaiting_info:
            self._first_image_at = self._first_image_at or time.monotonic()
            if not self._node.count_publishers(self._inbox.topic):
                self._stop_waiting('has no publisher')
            elif time.monotonic() - self._first_image_at > _INFO_TIMEOUT_S:
                self._stop_waiting('is silent')
            else:
                return _AWAITED
        lens = self._choice.choose(self._from_info)
        return lens.camera if lens else Rejected(NO_LENS)
