"""Labels worked out on paper, by every route that a recording can take."""

import shutil
import sqlite3
from contextlib import closing

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ros2_posenet.config.labelling import LabellingConfig, MocapConfig
from ros2_posenet.data import labelled_set
from ros2_posenet.data.bag_writer import BagWriter
from ros2_posenet.data.labelled_set import LabelledSet, Reason
from ros2_posenet.data.message_types import add_driver_types
from ros2_posenet.labelling.label import label_recordings
from ros2_posenet.labelling.settings import LabelSettings
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sensors.rig import Rig, fixed_intrinsics, load_rig
from ros2_posenet.util.errors import BagError, ConfigError, DataError
from test.helpers import (
    CAMERA,
    JPEG,
    RIG,
    TEMPLATE,
    at,
    expected_label,
    label,
    vehicle,
    write_bag,
    write_images,
    write_poses,
)
from test.test_images import h264_packets
from test.test_released_formats import VERSION_1
from test.test_rig import CALIBRATION

TIMES = (0.41, 1.0, 1.53)


def assert_labels(data, times=TIMES):
    assert_allclose(data.camera_from_valve.row(), [expected_label(t) for t in times], atol=1e-9)


@pytest.mark.parametrize(('name', 'storage'), [('a.bag', 'mcap'), ('a', 'mcap'), ('a', 'sqlite3')])
def test_the_stored_labels_are_those_worked_on_paper(tmp_path, name, storage):
    data = label([write_bag(tmp_path / name, storage=storage)], tmp_path)
    with h5py.File(tmp_path / 'set.h5') as file:
        assert file['stamp_ns'].dtype == np.int64
        assert file['stamp_ns'][:].tolist() == [at(t) for t in TIMES]
        assert_allclose(file['camera_from_valve'], [expected_label(t) for t in TIMES], atol=1e-9)
    assert_array_equal(data.frame(2).data, JPEG.data)


def test_images_in_ros_1_and_poses_in_ros_2_are_one_recording(tmp_path):
    with BagWriter(tmp_path / 'images.bag') as images, BagWriter(tmp_path / 'poses') as poses:
        write_images(images, TIMES)
        write_poses(poses)
    assert_labels(label([tmp_path / 'images.bag', tmp_path / 'poses'], tmp_path))


def test_a_folder_of_recordings_gives_a_segment_each_in_order_of_time(tmp_path):
    (day := tmp_path / 'day').mkdir()
    write_bag(day / 'a.bag', [11.0], start=10)
    write_bag(day / 'b', TIMES)
    data = label([day, day / 'b'], tmp_path)
    assert [(segment.start, segment.stop) for segment in data.segments] == [(0, 3), (3, 4)]
    assert_labels(data, (*TIMES, 11))


def test_a_config_replaces_the_default_thresholds(tmp_path):
    job = [write_bag(tmp_path / 'a')], Rig.model_validate(RIG), tmp_path / 'set.h5', LabelSettings()
    with pytest.raises(BagError, match='typically 3 m from the valve'):
        label_recordings(*job, config=LabellingConfig(mocap=MocapConfig(max_range_m=2)))


def test_an_older_set_passes_through_each_later_migration(tmp_path, monkeypatch):
    of_version_3 = label([write_bag(tmp_path / 'a')], tmp_path).path

    def step(number):
        def rename(stored):
            stored.segments[0]['name'] += f' {number}'

        return rename

    names = [LabelledSet(path).segments[0].name for path in (VERSION_1 / 'set.h5', of_version_3)]
    monkeypatch.setattr(labelled_set, 'MIGRATIONS', (step(2), step(3), step(4)))
    assert LabelledSet(VERSION_1 / 'set.h5').segments[0].name == f'{names[0]} 2 3 4'
    assert LabelledSet(of_version_3).segments[0].name == f'{names[1]} 4'


@pytest.mark.parametrize(('version', 'words'), [(99, 'newer.*Upgrade'), (0, 'not a whole')])
def test_a_set_of_an_unknown_version_is_refused(tmp_path, version, words):
    path = shutil.copyfile(VERSION_1 / 'set.h5', tmp_path / 'set.h5')
    with h5py.File(path, 'r+') as file:
        file.attrs['format_version'] = version
    with pytest.raises(DataError, match=words):
        LabelledSet(path)


