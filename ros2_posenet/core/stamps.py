"""Message stamps as integer nanoseconds."""

from typing import Any


def to_ns(stamp: Any) -> int:
    """Convert a builtin_interfaces/Time, from rclpy or rosbags."""
    return int(stamp.sec) * 1_000_000_000 + int(stamp.nanosec)


def seconds_to_ns(seconds: float) -> int:
    return round(seconds * 1e9)
