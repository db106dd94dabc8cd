"""Message definitions for bags that carry none, as those of Humble and earlier."""

from functools import cache

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

_HEADER = 'std_msgs/Header header'
_MOCAP4ROS2 = {
    'Marker': 'int8 id_type;int32 marker_index;string marker_name;geometry_msgs/Point translation',
    'RigidBody': 'string rigid_body_name;Marker[] markers;geometry_msgs/Pose pose',
    'RigidBodies': f'{_HEADER};uint32 frame_number;RigidBody[] rigidbodies',
}
DEFINITIONS = {
    'mocap4r2_msgs': _MOCAP4ROS2,
    'mocap_msgs': _MOCAP4ROS2,
    'motion_capture_tracking_interfaces': {
        'NamedPose': 'string name;geometry_msgs/Pose pose',
        'NamedPoseArray': f'{_HEADER};NamedPose[] poses',
    },
    'ffmpeg_image_transport_msgs': {
        'FFMPEGPacket': f'{_HEADER};int32 width;int32 height;string encoding;uint64 pts;'
        'uint8 flags;bool is_bigendian;uint8[] data',
    },
    'foxglove_msgs': {
        'CompressedVideo': 'builtin_interfaces/Time timestamp;string frame_id;uint8[] data;'
        'string format',
    },
}


def add_driver_types(store: Typestore) -> Typestore:
    """Teach a store the messages of the motion-capture and video drivers."""
    for package, messages in DEFINITIONS.items():
        for name, fields in messages.items():
            store.register(get_types_from_msg(fields.replace(';', '\n'), f'{package}/msg/{name}'))
    return store


@cache
def default_store() -> Typestore:
    return add_driver_types(get_typestore(Stores.ROS2_HUMBLE))
