"""Tells the log and /diagnostics how the node is doing, and explains silence."""

import time
from dataclasses import dataclass, field
from statistics import median

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.estimation.findings import Finding, corrections, findings
from ros2_posenet.localization.results import Estimate
from ros2_posenet.ros.image_input import ImageInput
from ros2_posenet.ros.intrinsics import Intrinsics

_PERIOD_S = 1.0
_SILENCE_S = 2.0  # So long without an image is an error.
_REPEAT_S = 60.0  # A correction's figures keep changing a little. It is logged again this rarely.
_QUEUE_DEPTH = 10


@dataclass
class _Period:
    """What has happened since the last report."""

    started_at: float
    latencies_s: list[float] = field(default_factory=list)  # One for each image.
    poses: int = 0
    imu_samples: int = 0

    def rates(self, now: float) -> dict[str, str]:
        span_s = now - self.started_at
        return {
            'image_hz': f'{len(self.latencies_s) / span_s:.1f}',
            'pose_hz': f'{self.poses / span_s:.1f}',
            'imu_hz': f'{self.imu_samples / span_s:.1f}',
        }

    @property
    def latency_ms(self) -> str:
        return f'{1e3 * median(self.latencies_s):.1f}' if self.latencies_s else ''


class Health:
    """Runs on the steady clock, which goes on when a bag is paused."""

    def __init__(
        self, node: Node, estimator: Estimator, images: ImageInput, intrinsics: Intrinsics
    ) -> None:
        self._node = node
        self._estimator = estimator
        self._images = images
        self._intrinsics = intrinsics
        self._state = 'searching'
        self._reason = 'no image yet'
        self._last_image_at = time.monotonic()
        self._period = _Period(self._last_image_at)
        self._logged_summary = f'{self._state}; {self._reason}'
        self._logged_corrections: dict[str, str] = {}
        self._corrections_logged_at = 0.0
        self._publisher = node.create_publisher(DiagnosticArray, '/diagnostics', _QUEUE_DEPTH)
        node.create_timer(_PERIOD_S, self._report, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def restart(self, reason: str) -> None:
        self._state = 'searching'
        self._reason = reason

    def add_imu_sample(self) -> None:
        self._period.imu_samples += 1

    def add_estimate(self, estimate: Estimate, arrived_at: float) -> None:
        self._last_image_at = arrived_at
        self._period.latencies_s.append(time.monotonic() - arrived_at)
        if estimate.state == 'lost':
            self._lose(estimate.reason)
        else:
            self._state = estimate.state
            self._reason = estimate.reason
            self._period.poses += 1

    def _lose(self, reason: str) -> None:
        if self._state != 'searching':
            self._state = 'lost'
        self._reason = reason

    def _report(self) -> None:
        now = time.monotonic()
        level = DiagnosticStatus.OK if self._state == 'tracking' else DiagnosticStatus.WARN
        if now - self._last_image_at > _SILENCE_S:
            level = DiagnosticStatus.ERROR
            self._lose(self._images.explain_silence())
        found = findings(self._estimator)
        summary = self._summary()
        self._publish(level, summary, self._values(found, now))
        self._log_summary(summary)
        self._log_corrections(found, now)
        self._period = _Period(now)

    def _summary(self) -> str:
        parts = [self._state, self._reason]
        if why := self._estimator.vision_only:
            parts.append(f'vision only: {why}')
        return '; '.join(filter(None, parts))

    def _values(self, found: dict[str, Finding], now: float) -> dict[str, str]:
        return {
            'provider': self._estimator.provider,
            'intrinsics': self._intrinsics.source,
            'vision_only': self._estimator.vision_only,
            **{name: str(finding) for name, finding in found.items()},
            'state': self._state,
            **self._period.rates(now),
            'images': str(self._images.received),
            'dropped_images': str(self._images.dropped),
            'latency_ms': self._period.latency_ms,
        }

    def _publish(self, level: bytes, summary: str, values: dict[str, str]) -> None:
        status = DiagnosticStatus(
            level=level,
            name=self._node.get_fully_qualified_name(),
            hardware_id=self._images.topic,
            message=summary,
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        msg = DiagnosticArray(status=[status])
        msg.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(msg)

    def _log_summary(self, summary: str) -> None:
        if summary == self._logged_summary:
            return
        self._logged_summary = summary
        if self._state == 'tracking':
            self._node.get_logger().info(summary)
        else:
            self._node.get_logger().warning(summary)

    def _log_corrections(self, found: dict[str, Finding], now: float) -> None:
        logged = self._logged_corrections
        corrected = corrections(found)
        due = len(corrected) > len(logged) or now - self._corrections_logged_at > _REPEAT_S
        if corrected == logged or not due:
            return
        for name, sentence in corrected.items():
            if sentence != logged.get(name):
                self._node.get_logger().warning(sentence)
        self._logged_corrections = corrected
        self._corrections_logged_at = now
