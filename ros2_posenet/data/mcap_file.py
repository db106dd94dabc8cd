"""Reads an MCAP file from any recorder. rosbags takes only those that rosbag2 would write."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Self

from mcap.reader import McapReader, NonSeekingReader, SeekingReader
from mcap.records import Channel, Message, Schema
from rosbags.interfaces import (
    Connection,
    ConnectionExtRosbag2,
    MessageDefinition,
    MessageDefinitionFormat,
)
from rosbags.typesys.msg import normalize_msgtype

_ROS_ENCODINGS = ('cdr', 'ros1')


class McapFile:
    """Has the interface of rosbags' readers. Use in `with`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._indexed: McapReader | None = None
        self.connections: list[Connection] = []
        self.message_count = 0
        self.start_time = 0
        self.end_time = 0

    def __enter__(self) -> Self:
        self._file = self._path.open('rb')
        try:
            if not self._read_summary():
                self._count_messages()
        except BaseException:
            self._file.close()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def _read_summary(self) -> bool:
        """Return False if the file has none that is complete, as a writer may choose."""
        reader = SeekingReader(self._file, validate_crcs=True)
        if not ((summary := reader.get_summary()) and (totals := summary.statistics)):
            return False
        counts = totals.channel_message_counts
        channels = summary.channels
        described = set(counts) <= set(channels) and all(
            channel.schema_id in (0, *summary.schemas) for channel in channels.values()
        )
        if not (described and sum(counts.values()) == totals.message_count):
            return False
        self.connections = [
            _connection(summary.schemas.get(channel.schema_id), channel, counts.get(channel.id, 0))
            for channel in channels.values()
        ]
        self.message_count = totals.message_count
        self.start_time = totals.message_start_time
        self.end_time = totals.message_end_time + 1
        self._indexed = reader if summary.chunk_indexes else None
        return True

    def _count_messages(self) -> None:
        counts = Counter[int]()
        channels = dict[int, tuple[Schema | None, Channel]]()
        first_ns = 2**63 - 1
        last_ns = 0
        for schema, channel, message in self._records(None):
            channels[channel.id] = schema, channel
            counts[channel.id] += 1
            first_ns = min(first_ns, message.log_time)
            last_ns = max(last_ns, message.log_time)
        self.connections = [_connection(*pair, counts[key]) for key, pair in channels.items()]
        self.message_count = counts.total()
        self.start_time = first_ns
        self.end_time = last_ns + 1

    def _records(self, topics: set[str] | None) -> Iterator[tuple[Schema | None, Channel, Message]]:
        if self._indexed:
            return self._indexed.iter_messages(topics)
        self._file.seek(0)
        # In the file's order: without an index, sorting would take all of it into memory.
        reader = NonSeekingReader(self._file, validate_crcs=True)
        return reader.iter_messages(topics, log_time_order=False)

    def messages(
        self, connections: Collection[Connection]
    ) -> Iterator[tuple[Connection, int, bytes]]:
        wanted = {connection.id: connection for connection in connections}
        for _, channel, message in self._records({each.topic for each in connections}):
            if channel.id in wanted:
                yield wanted[channel.id], message.log_time, message.data


def _connection(schema: Schema | None, channel: Channel, count: int) -> Connection:
    name = schema.name if schema else 'no schema'
    encoding = channel.message_encoding
    # Under another encoding a ROS type's name promises nothing, so it must match no known kind.
    is_ros = schema and encoding in _ROS_ENCODINGS
    kind = normalize_msgtype(name) if is_ros else f'{name} ({encoding})'
    definition = MessageDefinition(MessageDefinitionFormat.NONE, '')
    if schema and schema.encoding in ('ros1msg', 'ros2msg'):
        text = schema.data.decode(errors='replace')
        definition = MessageDefinition(MessageDefinitionFormat.MSG, text)
    about = ConnectionExtRosbag2(encoding, [])
    return Connection(channel.id, channel.topic, kind, definition, '', count, about, None)
