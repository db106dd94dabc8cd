"""What a pilot brings to label_bags, as a folder, with the truth where there is one."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import av
import cv2
import numpy as np

from ros2_posenet.data.tum import read_tum, write_tum
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.sensors.calibration_files import load_calibration
from ros2_posenet.sensors.survey import Survey
from ros2_posenet.sim.pilot import CALIBRATION_FILE, VIDEO_FILE, write_calibration
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.yaml_files import read_yaml, write_yaml

IMAGES = 'images'
_SAME_STAMP_S = 0.002


@dataclass(frozen=True)
class Footage:
    """Holds dive.mp4 or images/, and rig.yaml. It may hold truth.tum, and a calibration."""

    folder: Path

    @property
    def media(self) -> Path:
        images = self.folder / IMAGES
        return images if images.exists() else self.folder / VIDEO_FILE

    @property
    def files(self) -> list[Path]:
        """The video, or the images in their order."""
        return sorted(self.media.glob('*.jpg')) if self.media.is_dir() else [self.media]

    def rig(self, calibrated: bool = False) -> Path:
        return self.folder / ('rig_calibrated.yaml' if calibrated else 'rig.yaml')

    @property
    def camera(self) -> Camera | None:
        path = self.folder / CALIBRATION_FILE
        return load_calibration(path) if path.exists() else None

    @cached_property
    def stamp_ns(self) -> Array:
        if self.media.is_dir():
            hertz = read_yaml(self.rig())['camera']['frame_rate_hz']
            return (np.arange(len(self.files)) * 1e9 / hertz).round().astype(np.int64)
        with av.open(self.media) as file:
            stream = file.streams.video[0]
            ticks = [packet.pts for packet in file.demux(stream) if packet.pts is not None]
            assert stream.time_base
            time_s = np.sort(ticks) * float(stream.time_base)
        return ((time_s - time_s[0]) * 1e9).round().astype(np.int64)

    def __len__(self) -> int:
        return len(self.stamp_ns)

    def pictures(self, frames: Array) -> Iterator[Array]:
        """Yield those frames as BGR, in rising order."""
        if self.media.is_dir():
            files = self.files
            yield from (cv2.imread(files[frame]) for frame in frames)
            return
        wanted = set(frames.tolist())
        with av.open(self.media) as file:
            for number, picture in enumerate(file.decode(video=0)):
                if number in wanted:
                    yield picture.to_ndarray(format='bgr24')

    def for_each_frame(self, trajectory: Trajectory) -> Pose:
        return trajectory.nearest(self.stamp_ns, _SAME_STAMP_S)

    def read_poses(self, path: Path) -> Pose:
        """Return what a TUM file, which may be empty, gives for each frame."""
        if not path.stat().st_size:
            return Pose.stack([Pose.missing()] * len(self))
        return self.for_each_frame(read_tum(path))

    @cached_property
    def truth(self) -> Pose | None:
        """camera_from_valve in each frame."""
        path = self.folder / 'truth.tum'
        return self.read_poses(path) if path.exists() else None

    def write_rig(self, survey: Survey | None, frame_rate_hz: float | None = None) -> None:
        camera = {'camera': {'frame_rate_hz': frame_rate_hz}} if frame_rate_hz else {}
        surveyed = {'survey': survey.model_dump(exclude_defaults=True)} if survey else {}
        write_yaml(self.rig(), camera | surveyed)

    def write_calibration(self, camera: Camera) -> None:
        """Write the lens, and a copy of the rig file that names it."""
        write_calibration(self.folder / CALIBRATION_FILE, camera)
        rig = read_yaml(self.rig())
        source = rig.pop('camera', {}) | {'calibration': CALIBRATION_FILE}
        write_yaml(self.rig(calibrated=True), {'camera': source} | rig)

    def write_truth(self, camera_from_valve: Pose) -> None:
        write_tum(self.folder / 'truth.tum', Trajectory(self.stamp_ns, camera_from_valve))
