"""Message stamps as integer nanoseconds."""

from typing import Any


def to_ns(stamp: Any) -> int:
    """Convert a builtin_interfaces/Time, from rclpy or rosbags."""
    return int(stamp.sec) * 1_000_000_000 + int(stamp.nanosec)


def seconds_to_ns(seconds: float) -> int:
    return round(seconds * 1e9)


def is_due(stamp_ns: int, last_ns: int | None, period_s: float) -> bool:
    """Tell whether a period lies between now and the last time, or there was none."""
    return last_ns is None or abs(stamp_ns - last_ns) >= 1e9 * period_s
