"""Reads the streams that a rig file names out of overlapping bags, in one pass."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from typing import Any

from ros2_posenet.data.bags import Bag, Message
from ros2_posenet.data.mocap import POSE_READERS, TF_KINDS, Link, plain_name, short_kind
from ros2_posenet.data.recording import Recording, Stream
from ros2_posenet.geometry.camera import Camera, is_rectified
from ros2_posenet.sensors.images import Frame
from ros2_posenet.sensors.imu import read_imu
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.sensors.video import Unpacker
from ros2_posenet.util.errors import BagError, ConfigError, ImageError
from ros2_posenet.util.stamps import to_ns

IMAGE_KINDS = ('CompressedImage', 'Image', 'FFMPEGPacket', 'CompressedVideo')
_STATIC = '_static'
_SAME_CALIBRATION_PX = 0.5
_MAX_OVERLAP_NS = 10**9  # Of two bags that follow each other.


def message_stamp(msg: Any) -> int:
    return to_ns(msg.header.stamp if hasattr(msg, 'header') else msg.timestamp)


def add_poses(links: dict[Link, Stream], message: Message) -> None:
    """Append a message's poses to the streams of their links."""
    read = POSE_READERS[short_kind(message.content.__msgtype__)]
    for header, name, p, q in read(message.content):
        stream = links[Link(plain_name(header.frame_id), plain_name(name))]
        stream.append(to_ns(header.stamp), message.received_ns, (p.x, p.y, p.z, q.x, q.y, q.z, q.w))


def topics_of(bags: Iterable[Bag], kinds: Collection[str]) -> set[str]:
    """Return the topics that hold messages of these kinds."""
    topics = (item for bag in bags for item in bag.topics.items())
    return {name for name, info in topics if info.count and short_kind(info.kind) in kinds}


def with_image_topic(rig: Rig, bags: list[Bag]) -> Rig:
    """Where the rig names no camera.topic, take the bags' only topic of images."""
    if rig.camera.topic:
        return rig
    if not (topics := sorted(topics_of(bags, IMAGE_KINDS))):
        raise BagError(f'{bags[0].path} holds no images. Add the bag of the same dive that does.')
    if len(topics) > 1:
        raise BagError(
            f'The bags hold images on several topics. Set camera.topic in the rig file to one of: '
            f'{", ".join(topics)}.'
        )
    return rig.model_copy(update={'camera': rig.camera.model_copy(update={'topic': topics[0]})})


