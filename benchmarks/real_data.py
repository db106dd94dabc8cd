"""Turns two public sequences with poses into bags. docs/benchmarks.md says where they are from."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ros2_posenet.data.bag_writer import BagWriter
from ros2_posenet.data.tum import write_tum
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose, exp_rotation, quaternion
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.util.yaml_files import write_yaml

_START_NS = 1_600_000_000 * 10**9
_HZ = 30
_TRAINING_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class Sequence:
    images: list[Path]
    camera: Camera
    camera_from_world: Pose

    def split(self) -> tuple[Sequence, Sequence]:
        """Return the first 70%, to train on, and the rest."""
        cut = round(_TRAINING_SHARE * len(self.images))
        return self._part(slice(cut)), self._part(slice(cut, None))

    def _part(self, frames: slice) -> Sequence:
        poses = self.camera_from_world[frames]
        return replace(self, images=self.images[frames], camera_from_world=poses)

    def write(self, folder: Path, delay_s: float = 0.0) -> None:
        """Write bag/, rig.yaml and truth.tum, with the camera itself as the tracked body."""
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        time_ns = _START_NS + np.arange(len(self.images)) * 10**9 // _HZ
        stamp_ns = time_ns + round(delay_s * 1e9)
        rows = self.camera_from_world.inverse().row()
        with BagWriter(folder / 'bag') as bag:
            for image, time, stamp, row in zip(
                self.images, time_ns.tolist(), stamp_ns.tolist(), rows, strict=True
            ):
                frame = Frame(np.fromfile(image, np.uint8), Layout('jpeg'))
                bag.write('/pose', time, bag.pose_stamped(time, row))
                bag.write('/camera_info', stamp, bag.camera_info(stamp, self.camera))
                bag.write('/image/compressed', stamp, bag.image(stamp, frame))
        rig = {
            'camera': {'topic': '/image/compressed', 'info_topic': '/camera_info'},
            'mocap': {'vehicle': {'topic': '/pose'}},
            'vehicle_from_camera': {'xyzw': [0, 0, 0, 1]},
        }
        write_yaml(folder / 'rig.yaml', rig)
        write_tum(folder / 'truth.tum', Trajectory(stamp_ns, self.camera_from_world))


def board(data: Path) -> Sequence:
    folder = data / 'board'
    matrix = np.loadtxt(folder / 'K.txt')
    k1, k2 = np.loadtxt(folder / 'D.txt')
    poses = np.loadtxt(folder / 'poses.txt')
    focal = matrix[0, 0]  # The distortion is given in pixel units.
    distortion = (k1 * focal**2, k2 * focal**4, 0, 0, 0)
    camera = Camera.from_matrix(752, 480, matrix.ravel(), '', distortion)
    images = sorted((folder / 'images').glob('*.jpg'))
    return Sequence(images, camera, Pose(exp_rotation(poses[:, :3]), poses[:, 3:]))


def kitchen(data: Path) -> Sequence:
    images = sorted((data / 'kitchen').glob('*.color.jpg'))
    matrices = np.array([np.loadtxt(str(p).replace('color.jpg', 'pose.txt')) for p in images])
    world_from_camera = Pose.from_row(np.c_[matrices[:, :3, 3], quaternion(matrices[:, :3, :3])])
    return Sequence(images, Camera(640, 480, 525, 525, 320, 240), world_from_camera.inverse())