def test_a_copy_of_a_bag_is_refused(tmp_path):
    shutil.copytree(write_bag(tmp_path / 'a'), tmp_path / 'b')
    with pytest.raises(BagError, match='both hold /image'):
        label([tmp_path / 'a', tmp_path / 'b'], tmp_path)


def test_the_thesis_rule_takes_the_nearest_sample_within_20_ms(tmp_path):
    data = label([write_bag(tmp_path / 'a', (0.41, 1.03, 2.015, 2.03))], tmp_path, match='nearest')
    assert_allclose(data.camera_from_valve.xyz[:3, 2], [2.36, 2.296, 2.2])
    assert data.reason.tolist() == [0, 0, 0, Reason.OUTSIDE_MOCAP]


def test_a_known_delay_moves_the_label_and_not_the_stamp(tmp_path):
    rig = RIG | {'camera': RIG['camera'] | {'delay_s': 0.2}}
    data = label([write_bag(tmp_path / 'a')], tmp_path, rig)
    assert data.stamp_ns[0] == at(0.41)
    assert_labels(data, np.array(TIMES) - 0.2)


def test_without_a_template_the_world_is_its_frame(tmp_path):
    valve = {'xyz': [0.8, 4.9, 0], 'rpy_deg': [0, 0, 90]}
    rig = RIG | {'mocap': {'vehicle': {'topic': 'rov'}}, 'template_from_valve': valve}
    assert_labels(label([write_bag(tmp_path / 'a')], tmp_path, rig))


def test_the_calibrated_rig_file_carries_the_calibration_file(tmp_path):
    (tmp_path / 'ost.yaml').write_text(CALIBRATION)
    camera = {'topic': '/image', 'calibration': tmp_path / 'ost.yaml'}
    label([write_bag(tmp_path / 'a')], tmp_path, RIG | {'camera': camera})
    (tmp_path / 'ost.yaml').unlink()
    assert fixed_intrinsics(load_rig(tmp_path / 'set.rig.yaml').camera).fy == 41


def test_a_humble_bag_without_definitions_or_metadata_reads(tmp_path):
    bag = write_bag(tmp_path / 'a', storage='sqlite3')
    (bag / 'metadata.yaml').unlink()
    with closing(sqlite3.connect(next(bag.glob('*.db3')))) as database:
        database.executescript('DROP TABLE message_definitions; UPDATE schema SET schema_version=3')
    assert_labels(label([bag], tmp_path))


def test_a_bag_that_lost_messages_is_refused(tmp_path):
    bag = write_bag(tmp_path / 'a', storage='sqlite3')
    with closing(sqlite3.connect(next(bag.glob('*.db3')))) as database:
        database.executescript(f'DELETE FROM messages WHERE timestamp > {at(1.9)}')
    with pytest.raises(BagError, match=r'declares 51 messages on /\w+ but holds 48.*reindex'):
        label([bag], tmp_path)


def test_a_corrupt_frame_is_kept_and_counted_but_not_labelled(tmp_path):
    frames = [JPEG, Frame(JPEG.data[:200], JPEG.layout), JPEG]
    data = label([write_bag(tmp_path / 'a', frames=frames)], tmp_path)
    assert data.reason.tolist() == [0, Reason.CORRUPT_IMAGE, 0]
    assert data.camera_from_valve.valid.tolist() == [True, False, True]


def test_a_picture_that_is_sent_again_with_a_new_stamp_is_not_labelled(tmp_path):
    shades = [*range(12), 11, 11, 12]
    frames = [Frame.from_bgr(np.full((48, 64, 3), shade, np.uint8)) for shade in shades]
    data = label([write_bag(tmp_path / 'a', np.arange(15) / 10, frames)], tmp_path)
    assert data.reason.tolist() == [0] * 12 + [Reason.REPEATED_IMAGE] * 2 + [0]


def test_large_raw_frames_come_back_byte_for_byte(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (3, 768, 1024, 3), np.uint8)
    data = label([write_bag(tmp_path / 'a', frames=[*map(Frame.from_bgr, images)])], tmp_path)
    assert data.segments[0].camera.fx == 16 * CAMERA.fx
    for n, image in enumerate(images):
        assert_array_equal(data.frame(n).decode(), image)


