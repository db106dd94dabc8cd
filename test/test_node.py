"""The real node, in its own process, over DDS."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

pytest.importorskip('rclpy')

from hypothesis import given
from hypothesis import strategies as st
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu

from ros2_posenet.fusion.imu_propagator import Odometry as ImuOdometry
from ros2_posenet.geometry.pose import UPRIGHT_FROM_VALVE
from ros2_posenet.model.valve_model import DEMO_MODEL
from ros2_posenet.ros import messages
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sensors.rig import load_rig, save_rig
from ros2_posenet.sim.vehicle import VEHICLE_FROM_IMU, Path3D
from ros2_posenet.util.stamps import to_ns
from test.conftest import DIVE
from test.helpers import fail, succeed
from test.node_rig import running

pytestmark = pytest.mark.live


def test_poses_odometry_frames_and_stamps(dive, dive_set, truth, tmp_path):
    rig = load_rig(dive / 'rig.yaml')
    late = rig.camera.model_copy(update={'delay_s': 0.125})
    save_rig(tmp_path / 'rig.yaml', rig.model_copy(update={'camera': late}))
    remaps = '-r', 'image:=cam/raw', '-p', 'image_transport:=compressed'
    with running(*remaps, '-p', f'rig:={tmp_path / "rig.yaml"}') as (vehicle, process):
        imu, info = vehicle.publisher(Imu, 'imu'), vehicle.publisher(CameraInfo, 'camera_info')
        images = vehicle.camera(CompressedImage, 'cam/raw/compressed')
        for _ in range(3):
            info.publish(messages.camera_info(messages.header(0, ''), dive_set.segments[0].camera))
            time.sleep(0.1)
        samples, sent = dive_set.imu(dive_set.segments[0])[40:], 0
        for n in range(60):
            stamp_ns = int(truth.stamp_ns[n]) + 125_000_000
            while (sample := samples[sent]).stamp_ns <= stamp_ns:
                head = messages.header(int(sample.stamp_ns), 'base_link')
                imu.publish(messages.imu(head, sample.gyro, sample.accel))
                sent += 1
            vehicle.show(
                images, messages.image(messages.header(stamp_ns, 'eye'), dive_set.frame(n))
            )
        vehicle.until(
            lambda: len(vehicle.got['valve/pose']) == 60 and vehicle.status() == 'tracking'
        )
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 0

    for n, msg in enumerate(vehicle.got['valve/pose']):
        assert (to_ns(msg.header.stamp), msg.header.frame_id) == (truth.stamp_ns[n], 'eye')
        assert np.less(messages.read_pose(msg.pose).distance(truth.poses[n]), (0.002, 0.3)).all()
    covariance = np.reshape(vehicle.got['valve/pose_with_covariance'][-1].pose.covariance, (6, 6))
    assert 0 < np.linalg.eigvalsh(covariance).min() < covariance.max() < 1e-4

    assert len(vehicle.got['vehicle/odometry']) > 120
    msg = vehicle.got['vehicle/odometry'][-1]
    assert (msg.header.frame_id, msg.child_frame_id) == ('valve_up', 'base_link')
    seconds = (to_ns(msg.header.stamp) - truth.stamp_ns[0]) / 1e9 + np.array([0, 1e-3])
    true = UPRIGHT_FROM_VALVE @ Path3D(DIVE).valve_from_vehicle(seconds) @ VEHICLE_FROM_IMU
    assert np.less(messages.read_pose(msg.pose.pose).distance(true[0]), (0.01, 0.3)).all()
    speed = msg.twist.twist.linear
    assert [speed.x, speed.y, speed.z] == pytest.approx(
        (true[0].inverse() @ true[1]).xyz / 1e-3, abs=0.02
    )


def test_raw_images_alone_with_bad_frames_between(dive_set, truth):
    with running() as (vehicle, process):
        images = vehicle.camera(Image, 'image')
        good = Frame.from_bgr(dive_set.frame(5).decode())
        for bad in (Layout('bgr8', False, 640, 999, 1920), Layout('32FC1', False, 1, 1, 4)):
            images.publish(messages.image(messages.header(1, 'eye'), Frame(good.data[:99], bad)))
        vehicle.until(lambda: '32FC1' in vehicle.status())
        vehicle.show(
            images, messages.image(messages.header(2, 'eye'), Frame(0 * good.data, good.layout))
        )
        vehicle.show(images, messages.image(messages.header(0, ''), good))
        vehicle.until(
            lambda: vehicle.got['valve/pose'] and 'vision only: no IMU' in vehicle.status()
        )
        vehicle.until(lambda: vehicle.got['valve/status'][-1].status[0].message == 'tracking')
        process.terminate()
        assert process.wait(20) == 0
    (msg,) = vehicle.got['valve/pose']
    assert to_ns(msg.header.stamp) / 1e9 == pytest.approx(time.time(), abs=120)
    assert messages.read_pose(msg.pose).distance(truth.poses[5])[0] < 0.002
    *_, black, seen = vehicle.got['valve/status']
    assert (black.status[0].level, seen.status[0].level) == (b'\2', b'\0')
    assert seen.header == msg.header
    values = {pair.key: pair.value for pair in seen.status[0].values}
    assert values['state'] == 'tracking'
    assert 0 < float(values['expected_m']) < 0.002


def test_silence_explains_itself():
    with running() as (vehicle, _):
        vehicle.until(lambda: 'nothing publishes' in vehicle.status())
        vehicle.node.create_publisher(CompressedImage, 'image/compressed', 1)
        vehicle.until(lambda: 'set image_transport:=compressed' in vehicle.status())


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
    succeed('posenet_demo', '-o', tmp_path, '--seconds', 4, '--live')
    scores = json.loads((tmp_path / 'metrics.json').read_text())['node']
    assert scores['found'] > 30  # The rate is a benchmark's business; this machine may be busy.
    assert scores['position_mm']['max'] < 3


def test_tf_carries_the_pose(dive_set, truth):
    pytest.importorskip('tf2_msgs', reason='tf2_msgs comes only with a whole ROS installation')
    from tf2_msgs.msg import TFMessage

    with running('-p', 'image_transport:=compressed', '-p', 'publish_tf:=true') as (vehicle, _):
        vehicle.node.create_subscription(TFMessage, '/tf', vehicle.got['/tf'].append, 10)
        images = vehicle.camera(CompressedImage, 'image/compressed')
        vehicle.show(images, messages.image(messages.header(5, 'eye'), dive_set.frame(0)))
        vehicle.until(lambda: vehicle.got['/tf'])
    (sent,) = vehicle.got['/tf'][0].transforms
    assert (sent.header.frame_id, sent.child_frame_id) == ('eye', 'valve')
    assert sent.transform.translation.z == pytest.approx(truth.poses.xyz[0, 2], abs=0.002)


def test_a_pose_becomes_the_same_transform(truth):
    stamped = messages.pose_stamped(messages.header(5, 'eye'), truth.poses[0])
    sent = messages.transform(stamped, 'valve')
    p, q = sent.transform.translation, sent.transform.rotation
    assert (sent.header, sent.child_frame_id) == (stamped.header, 'valve')
    assert [p.x, p.y, p.z, q.x, q.y, q.z, q.w] == truth.poses[0].row().tolist()


@given(st.text(st.characters(min_codepoint=32, max_codepoint=500), max_size=20), st.integers(0, 9))
def test_our_odometry_bytes_are_what_ros_reads(truth, frame, length):
    twist, (first, second) = np.arange(6.0), np.arange(72.0).reshape(2, 6, 6)
    state = ImuOdometry(3 * 10**9 + 7, truth.poses[0], twist, first, second)
    msg = deserialize_message(messages.odometry_bytes(state, frame, 'b' * length), Odometry)
    assert (msg.header, msg.child_frame_id) == (messages.header(3 * 10**9 + 7, frame), 'b' * length)
    assert msg.pose.pose == messages.pose(truth.poses[0])
    assert (msg.twist.twist.linear.z, msg.twist.twist.angular.x) == (2, 3)
    assert [*msg.pose.covariance, *msg.twist.covariance] == list(range(72))
