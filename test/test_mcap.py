"""MCAP files as other recorders write them."""

import pytest
from mcap.writer import CompressionType, IndexType, Writer

from ros2_posenet.data.bags import Bag
from ros2_posenet.labelling.inspection import inspect_bags
from ros2_posenet.util.errors import BagError
from test.helpers import at, label, write_bag
from test.test_labels import assert_labels

WRITERS = {
    'indexed': {},
    'lz4': {'compression': CompressionType.LZ4, 'chunk_size': 500},
    'no chunks': {'use_chunking': False},
    'no statistics': {'use_statistics': False},
    'a bare summary': {'repeat_channels': False, 'repeat_schemas': False},
    'no index': {'index_types': IndexType.NONE, 'use_summary_offsets': False},
}


def convert(folder, ros1, **options):
    """Write a recording again, with no profile and with a JSON channel that names a ROS type."""
    source, channels = write_bag(folder / ('a.bag' if ros1 else 'a'), storage='sqlite3'), {}
    with Bag(source) as bag, (folder / 'dive.mcap').open('wb') as file:
        (writer := Writer(file, **options)).start(profile='')
        for connection, time_ns, raw in bag.raw_messages(bag.topics):
            if connection.topic not in channels:
                name = connection.msgtype.replace('/msg/', '/') if ros1 else connection.msgtype
                text = connection.msgdef.data.encode()
                schema = writer.register_schema(name, 'ros1msg' if ros1 else 'ros2msg', text)
                encoding = 'ros1' if ros1 else 'cdr'
                channels[connection.topic] = writer.register_channel(
                    connection.topic, encoding, schema
                )
            writer.add_message(channels[connection.topic], time_ns, raw, time_ns)
        schema = writer.register_schema('sensor_msgs/msg/Imu', 'jsonschema', b'{}')
        writer.add_message(writer.register_channel('imu', 'json', schema), at(1), b'{}', 0)
        writer.add_message(writer.register_channel('notes', 'json', 0), at(1), b'{}', 0)
        writer.finish()
    return folder / 'dive.mcap'


@pytest.mark.parametrize('ros1', [False, True])
@pytest.mark.parametrize('options', WRITERS.values(), ids=WRITERS)
def test_any_whole_file_gives_the_same_labels(tmp_path, ros1, options):
    file = convert(tmp_path, ros1, **options)
    assert_labels(label([file], tmp_path, calibrate=False))
    draft = inspect_bags([file])
    assert 'Imu (json)' in draft
    assert 'vehicle_from_imu' not in draft


@pytest.mark.parametrize('options', WRITERS.values(), ids=WRITERS)
def test_a_file_that_was_cut_short_is_refused(tmp_path, options):
    file = convert(tmp_path, False, **options)
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(BagError, match='mcap recover'):
        label([file], tmp_path)
