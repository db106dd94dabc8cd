"""Conversions between our results and ROS messages."""

import array
from typing import Any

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

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.covariance import expected_error
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.results import Estimate, Fix
from ros2_posenet.sensors.images import Frame
from ros2_posenet.util.arrays import Array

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


def pose_stamped(header: Header, given: Pose) -> PoseStamped:
    return PoseStamped(header=header, pose=pose(given))


def read_pose(msg: Any) -> Pose:
    p = msg.position
    q = msg.orientation
    return Pose.from_row([p.x, p.y, p.z, q.x, q.y, q.z, q.w])


def with_covariance(stamped: PoseStamped, covariance: Array) -> PoseWithCovarianceStamped:
    msg = PoseWithCovarianceStamped(header=stamped.header)
    msg.pose.pose = stamped.pose
    msg.pose.covariance = covariance.ravel()
    return msg


def status(header: Header, estimate: Estimate, name: str) -> DiagnosticArray:
    """OK only if this very image bore the pose out."""
    values = {
        'state': estimate.state,
        'reason': estimate.reason,
        'expected_m': '',
        'expected_deg': '',
    }
    if isinstance(fix := estimate.fused, Fix):
        metres, degrees = expected_error(fix.covariance)
        values['expected_m'] = f'{metres:.7f}'
        values['expected_deg'] = f'{degrees:.7f}'
    entry = DiagnosticStatus(
        level=_LEVELS[estimate.state],
        name=name,
        message='; '.join(filter(None, (estimate.state, estimate.reason))),
        values=[KeyValue(key=key, value=value) for key, value in values.items()],
    )
    return DiagnosticArray(header=header, status=[entry])


def transform(stamped: PoseStamped, child: str) -> TransformStamped:
    msg = TransformStamped(header=stamped.header, child_frame_id=child)
    p = stamped.pose.position
    msg.transform.translation = Vector3(x=p.x, y=p.y, z=p.z)
    msg.transform.rotation = stamped.pose.orientation
    return msg


def image(header: Header, frame: Frame) -> Image | CompressedImage:
    # rclpy takes an array.array as it is, and checks any other sequence byte by byte.
    data = array.array('B', frame.data.tobytes())
    layout = frame.layout
    if layout.compressed:
        return CompressedImage(header=header, format=layout.encoding, data=data)
    return Image(
        header=header,
        width=layout.width,
        height=layout.height,
        step=layout.step,
        encoding=layout.encoding,
        is_bigendian=layout.big_endian,
        data=data,
    )


def camera_info(header: Header, camera: Camera) -> CameraInfo:
    return CameraInfo(
        header=header,
        width=camera.width,
        height=camera.height,
        k=camera.matrix.ravel(),
        distortion_model=camera.model,
        d=[float(value) for value in camera.distortion],
    )


def imu(header: Header, gyro: Array, accel: Array) -> Imu:
    msg = Imu(header=header, angular_velocity=_vector(gyro), linear_acceleration=_vector(accel))
    msg.orientation_covariance[0] = -1  # No orientation is given.
    return msg
