"""Reads ROS 1 and ROS 2 bags without ROS, and never comes up short in silence."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, MessageDefinitionFormat
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ros2_posenet.data.mcap_file import McapFile
from ros2_posenet.data.message_types import default_store
from ros2_posenet.util.errors import BagError, PoseNetError
from ros2_posenet.util.yaml_files import read_yaml

_STORAGE_SUFFIXES = ('.db3', '.mcap')


@dataclass(frozen=True)
class TopicInfo:
    kind: str  # Such as sensor_msgs/msg/Image.
    count: int


@dataclass(frozen=True)
class Message:
    topic: str
    received_ns: int
    content: Any


def by_number(path: Path) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r'(\d+)', path.name)]


def _storage_files(folder: Path) -> list[Path]:
    found = (p for p in folder.iterdir() if p.suffix in _STORAGE_SUFFIXES and p.name[0] != '.')
    return sorted(found, key=by_number)


def bags_in(path: Path) -> list[Path]:
    """A folder that is no bag stands for the bags below it."""
    if path.name == 'metadata.yaml':
        return [path.parent]
    if not path.is_dir() or (path / 'metadata.yaml').exists():
        return [path]
    files = _storage_files(path)
    splits = len({re.sub(r'_\d+$', '', file.stem) for file in files}) == 1
    found = [path] if splits else files
    for child in sorted(path.iterdir(), key=by_number):
        named = child.name.endswith(('.bag', '.bag.active', '.db3.zstd', '.mcap.zstd'))
        if child.name[0] != '.' and (named or child.is_dir()):
            found += bags_in(child)
    return found


def files_of(bags: Iterable[Path]) -> Iterator[Path]:
    """Yield the files that make up the bags."""
    for bag in bags:
        if bag.is_dir():
            yield from (*_storage_files(bag), *bag.glob('*.zstd'), bag / 'metadata.yaml')
        else:
            yield bag


def _storage_reader(file: Path) -> McapFile | rosbag2.Reader:
    return McapFile(file) if file.suffix == '.mcap' else rosbag2.Reader(file)


class Bag:
    """One ROS 1 file, or one ROS 2 bag with all its splits. Use in `with`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._ros1 = path.is_file() and path.name.endswith(('.bag', '.bag.active'))
        self._stack = ExitStack()
        self._declared: Counter[str] = Counter()
        self.topics: dict[str, TopicInfo] = {}

    def __enter__(self) -> Bag:
        with ExitStack() as stack, self._translated():
            self._readers = [stack.enter_context(reader) for reader in self._make_readers()]
            for connection in (c for reader in self._readers for c in reader.connections):
                known = self.topics.get(name := _name(connection))
                count = connection.msgcount + (known.count if known else 0)
                self.topics[name] = TopicInfo(connection.msgtype, count)
            used = [reader for reader in self._readers if reader.message_count]
            self.start_ns = min((reader.start_time for reader in used), default=0)
            self.end_ns = max((reader.end_time for reader in used), default=0)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def _make_readers(self) -> list[Any]:
        if self._ros1:
            return [rosbag1.Reader(self.path)]
        if self.path.is_file():
            return [_storage_reader(self.path)]
        if (metadata := self.path / 'metadata.yaml').exists() and metadata.stat().st_size:
            about = read_yaml(metadata)['rosbag2_bagfile_information']
            if about.get('compression_format'):
                return [rosbag2.Reader(self.path)]
            for entry in about['topics_with_message_count']:
                topic = '/' + entry['topic_metadata']['name'].strip('/')
                self._declared[topic] += entry['message_count']
        # File by file, because rosbags yields nothing for a topic whose QoS is spelt one way in
        # metadata.yaml and another in the storage.
        if not (files := _storage_files(self.path)):
            raise BagError(f'{self.path} holds no .db3 or .mcap file. Copy the whole bag again.')
        return [_storage_reader(file) for file in files]

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except PoseNetError:
            raise
        except Exception as error:  # Damage surfaces as any error of five storage libraries.
            cause = str(error) or type(error).__name__
            raise BagError(f'Cannot read {self.path}: {cause:.150}. {self._remedy()}') from None

    def _remedy(self) -> str:
        if self._ros1:
            return 'If the recording was cut short, run `rosbag reindex` on it.'
        files = _storage_files(self.path) if self.path.is_dir() else [self.path]
        return {
            '.mcap': 'If the recording was cut short, run `mcap recover` on its last file.',
            '.zstd': 'Give the folder with its metadata.yaml, or unpack the files with `unzstd`.',
            '.db3': "Copy the whole bag again, or mend it with sqlite3's `.recover`.",
        }.get(files[-1].suffix if files else '', 'Give a whole bag, or an MP4, MKV or MOV.')

    def _decoder(self, connection: Connection) -> Callable[[bytes], Any]:
        kind = connection.msgtype
        if connection.msgdef.format == MessageDefinitionFormat.MSG and connection.msgdef.data:
            store = get_typestore(Stores.EMPTY)
            store.register(get_types_from_msg(connection.msgdef.data, kind))
        elif kind not in (store := default_store()).types:
            raise BagError(
                f'{self.path} does not define {kind}, the type of {connection.topic}. '
                'Rewrite it with `ros2 bag convert` to mcap, where that type is installed.'
            )
        ros1 = self._ros1 or getattr(connection.ext, 'serialization_format', '') == 'ros1'
        deserialise = store.deserialize_ros1 if ros1 else store.deserialize_cdr
        return lambda raw: deserialise(raw, kind)

    def raw_messages(self, topics: Collection[str]) -> Iterator[tuple[Connection, int, bytes]]:
        """Yield undecoded messages in order of receipt, then check that none went missing."""
        seen: Counter[str] = Counter()
        with self._translated():
            for reader in self._readers:
                if wanted := [c for c in reader.connections if _name(c) in topics]:
                    for connection, received_ns, raw in reader.messages(wanted):
                        seen[_name(connection)] += 1
                        yield connection, received_ns, raw
        for topic in topics:
            stored = self.topics[topic].count if topic in self.topics else 0
            if seen[topic] < (declared := max(stored, self._declared[topic])):
                raise BagError(
                    f'{self.path} declares {declared} messages on {topic} but holds '
                    f'{seen[topic]}. Copy the whole bag again; or, to use what is there, run '
                    f'`{"rosbag" if self._ros1 else "ros2 bag"} reindex` on it.'
                )

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        decoders: dict[tuple[str, str], Callable[[bytes], Any]] = {}
        with self._translated():
            for connection, received_ns, raw in self.raw_messages(topics):
                if (key := (connection.topic, connection.msgtype)) not in decoders:
                    decoders[key] = self._decoder(connection)
                yield Message(_name(connection), received_ns, decoders[key](raw))


def _name(connection: Connection) -> str:
    return '/' + connection.topic.strip('/')


def group_overlapping(bags: Iterable[Bag]) -> list[list[Bag]]:
    """Return the recordings: bags that overlap in time, earliest first."""
    groups: list[list[Bag]] = []
    for bag in sorted(bags, key=lambda bag: bag.start_ns):
        if groups and bag.start_ns < max(other.end_ns for other in groups[-1]):
            groups[-1].append(bag)
        else:
            groups.append([bag])
    return groups
