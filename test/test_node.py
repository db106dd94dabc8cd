"""The real node, in its own process, over DDS."""

import importlib.util
import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

pytest.importorskip('rclpy')

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseWithCovarianceStamped
from hypothesis import given
from hypothesis import strategies as st
from nav_msgs.msg import Odometry
from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from ros2_posenet.fusion.imu_propagator import Odometry as ImuOdometry
from ros2_posenet.geometry.pose import UPRIGHT_FROM_VALVE
from ros2_posenet.model.valve_model import DEMO_MODEL
from ros2_posenet.ros import cdr, messages
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sensors.rig import load_rig, save_rig
from ros2_posenet.sim.vehicle import VEHICLE_FROM_IMU, Path3D
from ros2_posenet.util.stamps import to_ns
from test.conftest import DIVE
from test.helpers import fail, succeed
from test.node_rig import COMPRESSED, Flight, image_message, running, values_of

HAS_TF = importlib.util.find_spec('tf2_msgs') is not None


def test_poses_odometry_frames_and_stamps(dive, dive_set, truth, tmp_path):
    rig = load_rig(dive / 'rig.yaml')
    late = rig.camera.model_copy(update={'delay_s': 0.125})
    save_rig(tmp_path / 'rig.yaml', rig.model_copy(update={'camera': late}))
    with running('image:=cam/raw', rig=tmp_path / 'rig.yaml', **COMPRESSED) as probe:
        covariances = probe.listen(PoseWithCovarianceStamped, 'valve/pose_with_covariance')
        odometries = probe.listen(Odometry, 'vehicle/odometry')
        info = probe.publisher(CameraInfo, 'camera_info')
        flight = Flight(probe, dive_set, 'cam/raw/compressed', delay_ns=125_000_000)
        info.publish(messages.camera_info(messages.header(0, ''), dive_set.segments[0].camera))
        flight.play(range(60))
        probe.until(lambda: len(probe.got['valve/pose']) == len(covariances) == 60)
        poses = probe.got['valve/pose'].copy()
        covariance = np.reshape(covariances[-1].pose.covariance, (6, 6))

        for sample in flight.samples_before(60):  # Each is answered, with its own stamp.
            flight.send_sample(sample)
            due = messages.header(int(sample.stamp_ns), 'valve_up')
            probe.until(lambda due=due: odometries and odometries[-1].header == due)
        odometry = odometries[-1]

        for number in range(61, len(truth)):  # The diagnostics say so only while images come.
            if probe.wait(0.1, until=lambda: probe.diagnosis() == 'tracking'):
                break
            flight.play([number])
        assert probe.diagnosis() == 'tracking'
        assert probe.exit_status(signal.SIGINT) == 0

    for n, msg in enumerate(poses):
        assert (to_ns(msg.header.stamp), msg.header.frame_id) == (truth.stamp_ns[n], 'eye')
        assert np.less(messages.read_pose(msg.pose).distance(truth.poses[n]), (0.002, 0.3)).all()
    assert 0 < np.linalg.eigvalsh(covariance).min() < covariance.max() < 1e-4

    assert odometry.child_frame_id == 'base_link'
    seconds = (to_ns(odometry.header.stamp) - truth.stamp_ns[0]) / 1e9 + np.array([0, 1e-3])
    true = UPRIGHT_FROM_VALVE @ Path3D(DIVE).valve_from_vehicle(seconds) @ VEHICLE_FROM_IMU
    assert np.less(messages.read_pose(odometry.pose.pose).distance(true[0]), (0.01, 0.3)).all()
    velocity = odometry.twist.twist.linear
    true_velocity = (true[0].inverse() @ true[1]).xyz / 1e-3
    assert [velocity.x, velocity.y, velocity.z] == pytest.approx(true_velocity, abs=0.02)


def test_raw_images_alone_with_bad_frames_between(dive_set, truth):
    good = Frame.from_bgr(dive_set.frame(5).decode())
    short = Frame(good.data[:99], Layout('bgr8', False, 640, 999, 1920))
    depth = Frame(good.data[:99], Layout('32FC1', False, 1, 1, 4))
    black = Frame(0 * good.data, good.layout)
    with running() as probe:
        debug_images = probe.listen(Image, 'valve/debug_image')
        images = probe.publisher(Image, 'image')

        def policies():
            readers = probe.node.get_subscriptions_info_by_topic(images.topic_name)
            return [reader.qos_profile.reliability for reader in readers]

        probe.until(lambda: policies() == [ReliabilityPolicy.RELIABLE])
        probe.until(images.get_subscription_count)
        probe.discovered()
        assert probe.show(images, image_message(1, short)).level == DiagnosticStatus.ERROR
        assert '32FC1' in probe.show(images, image_message(2, depth)).message
        assert probe.show(images, image_message(3, black)).level == DiagnosticStatus.ERROR
        sent_ns = time.time_ns()
        seen = probe.show(images, image_message(0, good, frame_id=''))
        answered_ns = time.time_ns()
        header = probe.got['valve/status'][-1].header
        ((stamp_ns, pose),) = probe.poses().items()
        probe.until(lambda: debug_images and debug_images[-1].header == header)
        probe.until(lambda: 'vision only: no IMU' in probe.diagnosis())
        assert probe.exit_status(signal.SIGTERM) == 0
    assert sent_ns <= stamp_ns <= answered_ns
    assert header == messages.header(stamp_ns, 'camera_optical')
    assert pose.distance(truth.poses[5])[0] < 0.002
    assert (seen.level, seen.message) == (DiagnosticStatus.OK, 'tracking')
    assert values_of(seen)['state'] == 'tracking'
    assert 0 < float(values_of(seen)['expected_m']) < 0.002
    assert (debug_images[-1].width, debug_images[-1].encoding) == (640, 'bgr8')


