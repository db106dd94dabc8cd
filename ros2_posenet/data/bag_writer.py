"""Writes the sensors of a dive as a ROS 2 or ROS 1 bag, without ROS."""

from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.sensors.images import Frame
from ros2_posenet.util.arrays import Array


class BagWriter:
    """Use in `with`. A path that ends in .bag gets ROS 1; any other a ROS 2 folder."""

    def __init__(self, path: Path, storage: str = 'mcap') -> None:
        self._ros1 = path.suffix == '.bag'
        self.store = get_typestore(Stores.ROS1_NOETIC if self._ros1 else Stores.ROS2_LYRICAL)
        plugin = rosbag2.StoragePlugin[storage.upper()]
        self._writer: Any = (
            rosbag1.Writer(path)
            if self._ros1
            else rosbag2.Writer(path, version=8, storage_plugin=plugin)
        )
        self._connections: dict[str, Any] = {}

    def __enter__(self) -> BagWriter:
        self._writer.open()
        return self

    def __exit__(self, *error: Any) -> None:
        self._writer.__exit__(*error)

    def make(self, kind: str, *values: Any) -> Any:
        """Build a message of a kind such as 'geometry_msgs/Point' from its fields in order."""
        return self.store.types[kind.replace('/', '/msg/')](*values)

    def header(self, stamp_ns: int, frame: str) -> Any:
        stamp = self.make('builtin_interfaces/Time', *divmod(int(stamp_ns), 1_000_000_000))
        return self.make('std_msgs/Header', *([0] if self._ros1 else []), stamp, frame)

    def write(self, topic: str, received_ns: int, msg: Any) -> None:
        kind = msg.__msgtype__
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, kind, typestore=self.store
            )
        serialise = self.store.serialize_ros1 if self._ros1 else self.store.serialize_cdr
        self._writer.write(self._connections[topic], int(received_ns), serialise(msg, kind))

    def image(self, stamp_ns: int, frame: Frame) -> Any:
        header = self.header(stamp_ns, 'camera_optical')
        at = frame.layout
        if at.compressed:
            return self.make('sensor_msgs/CompressedImage', header, at.encoding, frame.data)
        shape = at.height, at.width, at.encoding, int(at.big_endian), at.step
        return self.make('sensor_msgs/Image', header, *shape, frame.data)

    def camera_info(self, stamp_ns: int, camera: Camera) -> Any:
        return self.make(
            'sensor_msgs/CameraInfo',
            self.header(stamp_ns, 'camera_optical'),
            camera.height,
            camera.width,
            camera.model,
            np.array(camera.distortion, float),
            camera.matrix.ravel(),
            np.eye(3).ravel(),
            np.c_[camera.matrix, np.zeros(3)].ravel(),
            0,
            0,
            self.make('sensor_msgs/RegionOfInterest', 0, 0, 0, 0, False),
        )

    def pose(self, xyz_xyzw: Array) -> Any:
        position = self.make('geometry_msgs/Point', *xyz_xyzw[:3])
        orientation = self.make('geometry_msgs/Quaternion', *xyz_xyzw[3:])
        return self.make('geometry_msgs/Pose', position, orientation)

    def pose_stamped(self, stamp_ns: int, xyz_xyzw: Array) -> Any:
        header = self.header(stamp_ns, 'mocap')
        return self.make('geometry_msgs/PoseStamped', header, self.pose(xyz_xyzw))

    def imu(self, stamp_ns: int, gyro: Array, accel: Array) -> Any:
        return self.make(
            'sensor_msgs/Imu',
            self.header(stamp_ns, 'base_link'),
            self.make('geometry_msgs/Quaternion', 0.0, 0.0, 0.0, 1.0),
            np.r_[-1.0, np.zeros(8)],  # No orientation, as on mavros's data_raw.
            self.make('geometry_msgs/Vector3', *gyro),
            np.zeros(9),
            self.make('geometry_msgs/Vector3', *accel),
            np.zeros(9),
        )