class BagRecording(Recording):
    """Bags that overlap in time. `frames` also fills `poses`."""

    def __init__(self, bags: list[Bag], rig: Rig) -> None:
        self._bags = bags
        super().__init__(' + '.join(str(bag.path) for bag in bags), rig, 0)
        assert rig.camera.topic
        self.source = rig.camera.topic
        self.frame_count = self._require('camera.topic', rig.camera.topic, IMAGE_KINDS)
        self._refuse_two_cameras()
        calibrated = rig.camera.intrinsics or rig.camera.calibration
        self._info_topic = None if calibrated else rig.camera.info_topic
        if self._info_topic:
            self._require('camera.info_topic', self._info_topic, ['CameraInfo'])
        if rig.imu and rig.imu.topic:
            self._require('imu.topic', rig.imu.topic, ['Imu'])
        self.poses: dict[str, dict[Link, Stream]] = {}  # By topic.
        for role, source in rig.mocap.sources.items() if rig.mocap else ():
            if source.topic:
                self._require(f'mocap.{role}.topic', source.topic, POSE_READERS)
                self.poses |= {topic: defaultdict(Stream) for topic in self._tree(source.topic)}

    def _tree(self, topic: str) -> list[str]:
        """Return a topic of poses; for /tf or /tf_static, both of them."""
        topics = (item for bag in self._bags for item in bag.topics.items())
        of_tf = {name for name, info in topics if short_kind(info.kind) in TF_KINDS}
        moving = topic.removesuffix(_STATIC)
        return sorted({moving, moving + _STATIC} & of_tf) if topic in of_tf else [topic]

    def links(self, topic: str) -> dict[Link, Stream]:
        """Return the poses on a topic, with the rest of their TF tree. A moving link wins."""
        names = reversed(self._tree(topic))
        return {link: stream for name in names for link, stream in self.poses[name].items()}

    def is_static(self, link: Link, stream: Stream) -> bool:
        """Tell whether a stream came from /tf_static, and so should hold for all time."""
        static = (links for topic, links in self.poses.items() if topic.endswith(_STATIC))
        return any(links.get(link) is stream for links in static)

    def _require(self, key: str, topic: str, kinds: Collection[str]) -> int:
        fitting: dict[str, int] = defaultdict(int)
        for name, info in (item for bag in self._bags for item in bag.topics.items()):
            if short_kind(info.kind) in kinds and info.count:
                fitting[name] += info.count
        if topic in fitting:
            return fitting[topic]
        found = next((bag.topics[topic] for bag in self._bags if topic in bag.topics), None)
        problem = f'{found.kind} messages' if found and found.count else 'no messages'
        remedy = (
            f'Set {key} in the rig file to one of: {", ".join(sorted(fitting))}.'
            if fitting
            else f'No topic there suits {key}: add the bag that has it, which must overlap this '
            'one in time, or correct the rig file.'
        )
        raise BagError(f'{self.name} has {problem} on {topic}. {remedy}')

    def _refuse_two_cameras(self) -> None:
        filmed = [bag for bag in self._bags if self.source in bag.topics]
        for first, second in pairwise(filmed):
            overlap_ns = first.end_ns - second.start_ns
            if overlap_ns > min(_MAX_OVERLAP_NS, (first.end_ns - first.start_ns) / 2):
                raise BagError(
                    f'{first.path} and {second.path} both hold {self.source} for the '
                    'same time. Leave out the copy, or label them into separate sets.'
                )

    def read_camera(self) -> None:
        """Fill `camera` now from the first valid CameraInfo, which may come after many images."""
        for bag in self._bags if self._info_topic else ():
            for message in bag.messages([self._info_topic or '']):
                self._add_info(message.content)
                if self.camera:
                    return

    def frames(self) -> Iterator[Frame]:
        unpacker: Unpacker[tuple[int, int]] = Unpacker()
        try:
            for message in self._image_messages():
                times = message_stamp(message.content), message.received_ns
                yield from self._stamped(unpacker.add(message.content, times))
        except ImageError as error:
            raise BagError(f'{self.name}: {error}') from None
        yield from self._stamped(unpacker.flush())

    def _stamped(self, frames: list[tuple[tuple[int, int], Frame]]) -> Iterator[Frame]:
        for times, frame in frames:
            self.images.append(*times)
            yield frame

    def _image_messages(self) -> Iterator[Message]:
        imu_topic = self.rig.imu.topic if self.rig.imu else None
        named = (self.source, self._info_topic, imu_topic, *self.poses)
        streams = [bag.messages({topic for topic in named if topic}) for bag in self._bags]
        for message in heapq.merge(*streams, key=lambda message: message.received_ns):
            if message.topic == self.source:
                yield message
            elif message.topic == self._info_topic:
                self._add_info(message.content)
            elif message.topic != imu_topic:
                add_poses(self.poses[message.topic], message)
            elif (sample := read_imu(message.content)) is not None:
                self.imu.append(message_stamp(message.content), message.received_ns, sample)

    def _add_info(self, info: Any) -> None:
        try:
            camera = Camera.from_info(info, is_rectified(self.source))
        except ConfigError as error:
            raise BagError(f'{self._info_topic} in {self.name}: {error}') from None
        self.camera = self.camera or camera
        if not (self.camera and camera) or camera == self.camera:
            return
        if self.camera.disagreement_px(camera) > _SAME_CALIBRATION_PX:
            raise BagError(
                f'The calibration on {self._info_topic} changes during {self.name}. '
                'Name the right one with camera.calibration in the rig file.'
            )
