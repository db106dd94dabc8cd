"""The other end of the real node's topics."""

import itertools
import os
import time
from collections import defaultdict
from contextlib import contextmanager

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import Image
from visualization_msgs.msg import MarkerArray

from ros2_posenet.model.valve_model import DEMO_MODEL
from ros2_posenet.ros import messages
from ros2_posenet.ros.live_demo import estimator_process
from ros2_posenet.ros.parameters import ros_context
from ros2_posenet.util.stamps import to_ns

_NUMBERS = itertools.count()


class Vehicle:
    """The other end of the node's topics."""

    def __init__(self, namespace):
        self.node, self.got = Node('vehicle', namespace=namespace), defaultdict(list)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.node)
        for kind, topic in [
            (PoseStamped, 'valve/pose'),
            (PoseWithCovarianceStamped, 'valve/pose_with_covariance'),
            (Odometry, 'vehicle/odometry'),
            (Image, 'valve/debug_image'),
            (MarkerArray, 'valve/markers'),
            (DiagnosticArray, 'valve/status'),
            (DiagnosticArray, '/diagnostics'),
        ]:
            self.node.create_subscription(kind, topic, self.got[topic].append, 100)

    def until(self, condition, seconds=30):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, self.status()
            self.executor.spin_once(timeout_sec=0.02)

    def publisher(self, kind, topic):
        publisher = self.node.create_publisher(kind, topic, 200)
        self.until(publisher.get_subscription_count)
        return publisher

    def camera(self, kind, topic):
        """Return a publisher once the node knows of it, which may be seconds after we know."""
        publisher = self.publisher(kind, topic)
        self.until(lambda: 'no images arrive' in self.status())
        self.pause(3.5)  # Raw images get a new, reliable subscription.
        return publisher

    def _statuses(self):
        mine = f'{self.node.get_namespace()}/pose_estimator'
        return [s for msg in self.got['/diagnostics'] for s in msg.status if s.name == mine]

    def status(self):
        return ''.join(s.message for s in self._statuses()[-1:])

    def value(self, key):
        return ''.join(v.value for s in self._statuses()[-1:] for v in s.values if v.key == key)

    def call(self, kind, name, request):
        client = self.node.create_client(kind, f'pose_estimator/{name}')
        self.until(client.service_is_ready)
        self.pause(0.5)  # The answer's way back is discovered separately.
        future = client.call_async(request)
        self.until(future.done)
        return future.result()

    def pause(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end)

    def poses(self, least=0):
        """Return the poses that came since the last call, by stamp."""
        self.until(lambda: len(self.got['valve/pose']) >= least)  # DDS may be resending some.
        self.pause(0.2)
        poses = {to_ns(m.header.stamp): messages.read_pose(m.pose) for m in self.got['valve/pose']}
        self.got['valve/pose'].clear()
        return poses

    def show(self, publisher, msg):
        """Publish an image, and wait for the debug image that answers it."""
        count = len(self.got['valve/debug_image'])
        publisher.publish(msg)
        self.until(lambda: len(self.got['valve/debug_image']) > count)


@contextmanager
def running(*arguments, model=DEMO_MODEL):
    namespace = f'/test_{os.getpid()}_{next(_NUMBERS)}'
    given = '-r', f'__ns:={namespace}', '-p', f'model:={model}', *arguments
    with estimator_process(*given) as process, ros_context(handle_signals=False):
        vehicle = Vehicle(namespace)
        try:
            yield vehicle, process
        finally:
            vehicle.executor.shutdown()
            vehicle.node.destroy_node()
