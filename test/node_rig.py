"""The other end of the real node's topics.

Nothing here depends on how fast the node is. Each step waits for its answer, so the node sees the
same inputs in the same order on any machine.
"""

import time
from collections import defaultdict
from contextlib import contextmanager

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from lifecycle_msgs.srv import GetState
from sensor_msgs.msg import CompressedImage, Imu

from ros2_posenet.model.valve_model import DEMO_MODEL
from ros2_posenet.ros import messages
from ros2_posenet.ros.vehicle import Vehicle, estimator_process, private_node
from ros2_posenet.util.stamps import to_ns

PATIENCE_S = 120  # Only a failing test waits this long.
_RETRY_S = 0.5
_QUEUE_DEPTH = 1000
_FRAME_PERIOD_NS = 66_666_667
# DDS may lose a best-effort image on a busy machine.
COMPRESSED = {'image_transport': 'compressed', 'reliability': 'reliable'}


def image_message(stamp_ns, frame, frame_id='eye'):
    return messages.image(messages.header(int(stamp_ns), frame_id), frame)


def values_of(status):
    return {pair.key: pair.value for pair in status.values}


class Probe(Vehicle):
    """Keeps what the node publishes in `got`, by topic."""

    def __init__(self, node):
        super().__init__(node)
        self.got = defaultdict(list)
        self.process = None
        self._answers_read = 0
        self.listen(PoseStamped, 'valve/pose')
        self.listen(DiagnosticArray, 'valve/status')
        self.listen(DiagnosticArray, 'diagnostics')

    def listen(self, kind, topic):
        self.node.create_subscription(kind, topic, self.got[topic].append, _QUEUE_DEPTH)
        return self.got[topic]

    def until(self, condition):
        self.wait(PATIENCE_S, until=lambda: condition() or self.process.poll() is not None)
        assert condition(), f'exit status {self.process.poll()}; {self.diagnosis()}'

    def discovered(self):
        """Wait until the node knows of all our publishers, subscriptions and clients.

        It may learn of us seconds after we learn of it. DDS announces endpoints in order, so once
        the node answers a new client, it knows of all that were made before.
        """
        client = self.node.create_client(GetState, 'pose_estimator/get_state')
        self.until(client.service_is_ready)
        futures = []
        deadline = time.monotonic() + PATIENCE_S
        while not any(future.done() for future in futures):
            assert time.monotonic() < deadline
            futures.append(client.call_async(GetState.Request()))
            self.wait(_RETRY_S, until=lambda: any(future.done() for future in futures))

    def publisher(self, kind, topic):
        """Return a publisher, once it and all our subscriptions are joined to the node."""
        publisher = self.node.create_publisher(kind, topic, _QUEUE_DEPTH)
        self.until(publisher.get_subscription_count)
        self.until(lambda: all(each.get_publisher_count() for each in self.node.subscriptions))
        self.discovered()
        return publisher

    def call(self, kind, name, request=None):
        client = self.node.create_client(kind, f'pose_estimator/{name}')
        self.until(client.service_is_ready)
        self.discovered()
        future = client.call_async(request or kind.Request())
        self.until(future.done)
        return future.result()

    def show(self, publisher, msg):
        """Publish an image, and return the status that answers it."""
        answers = self.got['valve/status']
        count = len(answers)
        publisher.publish(msg)
        self.until(lambda: len(answers) > count)
        return answers[-1].status[0]

    def poses(self):
        """Return, by stamp, the poses of the images that were answered since the last call."""
        answers = self.got['valve/status'][self._answers_read :]
        self._answers_read += len(answers)
        due = sum(values_of(answer.status[0])['state'] != 'lost' for answer in answers)
        received = self.got['valve/pose']
        self.until(lambda: len(received) >= due)
        poses = {to_ns(msg.header.stamp): messages.read_pose(msg.pose) for msg in received}
        received.clear()
        return poses

    def diagnosis(self):
        """Return the newest message of the diagnostics."""
        reports = self.got['diagnostics']
        return reports[-1].status[0].message if reports else ''

    def value(self, key):
        """Return a value of the newest diagnostics."""
        reports = self.got['diagnostics']
        return values_of(reports[-1].status[0])[key] if reports else ''

    def exit_status(self, signal_number):
        self.process.send_signal(signal_number)
        return self.process.wait(PATIENCE_S)


class Flight:
    """Plays the dive a frame at a time, each after the IMU samples up to its stamp."""

    def __init__(self, probe, data, topic='image/compressed', delay_ns=0):
        self._probe = probe
        self._data = data
        self._delay_ns = delay_ns
        self.samples = data.imu(data.segments[0])
        self.imu = probe.publisher(Imu, 'imu')
        self.images = probe.publisher(CompressedImage, topic)

    def samples_before(self, number):
        """Return the samples that come between a frame and the one before."""
        age_ns = self._data.stamp_ns[number] + self._delay_ns - self.samples.stamp_ns
        chosen = np.flatnonzero((age_ns >= 0) & (age_ns < _FRAME_PERIOD_NS))
        return [self.samples[k] for k in chosen]

    def send_sample(self, sample):
        header = messages.header(int(sample.stamp_ns), 'base_link')
        self.imu.publish(messages.imu(header, sample.gyro, sample.accel))

    def play(self, numbers, imu=True, camera=True, change=lambda frame: frame):
        for number in numbers:
            for sample in self.samples_before(number) if imu else []:
                self.send_sample(sample)
            if camera:
                stamp_ns = self._data.stamp_ns[number] + self._delay_ns
                frame = change(self._data.frame(number))
                self._probe.show(self.images, image_message(stamp_ns, frame))


@contextmanager
def running(*remaps, **parameters):
    """Run the node in a namespace of its own, which also gets the topics that are global."""
    remaps += '/diagnostics:=diagnostics', '/clock:=clock', '/tf:=tf'
    ros_args = [word for remap in remaps for word in ('-r', remap)]
    parameters.setdefault('model', DEMO_MODEL)
    with private_node('test') as node:
        probe = Probe(node)
        with estimator_process(*probe.ros_args, *ros_args, **parameters) as probe.process:
            yield probe
