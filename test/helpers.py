"""Small recordings with known content, and the commands as a user runs them."""

import math
import subprocess
import sys

import cv2
import numpy as np

from ros2_posenet.data.bag_writer import BagWriter
from ros2_posenet.data.labelled_set import LabelledSet
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.labelling.label import label_recordings
from ros2_posenet.labelling.settings import LabelSettings
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sensors.rig import Rig
from test.forking import run_forked

S = math.sqrt(0.5)
T0 = 1_650_000_000 * 10**9
CAMERA = Camera(64, 48, 50, 50, 32, 24)
JPEG = Frame(cv2.imencode('.jpg', np.full((48, 64, 3), 90, np.uint8))[1].ravel(), Layout('jpeg'))
RIG = {
    'camera': {'topic': '/image', 'info_topic': '/info'},
    'mocap': {'vehicle': {'topic': '/rov'}, 'template': {'topic': '/template'}},
    'vehicle_from_camera': {'xyz': [0.5, 0, 0], 'xyzw': [0.5, 0.5, 0.5, 0.5]},
    'template_from_valve': {'xyz': [-0.1, 0.2, 0]},
}
WITHOUT_ROS_OR_TORCH = """
import sys
class Absent:
    def find_spec(name, *_):
        if name in ('rclpy', 'torch'):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent)
"""
TEMPLATE = [1, 5, 0, 0, 0, S, S]


def at(seconds):
    return T0 + round(seconds * 1e9)


def vehicle(seconds):
    """Faces world +y, and moves along it at 0.1 m/s from (1, 2, 0.3)."""
    return [1, 2 + 0.1 * seconds, 0.3, 0, 0, S, S]


def expected_label(seconds):
    """Worked on paper.

    The valve is at (1, 5, 0) + (-0.2, -0.1, 0) and the lens at (1, 2.5 + 0.1 t, 0.3). The
    camera's right is world -x, its down is world z, and it looks along world y. So the valve's
    x, y and z are the camera's z, x and y.
    """
    return [0.2, -0.3, 2.4 - 0.1 * seconds, -0.5, -0.5, -0.5, 0.5]


def write_images(bag, times, frames=None):
    for n, seconds in enumerate(times):
        bag.write('/info', at(seconds), bag.camera_info(at(seconds), CAMERA))
        bag.write('/image', at(seconds), bag.image(at(seconds), frames[n] if frames else JPEG))


def write_poses(bag, start=0.0, seconds=2.0):
    for t in start + np.arange(round(seconds * 25) + 1) / 25:
        bag.write('/rov', at(t), bag.pose_stamped(at(t), np.array(vehicle(t), float)))
        bag.write('/template', at(t), bag.pose_stamped(at(t), np.array(TEMPLATE, float)))


def write_bag(path, times=(0.41, 1.0, 1.53), frames=None, storage='mcap', start=0.0):
    with BagWriter(path, storage) as bag:
        write_poses(bag, start)
        write_images(bag, times, frames)
    return path


def label(bags, folder, rig=RIG, **options):
    rig = rig if isinstance(rig, Rig) else Rig.model_validate(rig)
    label_recordings(bags, rig, folder / 'set.h5', LabelSettings(overwrite=True, **options))
    return LabelledSet(folder / 'set.h5')


def command_line(name, *arguments, prelude=''):
    code = f'{prelude}\nfrom ros2_posenet.cli.{name} import main; main()'
    return [sys.executable, '-c', code, *map(str, arguments)]


def run(name, *arguments, prelude='', **options):
    if prelude != WITHOUT_ROS_OR_TORCH and set(options) <= {'cwd'}:
        return run_forked(name, arguments, 600, prelude, **options)
    line = command_line(name, *arguments, prelude=prelude)
    return subprocess.run(line, capture_output=True, text=True, timeout=600, **options)


def succeed(name, *arguments, **options):
    result = run(name, *arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def fail(name, *arguments, **options):
    """Return the one line that a command must print as it fails."""
    result = run(name, *arguments, **options)
    assert result.returncode == 1, result.stderr
    (line,) = result.stderr.splitlines()
    assert line.startswith('error: ')
    return line
