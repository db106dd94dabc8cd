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
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import DescribeParameters
from rclpy.duration import Duration
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from ros2_posenet.geometry.pose import Pose
from ros2_posenet.model.patch_map import PatchMap
from ros2_posenet.model.valve_model import DEMO_MODEL, MAP, Model
from ros2_posenet.ros import messages
from ros2_posenet.ros.image_input import ImageInput
from ros2_posenet.ros.settings import NodeSettings
from ros2_posenet.ros.vehicle import Vehicle, private_node
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sensors.rig import load_rig, save_rig
from ros2_posenet.sensors.transform import Transform
from ros2_posenet.sim.render import Renderer
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.stamps import to_ns
from test.helpers import fail
from test.node_rig import COMPRESSED, PATIENCE_S, Flight, image_message, running


def jpeg(image):
    return Frame(cv2.imencode('.jpg', image)[1].ravel(), Layout('jpeg'))


def enlarged(frame):
    return jpeg(cv2.resize(frame.decode(), (1280, 720)))


def assert_right(probe, truth, numbers):
    poses = probe.poses()
    assert list(poses) == truth.stamp_ns[numbers].tolist()
    assert np.max(Pose.stack([*poses.values()]).distance(truth.poses[numbers])[0]) < 0.005


@pytest.mark.parametrize('sim_time', [False, True])
def test_it_carries_on(dive_set, truth, sim_time):
    with running(use_sim_time=sim_time, **COMPRESSED) as probe:
        odometries = probe.listen(Odometry, 'vehicle/odometry')
        clock = probe.node.create_publisher(Clock, 'clock', 1)
        info = probe.publisher(CameraInfo, 'camera_info')
        flight = Flight(probe, dive_set)
        probe.until(lambda: clock.get_subscription_count() == sim_time)
        info.publish(CameraInfo())

        def expect(numbers, **options):
            clock.publish(Clock(clock=messages.header(int(truth.stamp_ns[numbers[0]]), '').stamp))
            flight.play(numbers, **options)
            assert_right(probe, truth, numbers)

        def odometry_between(first, last):
            stamps = [to_ns(msg.header.stamp) for msg in odometries]
            return any(truth.stamp_ns[first] < each < truth.stamp_ns[last] for each in stamps)

        expect(range(20))
        for reading in (np.nan, np.inf, 1e200):
            header = messages.header(int(truth.stamp_ns[19]) + 1, '')
            flight.imu.publish(messages.imu(header, np.full(3, reading), np.zeros(3)))
        expect(range(20, 30), change=enlarged)
        expect(range(30, 45), imu=False)
        probe.until(lambda: 'no IMU samples' in probe.diagnosis())
        expect(range(45, 70))

        # The camera stops. Odometry goes on for a while, and then stops too.
        flight.play(range(70, 76), camera=False)
        probe.until(lambda: odometry_between(74, 76))
        flight.play(range(76, 180), camera=False)  # No more samples than the node can queue.
        probe.until(lambda: 'no images arrive' in probe.diagnosis())
        expect(range(180, 195))
        assert not odometry_between(170, 179)
        expect(range(100, 120))  # Time jumps back.
        assert probe.got['valve/status'][-1].status[0].message == 'tracking'

        # Without the IMU nothing can coast, so a frozen or bad frame must give no pose.
        last = dive_set.frame(119)
        late_ns = truth.stamp_ns[200]
        assert 'same picture' in probe.show(flight.images, image_message(late_ns, last)).message
        for data in (last.data[:0], last.data[:5000], last.data[::-1].copy()):
            probe.show(flight.images, image_message(late_ns + 1, Frame(data, Layout('theora'))))
        assert not probe.poses()

        # An image without a stamp gets the node's time.
        sent_ns = time.time_ns()
        probe.show(flight.images, image_message(0, dive_set.frame(130)))
        (stamp_ns,) = probe.poses()
        assert stamp_ns / 1e9 == pytest.approx(
            (truth.stamp_ns[100] if sim_time else sent_ns) / 1e9, abs=PATIENCE_S
        )

        numbers = [(*msg.pose.covariance, msg.pose.pose.position.x) for msg in odometries]
        assert np.isfinite(numbers).all()
        assert probe.exit_status(signal.SIGTERM if sim_time else signal.SIGINT) == 0


def test_of_the_images_that_wait_only_the_newest_is_handed_on(dive_set):
    """In this process, so that nothing is taken before all have arrived."""
    stamps = []
    with private_node('test') as node:
        source = ImageInput(
            node, 'compressed', 'reliable', lambda header, *_: stamps.append(to_ns(header.stamp))
        )
        vehicle = Vehicle(node)
        images = node.create_publisher(CompressedImage, 'image/compressed', 10)
        assert vehicle.wait(PATIENCE_S, until=images.get_subscription_count)
        for n in range(6):
            images.publish(image_message(n, dive_set.frame(n)))
        assert images.wait_for_all_acked(Duration(seconds=PATIENCE_S))
        vehicle.wait(PATIENCE_S, until=lambda: stamps)
    assert stamps == [5]
    assert (source.received, source.dropped) == (6, 5)


