"""The real node, in its own process, through what the field does to it."""

import shutil
import signal
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest

pytest.importorskip('rclpy')

from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import DescribeParameters
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu
from std_srvs.srv import Trigger

from ros2_posenet.geometry.pose import Pose
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.model.valve_model import DEMO_MODEL, MAP, Model
from ros2_posenet.ros import messages
from ros2_posenet.ros.settings import NodeSettings
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sensors.rig import Transform, load_rig, save_rig
from ros2_posenet.sim.render import Renderer
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.stamps import to_ns
from test.helpers import fail
from test.node_rig import running

pytestmark = pytest.mark.live


COMPRESSED = '-p', 'image_transport:=compressed'


def jpeg(image):
    return Frame(cv2.imencode('.jpg', image)[1].ravel(), Layout('jpeg'))


def image_message(stamp_ns, frame):
    return messages.image(messages.header(int(stamp_ns), 'eye'), frame)


class Flight:
    """Plays the dive a frame at a time, each after the IMU samples up to it."""

    def __init__(self, vehicle, data):
        self._vehicle, self._data, self._samples = vehicle, data, data.imu(data.segments[0])
        self.imu = vehicle.publisher(Imu, 'imu')
        self.images = vehicle.camera(CompressedImage, 'image/compressed')

    def play(self, numbers, imu=True, change=lambda frame: frame):
        for n in numbers:
            stamp_ns = self._data.stamp_ns[n]
            since = stamp_ns - self._samples.stamp_ns
            for k in np.flatnonzero((since >= 0) & (since < 66_666_667) & imu):
                sample = self._samples[k]
                head = messages.header(int(sample.stamp_ns), 'base_link')
                self.imu.publish(messages.imu(head, sample.gyro, sample.accel))
            if change:
                self._vehicle.show(
                    self.images, image_message(stamp_ns, change(self._data.frame(n)))
                )


def assert_right(vehicle, truth, numbers):
    poses = vehicle.poses(len(numbers))
    assert list(poses) == truth.stamp_ns[numbers].tolist()
    assert np.max(Pose.stack([*poses.values()]).distance(truth.poses[numbers])[0]) < 0.005


@pytest.mark.parametrize('sim_time', [False, True])
def test_it_carries_on(dive_set, truth, sim_time):
    with running(*COMPRESSED, '-p', f'use_sim_time:={sim_time}') as (vehicle, process):
        info, flight = vehicle.publisher(CameraInfo, 'camera_info'), Flight(vehicle, dive_set)
        clock = vehicle.node.create_publisher(Clock, '/clock', 1)
        info.publish(CameraInfo())
        vehicle.pause(0.3)

        def expect(numbers, **options):
            clock.publish(Clock(clock=messages.header(int(truth.stamp_ns[numbers[0]]), '').stamp))
            flight.play(numbers, **options)
            assert_right(vehicle, truth, numbers)

        expect(range(20))
        for reading in (np.nan, np.inf, 1e200):
            head = messages.header(int(truth.stamp_ns[19]) + 1, '')
            flight.imu.publish(messages.imu(head, np.full(3, reading), np.zeros(3)))
        expect(range(20, 30), change=lambda frame: jpeg(cv2.resize(frame.decode(), (1280, 720))))
        expect(range(30, 45), imu=False)
        vehicle.until(lambda: 'no IMU samples' in vehicle.status())
        expect(range(45, 70))

        # The camera stops. Odometry goes on for a while, and then stops too.
        odometry = vehicle.got['vehicle/odometry']
        flight.play(range(70, 76), change=None)
        vehicle.until(lambda: to_ns(odometry[-1].header.stamp) > truth.stamp_ns[74])
        flight.play(range(76, 250), change=None)
        vehicle.until(lambda: 'no images arrive' in vehicle.status())
        assert not vehicle.poses()
        assert to_ns(odometry[-1].header.stamp) < truth.stamp_ns[170]
        expect(range(250, 265))
        expect(range(100, 120))  # Time jumps back.
        vehicle.until(lambda: vehicle.status() == 'tracking')

        # Without the IMU nothing can coast, so a bad or frozen frame must give no pose.
        good, late_ns = dive_set.frame(119), truth.stamp_ns[200]
        vehicle.show(flight.images, image_message(late_ns, good))
        for bad in (good.data[:0], good.data[:5000], good.data[::-1].copy()):
            count = int(vehicle.value('images'))
            flight.images.publish(image_message(late_ns + 1, Frame(bad, Layout('theora'))))
            vehicle.pause(0.1)
        vehicle.until(lambda: int(vehicle.value('images')) > count and 'lost' in vehicle.status())
        assert not vehicle.poses()
        vehicle.show(flight.images, image_message(0, dive_set.frame(130)))
        (stamp_ns,) = vehicle.poses(1)
        assert stamp_ns / 1e9 == pytest.approx(
            truth.stamp_ns[100] / 1e9 if sim_time else time.time(), abs=30
        )

        numbers = [
            n
            for msg in vehicle.got['vehicle/odometry']
            for n in (*msg.pose.covariance, msg.pose.pose.position.x)
        ]
        assert np.isfinite(numbers).all()
        process.send_signal(signal.SIGTERM if sim_time else signal.SIGINT)
        assert process.wait(20) == 0