def test_silence_explains_itself():
    with running(reliability='reliable') as probe:
        probe.until(lambda: 'nothing publishes' in probe.diagnosis())
        probe.node.create_publisher(CompressedImage, 'image/compressed', 1)
        probe.until(lambda: 'set image_transport:=compressed' in probe.diagnosis())
        probe.node.create_publisher(Image, 'image', qos_profile_sensor_data)
        probe.until(lambda: 'QoS mismatch' in probe.diagnosis())


@pytest.mark.parametrize(
    ('parameters', 'words'),
    [
        ([], 'model is missing'),
        (['model:=nowhere'], 'not a model'),
        ([f'model:={DEMO_MODEL}', 'image_transport:=theora'], "'raw' or 'compressed'"),
        ([f'model:={DEMO_MODEL}', 'rig:=nowhere.yaml'], 'nowhere.yaml'),
    ],
)
def test_a_bad_start_is_one_line(parameters, words):
    arguments = [word for parameter in parameters for word in ('-p', parameter)]
    assert words in fail('pose_estimator', '--ros-args', *arguments)


def test_the_node_imports_neither_torch_nor_h5py():
    code = 'import sys, ros2_posenet.cli.pose_estimator, ros2_posenet.ros.estimator_node\n'
    modules = subprocess.check_output(
        [sys.executable, '-c', code + 'print(*sys.modules)'], text=True
    )
    assert 'rclpy' in modules.split()
    assert not {'torch', 'h5py'} & set(modules.split())


def test_the_live_demo_scores_what_came_back(tmp_path):
    succeed('posenet_demo', '-o', tmp_path, '--seconds', 2, '--live')
    scores = json.loads((tmp_path / 'metrics.json').read_text())['node']
    assert scores['found'] > 0  # It plays in real time, so a busy machine drops frames.
    assert scores['wrong'] == 0
    assert scores['position_mm']['median'] < 3


@pytest.mark.skipif(not HAS_TF, reason='tf2_msgs comes only with a whole ROS installation')
def test_tf_carries_the_pose(dive_set, truth):
    from tf2_msgs.msg import TFMessage

    with running(publish_tf=True, **COMPRESSED) as probe:
        received = probe.listen(TFMessage, 'tf')
        images = probe.publisher(CompressedImage, 'image/compressed')
        probe.show(images, image_message(5, dive_set.frame(0)))
        probe.until(lambda: received)
    (sent,) = received[0].transforms
    assert (sent.header.frame_id, sent.child_frame_id) == ('eye', 'valve')
    assert sent.transform.translation.z == pytest.approx(truth.poses.xyz[0, 2], abs=0.002)


def test_a_pose_becomes_the_same_transform(truth):
    stamped = messages.pose_stamped(messages.header(5, 'eye'), truth.poses[0])
    sent = messages.transform(stamped, 'valve')
    p = sent.transform.translation
    q = sent.transform.rotation
    assert (sent.header, sent.child_frame_id) == (stamped.header, 'valve')
    assert [p.x, p.y, p.z, q.x, q.y, q.z, q.w] == truth.poses[0].row().tolist()


@given(st.text(st.characters(min_codepoint=32, max_codepoint=500), max_size=20), st.integers(0, 9))
def test_our_odometry_bytes_are_what_ros_reads(truth, frame, length):
    covariances = np.arange(72.0).reshape(2, 6, 6)
    state = ImuOdometry(3 * 10**9 + 7, truth.poses[0], np.arange(6.0), *covariances)
    msg = deserialize_message(cdr.serialize_odometry(state, frame, 'b' * length), Odometry)
    assert (msg.header, msg.child_frame_id) == (messages.header(3 * 10**9 + 7, frame), 'b' * length)
    assert msg.pose.pose == messages.pose(truth.poses[0])
    assert (msg.twist.twist.linear.z, msg.twist.twist.angular.x) == (2, 3)
    assert [*msg.pose.covariance, *msg.twist.covariance] == list(range(72))
