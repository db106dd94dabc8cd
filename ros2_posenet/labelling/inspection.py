"""Describes a recording, and drafts its rig file. The whole output is valid YAML."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from ros2_posenet.config.labelling import DEFAULT_LABELLING
from ros2_posenet.data.bag_recording import IMAGE_KINDS, add_poses, message_stamp
from ros2_posenet.data.bags import Bag
from ros2_posenet.data.file_recording import FileRecording
from ros2_posenet.data.image_folder import ImageFolder
from ros2_posenet.data.mocap import POSE_READERS, Link, plain_name, short_kind
from ros2_posenet.data.sources import open_sources
from ros2_posenet.labelling.clocks import Timeline, repair
from ros2_posenet.labelling.image_times import image_timeline
from ros2_posenet.labelling.rig_draft import Topic, draft_rig, draft_video_rig, printable
from ros2_posenet.reporting.page import as_text
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.progress import progress

_USED = (*IMAGE_KINDS, 'CameraInfo', 'Imu', *POSE_READERS)
# What is worth a remark.
_LARGE_LAG_S = 0.5
_GAP_PERIODS = 4.0
_MIN_GAP_S = 0.1
_MIN_DURATION_S = 0.01  # A shorter recording has no rates.


def _read(bags: list[Bag]) -> dict[str, Topic]:
    topics: dict[str, Topic] = {}
    for bag in bags:
        for name, info in bag.topics.items():
            topics.setdefault(name, Topic(short_kind(info.kind))).count += info.count
        used = {name for name in bag.topics if topics[name].kind in _USED}
        for _ in bag.raw_messages(set(bag.topics) - used):
            pass  # Read only to learn whether all are there.
        total = sum(bag.topics[name].count for name in used)
        for message in progress(bag.messages(used), 'Reading', total):
            streams = topics[message.topic].streams
            msg = message.content
            if topics[message.topic].kind in POSE_READERS:
                add_poses(streams, message)
            else:
                frame = plain_name(getattr(msg, 'header', msg).frame_id)
                streams[Link(frame, '')].append(message_stamp(msg), message.received_ns)
    return topics


def _problems(timeline: Timeline) -> Iterator[str]:
    yield from timeline.problems
    if timeline.lag_ns is None:
        yield 'its stamps drift against the times of receipt'
    elif abs(timeline.lag_ns) > _LARGE_LAG_S * 1e9:
        yield f'its stamps are {timeline.lag_ns / 1e9:.3f} s behind the times of receipt'
    steps_s = np.diff(timeline.time_ns) / 1e9
    if not len(steps_s):
        return
    if backwards := int((steps_s <= 0).sum()):
        yield f'{backwards} stamps repeat or go backwards'
    gaps = steps_s > max(_GAP_PERIODS * np.median(steps_s), _MIN_GAP_S)
    if gaps.any():
        yield f'{gaps.sum()} gaps, the longest {steps_s.max():.1f} s'


def _describe(bags: list[Bag], topics: dict[str, Topic]) -> Iterator[str]:
    seconds = (max(bag.end_ns for bag in bags) - bags[0].start_ns) / 1e9
    yield f'{" + ".join(str(bag.path) for bag in bags)}: {seconds:.1f} s'
    rows = [['topic', 'type', 'messages', 'Hz']]
    for name, topic in sorted(topics.items()):
        rate = f'{topic.count / seconds:.1f}' if seconds > _MIN_DURATION_S else '-'
        rows.append([name, topic.kind, str(topic.count), rate])
    yield from as_text([[printable(cell) for cell in row] for row in rows]).splitlines()
    for name, topic in sorted(topics.items()):
        bodies = sorted(f'{link.child} in {link.parent}' for link in topic.streams if link.child)
        if bodies:
            yield f'{name}: bodies {", ".join(bodies)}'
        for link, stream in topic.streams.items():
            source = f'{name} {link.child}'.strip()
            timeline = repair(stream.stamp_ns, stream.received_ns, DEFAULT_LABELLING.clocks)
            yield from (f'{source}: {problem}' for problem in _problems(timeline))
    yield ''


def _describe_file(recording: FileRecording, first_frame: int) -> Iterator[str]:
    width, height = recording.size
    count = recording.frame_count
    seconds = np.ptp(recording.stamp_ns) / 1e9
    yield f'{recording.name}: {count} frames of {width}x{height}, {seconds:.1f} s'
    if first_frame:
        yield f'in a survey, its frame numbers begin at {first_frame}'
    if isinstance(recording, ImageFolder):
        yield f'from {recording.files[0].name} to {recording.files[-1].name}'
        yield 'the names are stamps' if recording.stamped else 'the names are not stamps'
    if recording.pixel_aspect != 1:
        yield f'its pixels are {recording.pixel_aspect:.3f} times as wide as they are high'
    if seconds:
        yield f'{(count - 1) / seconds:.1f} frames a second'
    yield from _problems(image_timeline(recording, DEFAULT_LABELLING.clocks))
    yield ''


def inspect_bags(paths: Sequence[Path]) -> str:
    lines: list[str] = []
    every: dict[str, Topic] = {}
    with ExitStack() as stack:
        sources = open_sources(paths, Rig(), stack)
        has_bags = any(isinstance(source, list) for source in sources)
        first_frame = 0
        for source in sources:
            if isinstance(source, list):
                topics = _read(source)
                every |= topics
                lines += _describe(source, topics)
            else:
                lines += _describe_file(source, first_frame)
                first_frame += 0 if has_bags else source.frame_count
    comments = [f'# {printable(line)}'.rstrip() for line in lines]
    return '\n'.join([*comments, *(draft_rig(every) if has_bags else draft_video_rig())])