def test_under_a_flood_the_newest_frame_is_answered_and_drops_are_counted(dive_set, truth, capfd):
    with running(**COMPRESSED) as probe:
        images = probe.publisher(CompressedImage, 'image/compressed')
        for n in range(100):
            images.publish(image_message(truth.stamp_ns[n], dive_set.frame(n)))
        answers = probe.got['valve/status']
        probe.until(lambda: answers and to_ns(answers[-1].header.stamp) == truth.stamp_ns[99])
        answered = list(probe.poses())
        assert answered == sorted(answered)
        assert answered[-1] == truth.stamp_ns[99]
        probe.until(probe.diagnosis)
        probe.until(
            lambda: int(probe.value('images')) - int(probe.value('dropped_images')) == len(answers)
        )

        # A signal while it is at work ends it quietly.
        probe.show(images, image_message(truth.stamp_ns[100], dive_set.frame(100)))
        for n in range(101, 106):
            images.publish(image_message(truth.stamp_ns[n], dive_set.frame(n)))
        assert probe.exit_status(signal.SIGINT) == 0
    assert 'context is invalid' not in capfd.readouterr().err


def test_a_tilted_camera_is_measured_and_saved_and_a_reset_starts_anew(
    dive, dive_set, truth, tmp_path
):
    rig = load_rig(dive / 'rig.yaml')
    tilted = Transform.of(rig.vehicle_from_camera.pose @ Transform(rpy_deg=(8, 0, 0)).pose)
    save_rig(tmp_path / 'rig.yaml', rig.model_copy(update={'vehicle_from_camera': tilted}))
    files = {'rig': tmp_path / 'rig.yaml', 'saved_rig': tmp_path / 'saved.yaml'}
    with running(**files, **COMPRESSED) as probe:
        markers = probe.listen(MarkerArray, 'valve/markers')
        Flight(probe, dive_set).play(range(150))
        assert_right(probe, truth, range(150))
        last_ns = truth.stamp_ns[149]
        probe.until(lambda: markers and to_ns(markers[-1].markers[0].header.stamp) == last_ns)
        ring = messages.read_pose(markers[-1].markers[0].pose)
        assert ring.distance(truth.poses[149])[0] < 0.005

        probe.until(lambda: probe.value('images') == '150')
        assert 'the camera is turned' in probe.value('mount')
        assert (probe.value('lens'), probe.value('vision_only')) == ('as given', '')
        assert probe.call(Trigger, 'save_rig').success
        saved = load_rig(tmp_path / 'saved.yaml').vehicle_from_camera.pose
        assert saved.distance(rig.vehicle_from_camera.pose)[1] < 1

        assert probe.call(Trigger, 'reset').success
        probe.until(lambda: probe.value('mount') == 'not yet confirmed')


def test_tracking_cannot_stay_one_repeat_off(tmp_path):
    """The map is told that the panel repeats every 3 cm, and the camera leaps by just that."""
    model = Model.load(DEMO_MODEL)
    repeat = np.array([0, 0.03, 0])
    valve_map = model.read_map()
    patches = valve_map.features
    twin = replace(patches, points=patches.points - repeat, seen_from=patches.seen_from - repeat)
    files = model.files | {MAP: replace(valve_map, features=PatchMap.join([patches, twin])).pack()}
    replace(model, files=files).save(tmp_path)
    renderer = Renderer(DiveSettings())
    before = Transform(xyz=(-0.6, 0, 0), rpy_deg=(90, 0, 90)).pose
    places = [before] * 8 + [Pose(before.rotation, before.xyz + repeat)] * 12
    with running(model=tmp_path, **COMPRESSED) as probe:
        images = probe.publisher(CompressedImage, 'image/compressed')
        for n, place in enumerate(places):
            frame = jpeg(renderer.picture(place, n / 15, np.zeros(2)))
            probe.show(images, image_message(10**9 + n * 10**9 // 15, frame))
        poses = Pose.stack([*probe.poses().values()])
    off = poses.inverse().distance(Pose.stack(places))[0] > 0.005
    assert off[8]  # The trap worked,
    assert not off[13:].any()  # but only for a third of a second.


def test_a_lifecycle_manager_starts_and_stops_it(dive_set, truth):
    def change(**transition):
        request = ChangeState.Request(transition=Transition(**transition))
        return probe.call(ChangeState, 'change_state', request).success

    with running(autostart=False, **COMPRESSED) as probe:
        assert probe.call(GetState, 'get_state').current_state.label == 'unconfigured'
        request = DescribeParameters.Request(names=list(NodeSettings.model_fields))
        response = probe.call(DescribeParameters, 'describe_parameters', request)
        described = {descriptor.name: descriptor for descriptor in response.descriptors}
        assert all(described[name].description for name in request.names)
        assert described['threads'].integer_range[0].to_value == 64
        assert change(label='configure')
        for n, again in enumerate([{'id': Transition.TRANSITION_ACTIVATE}, {'label': 'activate'}]):
            assert change(label='activate')
            assert not change(**again)
            images = probe.publisher(CompressedImage, 'image/compressed')
            probe.show(images, image_message(truth.stamp_ns[n], dive_set.frame(n)))
            assert_right(probe, truth, [n])
            assert change(label='deactivate')
            probe.until(lambda images=images: not images.get_subscription_count())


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
