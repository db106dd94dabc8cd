"""Poses of named bodies, from the messages of the common motion-capture drivers."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from ros2_posenet.util.errors import ConfigError

# The header, the body's name ('' where a topic carries one body), position and orientation.
type BodyPose = tuple[Any, str, Any, Any]


TF_KINDS = ('TFMessage', 'tfMessage')


class Link(NamedTuple):
    """The pose of the child in the parent. The child is '' where a topic carries one body."""

    parent: str
    child: str


def plain_name(name: str) -> str:
    """ROS 1 may put a slash before a frame's name."""
    return name.strip().lstrip('/')


def _of(header: Any, name: str, pose: Any) -> BodyPose:
    return header, name, pose.position, pose.orientation


def _transform(msg: Any) -> BodyPose:
    return msg.header, msg.child_frame_id, msg.transform.translation, msg.transform.rotation


def _named_poses(msg: Any) -> Iterable[BodyPose]:
    return [_of(msg.header, body.name, body.pose) for body in msg.poses]


POSE_READERS: dict[str, Callable[[Any], Iterable[BodyPose]]] = {
    'PoseStamped': lambda msg: [_of(msg.header, '', msg.pose)],
    'PoseWithCovarianceStamped': lambda msg: [_of(msg.header, '', msg.pose.pose)],
    'Odometry': lambda msg: [_of(msg.header, '', msg.pose.pose)],
    'TransformStamped': lambda msg: [_transform(msg)],
    **dict.fromkeys(TF_KINDS, lambda msg: map(_transform, msg.transforms)),
    'RigidBodies': lambda msg: [
        _of(msg.header, body.rigid_body_name, body.pose) for body in msg.rigidbodies
    ],
    'NamedPoseArray': _named_poses,
    'NamedPoseArrayV2': _named_poses,
    'Subject': lambda msg: [] if msg.occluded else [_of(msg.header, msg.name, msg)],
}


def short_kind(kind: str) -> str:
    """Return 'Image' for 'sensor_msgs/msg/Image'."""
    return kind.rpartition('/')[2]


def choose_body(bodies: Collection[str], name: str | None, source: object) -> str:
    """Return the named body, or the only one."""
    if len(bodies) == 1 and (name is None or '' in bodies):
        return next(iter(bodies))
    if name is not None and plain_name(name) in bodies:
        return plain_name(name)
    if not bodies:
        raise ConfigError(f'{source} never shows a body. Check that motion capture was tracking.')
    problem = 'holds several bodies' if name is None else f'has no body {name!r}'
    raise ConfigError(f'{source} {problem}. Set body to one of: {", ".join(sorted(bodies))}.')