def test_depth_images_are_refused_by_name(tmp_path):
    depth = Frame(np.zeros(64 * 48 * 4, np.uint8), Layout('32FC1', False, 64, 48, 256))
    with pytest.raises(BagError, match='32FC1'):
        label([write_bag(tmp_path / 'a', frames=[depth] * 3)], tmp_path)


@pytest.mark.parametrize('kind', ['FFMPEGPacket', 'CompressedVideo'])
def test_h264_packets_become_frames(tmp_path, kind):
    images = [np.full((48, 64, 3), 60 * n, np.uint8) for n in range(3)]
    with BagWriter(tmp_path / 'a') as bag:
        add_driver_types(bag.store)
        write_poses(bag)
        for t, packet in zip(TIMES, h264_packets(images), strict=True):
            head, data = bag.header(at(t), ''), np.frombuffer(packet, np.uint8)
            fields = {
                'FFMPEGPacket': ('ffmpeg_image_transport', head, 64, 48, 'libx264', 0, 0, 0, data),
                'CompressedVideo': ('foxglove', head.stamp, '', data, 'h264'),
            }[kind]
            bag.write('/image', at(t), bag.make(f'{fields[0]}_msgs/{kind}', *fields[1:]))
            bag.write('/info', at(t), bag.camera_info(at(t), CAMERA))
    data = label([tmp_path / 'a'], tmp_path)
    assert_labels(data)
    assert_allclose([data.frame(n).decode().mean() for n in range(3)], [0, 60, 120], atol=3)


def driver_messages(bag, kind, head, bodies):
    """Return (topic, message) pairs as each driver would send the bodies."""
    make, poses = bag.make, {name: bag.pose(np.array(row, float)) for name, row in bodies.items()}
    covered = {
        n: make('geometry_msgs/PoseWithCovariance', p, np.zeros(36)) for n, p in poses.items()
    }
    zero = make('geometry_msgs/Vector3', 0, 0, 0)
    still = make(
        'geometry_msgs/TwistWithCovariance', make('geometry_msgs/Twist', zero, zero), np.zeros(36)
    )
    transforms = {
        name: make(
            'geometry_msgs/TransformStamped',
            head,
            name,
            make(
                'geometry_msgs/Transform',
                make('geometry_msgs/Vector3', *bodies[name][:3]),
                pose.orientation,
            ),
        )
        for name, pose in poses.items()
    }
    imrc = 'motion_capture_tracking_interfaces'
    rigid = [make('mocap4r2_msgs/RigidBody', name, [], pose) for name, pose in poses.items()]
    named = [make(f'{imrc}/NamedPose', name, pose) for name, pose in poses.items()]
    return {
        'covariance': {
            n: make('geometry_msgs/PoseWithCovarianceStamped', head, c) for n, c in covered.items()
        },
        'odometry': {n: make('nav_msgs/Odometry', head, n, c, still) for n, c in covered.items()},
        'transform': transforms,
        'tf': {'all': make('tf2_msgs/TFMessage', list(transforms.values()))},
        'mocap4r2': {'all': make('mocap4r2_msgs/RigidBodies', head, 0, rigid)},
        'named': {'all': make(f'{imrc}/NamedPoseArray', head, named)},
    }[kind].items()


@pytest.mark.parametrize('kind', ['covariance', 'odometry', 'transform', 'tf', 'mocap4r2', 'named'])
def test_every_driver_gives_the_same_labels(tmp_path, kind):
    with BagWriter(tmp_path / 'a') as bag:
        add_driver_types(bag.store)
        write_images(bag, TIMES)
        for t in np.arange(51) / 25:
            bodies = {'template': TEMPLATE, 'rov': vehicle(t)}
            for topic, msg in driver_messages(bag, kind, bag.header(at(t), 'map'), bodies):
                bag.write(f'/{topic}', at(t), msg)
    rig = RIG
    if topic == 'all':
        mocap = {'vehicle': {'topic': '/all'}, 'template': {'topic': '/all', 'body': 'template'}}
        rig = RIG | {'mocap': mocap}
        with pytest.raises(ConfigError, match='Set body to one of: rov, template'):
            label([tmp_path / 'a'], tmp_path, rig)
        mocap['vehicle']['body'] = 'rov'
    assert_labels(label([tmp_path / 'a'], tmp_path, rig))
