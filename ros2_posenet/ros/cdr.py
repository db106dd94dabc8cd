"""Reads and writes the busiest messages with rosbags, in a fraction of rclpy's time."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rosbags.typesys import Stores, get_typestore

from ros2_posenet.fusion.imu_propagator import Odometry

_STORE = get_typestore(Stores.ROS2_LYRICAL)
_ODOMETRY = 'nav_msgs/msg/Odometry'
_STORE.get_msgdef(_ODOMETRY)  # Compiles it now, not at the first message.

_Time = _STORE.types['builtin_interfaces/msg/Time']
_Header = _STORE.types['std_msgs/msg/Header']
_Point = _STORE.types['geometry_msgs/msg/Point']
_Quaternion = _STORE.types['geometry_msgs/msg/Quaternion']
_Vector3 = _STORE.types['geometry_msgs/msg/Vector3']
_Pose = _STORE.types['geometry_msgs/msg/Pose']
_Twist = _STORE.types['geometry_msgs/msg/Twist']
_PoseWithCovariance = _STORE.types['geometry_msgs/msg/PoseWithCovariance']
_TwistWithCovariance = _STORE.types['geometry_msgs/msg/TwistWithCovariance']
_Odometry = _STORE.types[_ODOMETRY]


def deserializer(typename: str) -> Callable[[bytes], Any]:
    """Return a reader of a type such as sensor_msgs/msg/Image. Its arrays view the given bytes."""
    _STORE.get_msgdef(typename)  # Compiles it now, not at the first message.
    return partial(_STORE.deserialize_cdr, typename=typename)


def serialize_odometry(state: Odometry, frame: str, child_frame: str) -> bytes:
    """Return a nav_msgs/Odometry as rclpy publishes it."""
    stamp = _Time(*divmod(max(state.time_ns, 0), 1_000_000_000))
    xyz_xyzw = state.upright_from_imu.row().tolist()
    pose = _Pose(_Point(*xyz_xyzw[:3]), _Quaternion(*xyz_xyzw[3:]))
    velocities = state.twist.tolist()
    twist = _Twist(_Vector3(*velocities[:3]), _Vector3(*velocities[3:]))
    msg = _Odometry(
        _Header(stamp, frame),
        child_frame,
        _PoseWithCovariance(pose, state.pose_covariance.ravel()),
        _TwistWithCovariance(twist, state.twist_covariance.ravel()),
    )
    return bytes(_STORE.serialize_cdr(msg, _ODOMETRY))
