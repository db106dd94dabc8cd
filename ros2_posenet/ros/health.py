"""Tells the log and /diagnostics how the node is doing, and explains silence."""

import time
from collections.abc import Callable
from statistics import median

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from ros2_posenet.localization.results import Estimate
from ros2_posenet.ros.image_input import ImageInput

_PERIOD_S = 1.0
_SILENCE_S = 2.0
_REPEAT_S = 60.0  # A correction's figures keep changing a little.


class Health:
    """Runs on the steady clock, which goes on when a bag is paused."""

    def __init__(
        self,
        node: Node,
        images: ImageInput,
        facts: Callable[[], dict[str, str]],
        corrections: Callable[[], list[str]],
    ) -> None:
        self._corrections = corrections
        self._corrected: tuple[float, list[str]] = (0.0, [])  # As last logged, and when.
        self._node = node
        self._images = images
        self._facts = facts
        self._last_image_at = self._reported_at = time.monotonic()
        self.restart('no image yet')
        self._logged = 'searching; no image yet'
        self._seconds: list[float] = []
        self._poses = self.imu_samples = 0
        self._publisher = node.create_publisher(DiagnosticArray, '/diagnostics', 10)
        node.create_timer(_PERIOD_S, self._report, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def restart(self, reason: str) -> None:
        self._state = 'searching'
        self._reason = reason

    def add(self, estimate: Estimate, arrived_at: float) -> None:
        self._last_image_at = arrived_at
        self._seconds.append(time.monotonic() - arrived_at)
        if estimate.state == 'lost':
            self._lose(estimate.reason)
        else:
            self._state = estimate.state
            self._reason = estimate.reason
            self._poses = self._poses + 1

    def _lose(self, reason: str) -> None:
        self._state = 'searching' if self._state == 'searching' else 'lost'
        self._reason = reason

    def _log_corrections(self, now: float) -> None:
        (logged_at, logged) = self._corrected
        found = self._corrections()
        if found != logged and (len(found) > len(logged) or now - logged_at > _REPEAT_S):
            for sentence in found:
                if sentence not in logged:
                    self._node.get_logger().warning(sentence)
            self._corrected = now, found

    def _report(self) -> None:
        now = time.monotonic()
        silent = now - self._last_image_at > _SILENCE_S
        if silent:
            self._lose(self._images.explain_silence())
        facts = self._facts()
        vision_only = f'vision only: {facts["vision_only"]}' if facts['vision_only'] else ''
        text = '; '.join(filter(None, [self._state, self._reason, vision_only]))
        span = now - self._reported_at
        values = facts | {
            'state': self._state,
            'image_hz': f'{len(self._seconds) / span:.1f}',
            'pose_hz': f'{self._poses / span:.1f}',
            'imu_hz': f'{self.imu_samples / span:.1f}',
            'images': str(self._images.received),
            'dropped_images': str(self._images.dropped),
            'latency_ms': f'{1e3 * median(self._seconds):.1f}' if self._seconds else '',
        }
        level = DiagnosticStatus.OK if self._state == 'tracking' else DiagnosticStatus.WARN
        status = DiagnosticStatus(
            level=DiagnosticStatus.ERROR if silent else level,
            name=self._node.get_fully_qualified_name(),
            hardware_id=self._images.topic,
            message=text,
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        msg = DiagnosticArray(status=[status])
        msg.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(msg)
        if text != self._logged and self._state == 'tracking':
            self._node.get_logger().info(text)
        elif text != self._logged:
            self._node.get_logger().warning(text)
        self._log_corrections(now)
        self._logged = text
        self._reported_at = now
        self._seconds = []
        self._poses = 0
        self.imu_samples = 0
