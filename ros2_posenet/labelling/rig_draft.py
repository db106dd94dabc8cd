"""Drafts a rig file from what a recording holds. What it cannot tell, it leaves to fill in."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from ros2_posenet.data.bag_recording import IMAGE_KINDS
from ros2_posenet.data.camera_topics import infos_beside
from ros2_posenet.data.mocap import POSE_READERS, Link
from ros2_posenet.data.recording import Stream
from ros2_posenet.util.arrays import norm

_TRACKER_WORDS = ('qualisys', 'mocap', 'vrpn', 'rigid')
_STILL_M = 0.05
_TRAVEL_QUANTILES = (0.05, 0.95)  # A body's travel leaves out its glitches.
_SURVEY = (
    '# A survey fixes the scale and the valve frame. mark_panel writes it; or fill this in.',
    '# Give three or more points, not in a line, each seen in two or more frames far apart.',
    '# xyz is in metres, with x into the panel, y right and z down. Frames count from 0.',
    '# survey:',
    '#   points:',
    *['#     - {xyz: [X, Y, Z], pixels: {FRAME: [U, V], OTHER_FRAME: [U, V]}}'] * 3,
)


@dataclass
class Topic:
    kind: str
    count: int = 0
    streams: dict[Link, Stream] = field(default_factory=lambda: defaultdict(Stream))
    """A sensor's messages are filed under their frame, as the link's parent."""

    @property
    def frames(self) -> set[str]:
        return {link.parent for link in self.streams} - {''}


@dataclass(frozen=True)
class _Body:
    topic: str
    link: Link
    travel_m: float

    @property
    def tracked(self) -> bool:
        """Whether its names speak of motion capture."""
        return any(word in f'{self.topic} {self.link.parent}'.lower() for word in _TRACKER_WORDS)

    @property
    def source(self) -> str:
        body = f', body: {_quoted(self.link.child)}' if self.link.child else ''
        return f'{{topic: {_quoted(self.topic)}{body}}}'


def printable(text: str) -> str:
    """Escape what would end a line or upset a parser, in the way that YAML's strings do too."""
    return ''.join(c if c.isprintable() else c.encode('unicode_escape').decode() for c in text)


def _quoted(text: str) -> str:
    return '"' + printable(text.replace('\\', '\\\\').replace('"', '\\"')) + '"'


def _usable(topics: dict[str, Topic], kinds: Collection[str]) -> list[str]:
    return [
        name
        for name, topic in topics.items()
        if topic.kind in kinds and topic.count and 'depth' not in name.lower()
    ]


def _best(topics: dict[str, Topic], kinds: Collection[str], liked: str) -> str | None:
    names = _usable(topics, kinds)
    return max(names, key=lambda name: (liked in name, topics[name].count), default=None)


def _camera(topics: dict[str, Topic]) -> Iterator[str]:
    yield 'camera:'
    if not (image := _best(topics, IMAGE_KINDS, 'compressed')):
        yield '  topic:  # No images here: add the bag that has them.'
        return
    yield f'  topic: {_quoted(image)}'
    infos = _usable(topics, ['CameraInfo'])
    same_frame = {name for name in infos if topics[name].frames & topics[image].frames}
    beside = infos_beside(image, infos)
    others = {frame for name in _usable(topics, IMAGE_KINDS) for frame in topics[name].frames}
    others -= topics[image].frames
    beside = {name for name in beside if not topics[name].frames & others}
    # The frame alone proves nothing: drivers give every camera the same one by default.
    own = (beside & same_frame) or beside
    if len(own) == 1:
        yield f'  info_topic: {_quoted(own.pop())}'
    elif infos:
        choices = ', '.join(map(_quoted, sorted(infos)))
        yield f"  # info_topic:  # Set it only if one of these is this camera's own: {choices}"


def _bodies(topics: dict[str, Topic]) -> Iterator[_Body]:
    for name, topic in topics.items():
        if topic.kind not in POSE_READERS:
            continue
        for link, stream in topic.streams.items():
            xyz = stream.values[:, :3]
            xyz = xyz[np.isfinite(xyz).all(1)]
            if len(xyz) > 1:
                low, high = np.quantile(xyz, _TRAVEL_QUANTILES, axis=0)
                yield _Body(name, link, float(norm(high - low)))


def _mocap(topics: dict[str, Topic]) -> Iterator[str]:
    yield 'mocap:'
    if not (bodies := list(_bodies(topics))):
        yield '  vehicle:  # No poses here: add their bag, or write {file: take_6D.tsv}.'
        return
    vehicle = max(bodies, key=lambda body: (body.tracked, body.travel_m))
    yield f'  vehicle: {vehicle.source}  # A guess: it moves {vehicle.travel_m:.2f} m.'
    for body in bodies:
        # On /tf, what stands still in another frame may be a part of the vehicle.
        same_world = not body.link.child or body.link.parent == vehicle.link.parent
        alike = body.source != vehicle.source and body.tracked >= vehicle.tracked and same_world
        if alike and body.travel_m < _STILL_M:
            yield f'  template: {body.source}  # A guess: it stands still.'
            return


def draft_video_rig() -> Iterator[str]:
    """Yield the lines of the file for videos and folders of images."""
    yield 'camera:'
    yield '  # calibration: ost.yaml  # Optional with a survey. One that is given is checked.'
    yield "# imu: {file: dive.tlog}  # Optional: ArduSub's .tlog or .BIN of the same dive."
    yield from _SURVEY


def draft_rig(topics: dict[str, Topic]) -> Iterator[str]:
    """Yield the lines of the file."""
    yield from _camera(topics)
    if imu := _best(topics, ['Imu'], 'raw'):
        yield f'imu: {{topic: {_quoted(imu)}}}'
    yield from _mocap(topics)
    yield '# Measure these, in metres. The angles are for a body with x forward and z down.'
    yield 'vehicle_from_camera: {xyz: [X, Y, Z], rpy_deg: [90, 0, 90]}'
    if imu:
        yield 'vehicle_from_imu: {xyz: [X, Y, Z], rpy_deg: [180, 0, 0]}'
    yield 'template_from_valve: {xyz: [X, Y, Z], rpy_deg: [0, 0, 0]}'
    if not any(_bodies(topics)):
        yield '# Without motion capture, remove mocap and the lines to measure.'
        yield from _SURVEY