def test_under_a_flood_the_newest_frame_wins_and_drops_are_counted(dive_set, truth):
    with running(*COMPRESSED) as (vehicle, process):
        images = vehicle.camera(CompressedImage, 'image/compressed')
        process.send_signal(signal.SIGSTOP)  # As if it were busy.
        for n in range(6):
            images.publish(image_message(truth.stamp_ns[n], dive_set.frame(n)))
        vehicle.pause(0.5)
        process.send_signal(signal.SIGCONT)
        vehicle.until(lambda: vehicle.value('images') == '6')
        answered = list(vehicle.poses(6 - int(vehicle.value('dropped_images'))))
        assert answered[-1] == truth.stamp_ns[5]
        assert int(vehicle.value('dropped_images')) == 6 - len(answered)

        for n in range(10, 450):
            images.publish(image_message(truth.stamp_ns[n], dive_set.frame(n)))
            time.sleep(0.0005)
        vehicle.pause(1)
        images.publish(image_message(truth.stamp_ns[-1] + 10**9, dive_set.frame(0)))
        vehicle.until(lambda: int(vehicle.value('dropped_images')) > 100)
        vehicle.until(
            lambda: to_ns(vehicle.got['valve/pose'][-1].header.stamp) > truth.stamp_ns[-1]
        )
        assert len(vehicle.poses()) < 300


def test_a_tilted_camera_is_measured_and_saved_and_a_reset_starts_anew(
    dive, dive_set, truth, tmp_path
):
    rig = load_rig(dive / 'rig.yaml')
    tilted = rig.vehicle_from_camera.pose @ Transform(rpy_deg=(8, 0, 0)).pose
    save_rig(
        tmp_path / 'rig.yaml', rig.model_copy(update={'vehicle_from_camera': Transform.of(tilted)})
    )
    files = '-p', f'rig:={tmp_path / "rig.yaml"}', '-p', f'saved_rig:={tmp_path / "saved.yaml"}'
    with running(*COMPRESSED, *files) as (vehicle, _):
        Flight(vehicle, dive_set).play(range(150))
        vehicle.until(lambda: 'the camera is turned' in vehicle.value('mount'))
        assert (vehicle.value('lens'), vehicle.value('vision_only')) == ('as given', '')
        assert vehicle.call(Trigger, 'save_rig', Trigger.Request()).success
        saved = load_rig(tmp_path / 'saved.yaml').vehicle_from_camera.pose
        assert saved.distance(rig.vehicle_from_camera.pose)[1] < 1
        assert_right(vehicle, truth, range(150))
        vehicle.until(
            lambda: (
                to_ns(vehicle.got['valve/markers'][-1].markers[0].header.stamp)
                > truth.stamp_ns[145]
            )
        )
        ring = vehicle.got['valve/markers'][-1].markers[0]
        assert (
            messages.read_pose(ring.pose).distance(
                truth.nearest(np.array([to_ns(ring.header.stamp)]), 0)
            )[0]
            < 0.005
        )
        assert vehicle.call(Trigger, 'reset', Trigger.Request()).success
        vehicle.until(lambda: vehicle.value('mount') == 'not yet confirmed')


