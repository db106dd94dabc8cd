"""Describes a recording, and drafts its rig file. The whole output is valid YAML."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ros2_posenet.core.arrays import norm
from ros2_posenet.core.progress import progress
from ros2_posenet.core.report import as_text
from ros2_posenet.data.bags import Bag, find_bags, group_overlapping
from ros2_posenet.data.mocap import POSE_READERS, short_kind
from ros2_posenet.data.recording import IMAGE_KINDS, Stream, add_poses, message_stamp
from ros2_posenet.labelling.clocks import repair

_USED = (*IMAGE_KINDS, 'CameraInfo', 'Imu', *POSE_READERS)


@dataclass
class _Topic:
    kind: str
    count: int = 0
    streams: dict[str, Stream] = field(default_factory=lambda: defaultdict(Stream))  # By body.


def _read(bags: list[Bag]) -> dict[str, _Topic]:
    topics: dict[str, _Topic] = {}
    for bag in bags:
        for name, info in bag.topics.items():
            topics.setdefault(name, _Topic(short_kind(info.kind))).count += info.count
        used = {name for name in bag.topics if topics[name].kind in _USED}
        for _ in bag.raw_messages(set(bag.topics) - used):
            pass  # Read only to learn whether all are there.
        total = sum(bag.topics[name].count for name in used)
        for message in progress(bag.messages(used), 'Reading', total):
            topic = topics[message.topic]
            if topic.kind in POSE_READERS:
                add_poses(topic.streams, message)
            else:
                topic.streams[''].append(message_stamp(message.content), message.received_ns)
    return topics


def _problems(stream: Stream) -> Iterator[str]:
    timeline = repair(stream.stamp_ns, stream.received_ns)
    yield from timeline.problems
    if timeline.lag_ns is None:
        yield 'its stamps drift against the times of receipt'
    elif abs(timeline.lag_ns) > 5e8:
        yield f'its stamps are {timeline.lag_ns / 1e9:.3f} s behind the times of receipt'
    if len(step_s := np.diff(timeline.time_ns) / 1e9):
        if backwards := int((step_s <= 0).sum()):
            yield f'{backwards} stamps repeat or go backwards'
        if (gaps := step_s > max(4 * np.median(step_s), 0.1)).any():
            yield f'{gaps.sum()} gaps, the longest {step_s.max():.1f} s'


def _describe(bags: list[Bag], topics: dict[str, _Topic]) -> Iterator[str]:
    seconds = (max(bag.end_ns for bag in bags) - bags[0].start_ns) / 1e9
    yield f'{" + ".join(str(bag.path) for bag in bags)}: {seconds:.1f} s'
    rows = [['topic', 'type', 'messages', 'Hz']]
    for name, topic in sorted(topics.items()):
        rate = f'{topic.count / seconds:.1f}' if seconds > 0.01 else '-'
        rows.append([name, topic.kind, str(topic.count), rate])
    yield from as_text(rows).splitlines()
    for name, topic in sorted(topics.items()):
        if bodies := sorted(filter(None, topic.streams)):
            yield f'{name}: bodies {", ".join(bodies)}'
        for body, stream in topic.streams.items():
            yield from (f'{name} {body}'.strip() + f': {p}' for p in _problems(stream))
    yield ''


def _draft(topics: dict[str, _Topic]) -> Iterator[str]:
    def best(kinds: Collection[str], liked: str) -> str | None:
        names = [
            n for n, t in topics.items() if t.kind in kinds and t.count and 'depth' not in n.lower()
        ]
        name = max(names, key=lambda n: (liked in n, topics[n].count), default=None)
        return name and json.dumps(name)

    image = best(IMAGE_KINDS, 'compressed')
    yield 'camera:'
    yield f'  topic: {image}' if image else '  topic:  # No images here: add the bag that has them.'
    if info := best(['CameraInfo'], (image or '//').split('/')[1]):
        yield f'  info_topic: {info}'
    if imu := best(['Imu'], 'raw'):
        yield f'imu: {{topic: {imu}}}'
    travel = {}
    for name, topic in topics.items():
        for body, stream in topic.streams.items() if topic.kind in POSE_READERS else ():
            if len(xyz := (xyz := stream.values[:, :3])[np.isfinite(xyz).all(1)]) > 1:
                source = f'topic: {json.dumps(name)}' + f', body: {json.dumps(body)}' * bool(body)
                named = any(word in name.lower() for word in ('qualisys', 'mocap', 'vrpn', 'rigid'))
                travel[source] = (
                    named,
                    float(norm(np.ptp(np.quantile(xyz, [0.05, 0.95], axis=0), axis=0))),
                )
    vehicle = max(travel, key=lambda source: travel[source], default=None)
    yield 'mocap:'
    if vehicle is None:
        yield '  vehicle:  # No poses here: add their bag, or write {file: take_6D.tsv}.'
    else:
        yield f'  vehicle: {{{vehicle}}}  # A guess: it moves {travel[vehicle][1]:.2f} m.'
        still = [
            s
            for s, (named, m) in travel.items()
            if s != vehicle and named >= travel[vehicle][0] and m < 0.05
        ]
        if still:
            yield f'  template: {{{still[0]}}}  # A guess: it stands still.'
    yield '# Measure these, in metres. The angles are for a body with x forward and z down.'
    yield 'vehicle_from_camera: {xyz: [X, Y, Z], rpy_deg: [90, 0, 90]}'
    if imu:
        yield 'vehicle_from_imu: {xyz: [X, Y, Z], rpy_deg: [180, 0, 0]}'
    yield 'template_from_valve: {xyz: [X, Y, Z], rpy_deg: [0, 0, 0]}'


def inspect_bags(paths: Sequence[Path]) -> str:
    lines: list[str] = []
    every: dict[str, _Topic] = {}
    with ExitStack() as stack:
        bags = [stack.enter_context(Bag(path)) for path in find_bags(paths)]
        for group in group_overlapping(bags):
            every |= (topics := _read(group))
            lines += [f'# {line}'.rstrip() for line in _describe(group, topics)]
    return '\n'.join([*lines, *_draft(every)])
