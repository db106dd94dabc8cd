"""Conversions between our results and ROS messages."""

import array
import struct
from functools import lru_cache
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import (
    Point,
    PoseStamped,
    PoseWithCovarianceStamped,
    Quaternion,
    TransformStamped,
    Vector3,
)
from geometry_msgs.msg import Pose as PoseMessage
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu
from std_msgs.msg import Header

from ros2_posenet.fusion.imu_propagator import Odometry
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.covariance import expected_error
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.results import Estimate, Fix
from ros2_posenet.sensors.images import Frame
from ros2_posenet.util.arrays import Array

_CDR = b'\0\1\0\0'  # Little-endian.
_LEVELS = {
    'tracking': DiagnosticStatus.OK,
    'coasting': DiagnosticStatus.WARN,
    'lost': DiagnosticStatus.ERROR,
}


def header(stamp_ns: int, frame: str) -> Header:
    sec, nanosec = divmod(max(stamp_ns, 0), 1_000_000_000)
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame)


def _vector(values: Array) -> Vector3:
    x, y, z = values.tolist()
    return Vector3(x=x, y=y, z=z)


def pose(given: Pose) -> PoseMessage:
    x, y, z, qx, qy, qz, qw = given.row().tolist()
    return PoseMessage(
        position=Point(x=x, y=y, z=z), orientation=Quaternion(x=qx, y=qy, z=qz, w=qw)
    )


def pose_stamped(head: Header, given: Pose) -> PoseStamped:
    return PoseStamped(header=head, pose=pose(given))


def read_pose(msg: Any) -> Pose:
    p = msg.position
    q = msg.orientation
    return Pose.from_row([p.x, p.y, p.z, q.x, q.y, q.z, q.w])


def with_covariance(stamped: PoseStamped, covariance: Array) -> PoseWithCovarianceStamped:
    msg = PoseWithCovarianceStamped(header=stamped.header)
    msg.pose.pose = stamped.pose
    msg.pose.covariance = covariance.ravel()
    return msg


def status(head: Header, estimate: Estimate, name: str) -> DiagnosticArray:
    """OK only if this very image bore the pose out."""
    values = {'state': estimate.state, 'reason': estimate.reason}
    values |= {'expected_m': '', 'expected_deg': ''}
    if isinstance(fix := estimate.fused, Fix):
        metres, degrees = expected_error(fix.covariance)
        values |= {'expected_m': f'{metres:.7f}', 'expected_deg': f'{degrees:.7f}'}
    about = DiagnosticStatus(
        level=_LEVELS[estimate.state],
        name=name,
        message='; '.join(filter(None, (estimate.state, estimate.reason))),
        values=[KeyValue(key=key, value=value) for key, value in values.items()],
    )
    return DiagnosticArray(header=head, status=[about])


def transform(stamped: PoseStamped, child: str) -> TransformStamped:
    msg = TransformStamped(header=stamped.header, child_frame_id=child)
    p = stamped.pose.position
    msg.transform.translation = Vector3(x=p.x, y=p.y, z=p.z)
    msg.transform.rotation = stamped.pose.orientation
    return msg


def odometry_bytes(state: Odometry, frame: str, child: str) -> bytes:
    """Return a serialised nav_msgs/Odometry. At the IMU's rate, rclpy's would cost too much."""
    numbers = [
        state.upright_from_imu.row(),
        state.pose_covariance.ravel(),
        state.twist,
        state.twist_covariance.ravel(),
    ]
    stamp = struct.pack('<iI', *divmod(max(state.time_ns, 0), 1_000_000_000))
    return _CDR + stamp + _names(frame, child) + np.concatenate(numbers, dtype='<f8').tobytes()


@lru_cache(4)
def _names(*names: str) -> bytes:
    """CDR strings, each a length and the text with a final zero, padded for doubles to follow."""
    packed = b''
    for text in (name.encode() + b'\0' for name in names):
        packed += bytes(-len(packed) % 4) + struct.pack('<I', len(text)) + text
    return packed + bytes(-len(packed) % 8)


def image(head: Header, frame: Frame) -> Image | CompressedImage:
    # rclpy takes an array.array as it is, and checks any other sequence byte by byte.
    data = array.array('B', frame.data.tobytes())
    at = frame.layout
    if at.compressed:
        return CompressedImage(header=head, format=at.encoding, data=data)
    size = {'width': at.width, 'height': at.height, 'step': at.step}
    return Image(header=head, encoding=at.encoding, is_bigendian=at.big_endian, data=data, **size)


def camera_info(head: Header, camera: Camera) -> CameraInfo:
    msg = CameraInfo(header=head, width=camera.width, height=camera.height, k=camera.matrix.ravel())
    msg.distortion_model = camera.model
    msg.d = [float(value) for value in camera.distortion]
    return msg


def imu(head: Header, gyro: Array, accel: Array) -> Imu:
    msg = Imu(header=head, angular_velocity=_vector(gyro), linear_acceleration=_vector(accel))
    msg.orientation_covariance[0] = -1
    return msg