def test_tracking_cannot_stay_one_repeat_off(tmp_path):
    """The map is told that the panel repeats every 3 cm, and the camera leaps by just that."""
    model, repeat = Model.load(DEMO_MODEL), np.array([0, 0.03, 0])
    valve_map = model.read_map()
    patches = valve_map.features
    twin = replace(patches, points=patches.points - repeat, seen_from=patches.seen_from - repeat)
    files = model.files | {MAP: replace(valve_map, features=PatchMap.join([patches, twin])).pack()}
    replace(model, files=files).save(tmp_path)
    renderer, before = (
        Renderer(DiveSettings()),
        Transform(xyz=(-0.6, 0, 0), rpy_deg=(90, 0, 90)).pose,
    )
    places = [before] * 8 + [Pose(before.rotation, before.xyz + repeat)] * 12
    with running(*COMPRESSED, model=tmp_path) as (vehicle, _):
        images = vehicle.camera(CompressedImage, 'image/compressed')
        for n, place in enumerate(places):
            frame = jpeg(renderer.picture(place, n / 15, np.zeros(2)))
            vehicle.show(images, image_message(10**9 + n * 10**9 // 15, frame))
        poses = Pose.stack([*vehicle.poses(len(places)).values()])
    off = poses.inverse().distance(Pose.stack(places))[0] > 0.005
    assert off[8]  # The trap worked,
    assert not off[13:].any()  # but only for a third of a second.


def test_a_qos_mismatch_is_named():
    with running('-p', 'reliability:=reliable') as (vehicle, _):
        vehicle.node.create_publisher(Image, 'image', qos_profile_sensor_data)
        vehicle.until(lambda: 'QoS mismatch' in vehicle.status())


def test_a_lifecycle_manager_starts_and_stops_it(dive_set, truth):
    def change(name='', number=0, succeeds=True):
        request = ChangeState.Request(transition=Transition(id=number, label=name))
        assert vehicle.call(ChangeState, 'change_state', request).success == succeeds

    with running(*COMPRESSED, '-p', 'autostart:=false') as (vehicle, _):
        assert (
            vehicle.call(GetState, 'get_state', GetState.Request()).current_state.label
            == 'unconfigured'
        )
        request = DescribeParameters.Request(names=list(NodeSettings.model_fields))
        described = {
            d.name: d
            for d in vehicle.call(DescribeParameters, 'describe_parameters', request).descriptors
        }
        assert all(described[name].description for name in request.names)
        assert described['threads'].integer_range[0].to_value == 64
        change('configure')
        for n in (0, 1):
            vehicle.got['/diagnostics'].clear()
            change('activate')
            again = {'name': 'activate'} if n else {'number': Transition.TRANSITION_ACTIVATE}
            change(**again, succeeds=False)
            images = vehicle.camera(CompressedImage, 'image/compressed')
            vehicle.show(images, image_message(truth.stamp_ns[n], dive_set.frame(n)))
            assert_right(vehicle, truth, [n])
            change('deactivate')
            vehicle.until(lambda images=images: not images.get_subscription_count())


@pytest.mark.parametrize(
    ('file', 'old', 'new', 'words'),
    [
        ('vision.onnx', b'bgr', b'rgb', 'damaged'),
        ('model.json', b'version": 1', b'version": 99', 'newer'),
    ],
)
def test_a_damaged_or_newer_model_is_refused_at_start(tmp_path, file, old, new, words):
    path = shutil.copytree(DEMO_MODEL, tmp_path / 'model') / file
    path.write_bytes(path.read_bytes().replace(old, new))
    assert words in fail('pose_estimator', '--ros-args', '-p', f'model:={path.parent}')
