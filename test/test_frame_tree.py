"""Poses on /tf: chains, static links and bodies with two parents."""

import numpy as np
import pytest

from ros2_posenet.data.bag_writer import BagWriter
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.errors import BagError, ConfigError
from test.helpers import RIG, TEMPLATE, S, at, label, vehicle, write_images
from test.test_labels import TIMES, assert_labels

OFFSET = Pose.from_row([0.3, -0.2, 0.1, S, 0, 0, S])
WITHOUT_TEMPLATE = RIG | {'template_from_valve': {'xyz': [0.8, 4.9, 0], 'rpy_deg': [0, 0, 90]}}


def rov(t):
    return Pose.from_row(vehicle(t))


def template(_):
    return Pose.from_row(TEMPLATE)


def drifting(t):
    return OFFSET.plus(np.array([0.05 * t, 0, 0, 0, 0, 0]))


def labels(folder, links, static=(), **mocap):
    """Links are (parent, child, Hz, pose at t); static ones are (parent, child, pose)."""

    def send(topic, t, parent, child, pose):
        shift = bag.make('geometry_msgs/Vector3', *pose.xyz)
        both = bag.make('geometry_msgs/Transform', shift, bag.pose(pose.row()).orientation)
        link = bag.make('geometry_msgs/TransformStamped', bag.header(at(t), parent), child, both)
        bag.write(topic, at(t), bag.make('tf2_msgs/TFMessage', [link]))

    if not (folder / 'bag').exists():
        with BagWriter(folder / 'bag') as bag:
            write_images(bag, TIMES)
            for link in static:
                send('/tf_static', 0, *link)
            for parent, child, hertz, pose in links:
                for t in np.arange(2 * hertz + 1) / hertz:
                    send('/tf', t, parent, child, pose(t))
    rig = RIG if 'template' in mocap else WITHOUT_TEMPLATE
    mocap['vehicle'] = {'topic': '/tf', 'body': 'base_link'}
    return label([folder / 'bag'], folder, rig | {'mocap': mocap}, calibrate=False)


PANEL = {'topic': '/tf', 'body': 'panel'}


def test_static_links_are_followed_below_the_tracked_body_and_to_the_template(tmp_path):
    links = [('mocap', 'markers', 25, lambda t: rov(t) @ OFFSET.inverse())]
    static = [('markers', '/base_link', OFFSET), ('mocap', 'panel', template(0))]
    assert_labels(labels(tmp_path, links, static))
    assert_labels(labels(tmp_path, links, static, template=PANEL))


def test_two_parents_are_named_unless_the_rig_or_the_template_chooses(tmp_path):
    links = [
        ('mocap', 'base_link', 25, rov),
        ('odom', 'base_link', 50, lambda t: OFFSET @ rov(t)),
        ('mocap', 'panel', 25, template),
    ]
    with pytest.raises(ConfigError, match=r"frames 'mocap', 'odom'.*Set mocap\.world"):
        labels(tmp_path, links)
    with pytest.raises(ConfigError, match="to one of: 'mocap', 'odom'"):
        labels(tmp_path, links, world='map')
    assert_labels(labels(tmp_path, links, world='mocap'))
    assert_labels(labels(tmp_path, links, template=PANEL))


def test_a_chain_of_moving_links_is_followed_to_the_named_world(tmp_path):
    links = [
        ('map', 'odom', 10, drifting),
        ('odom', 'base_link', 50, lambda t: drifting(t).inverse() @ rov(t)),
    ]
    with pytest.raises(ConfigError, match="frames 'map', 'odom'"):
        labels(tmp_path, links)
    assert_labels(labels(tmp_path, links, world='map'))


def test_another_name_for_the_world_needs_no_choice(tmp_path):
    static = [('world', 'mocap', Pose.identity())]
    assert_labels(labels(tmp_path, [('mocap', 'base_link', 25, rov)], static))


def test_a_static_link_that_changes_is_refused(tmp_path):
    static = [('markers', 'base_link', pose) for pose in (OFFSET, Pose.identity())]
    with pytest.raises(BagError, match='static transform to base_link changes'):
        labels(tmp_path, [('mocap', 'markers', 25, rov)], static)
