"""A whole simulated dive: its messages, its rig file and its truth."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ros2_posenet.data.bag_writer import BagWriter
from ros2_posenet.data.tum import write_tum
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.sensors.images import Frame, Layout
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.sensors.rig import Rig, save_rig
from ros2_posenet.sensors.transform import Transform
from ros2_posenet.sim import pilot, sensors
from ros2_posenet.sim.backdrops import Backdrops
from ros2_posenet.sim.overlay import draw_overlays
from ros2_posenet.sim.render import Renderer, make_camera, make_path
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.sim.tlog import write_tlog
from ros2_posenet.sim.user_mesh import place_mesh
from ros2_posenet.sim.vehicle import VEHICLE_FROM_CAMERA, VEHICLE_FROM_IMU
from ros2_posenet.util.arrays import Array, unit
from ros2_posenet.util.progress import progress
from ros2_posenet.util.threads import process_map

CAMERA_HZ = 15
MOCAP_HZ = 25
MESH_FILE = 'valve_mesh.ply'
IMAGE_TOPIC = '/camera/image_raw/compressed'
INFO_TOPIC = '/camera/camera_info'
IMU_TOPIC = '/mavros/imu/data_raw'
VEHICLE_TOPIC = '/qualisys/rov/pose'
TEMPLATE_TOPIC = '/qualisys/template/pose'
_TEMPLATE_FROM_VALVE = Transform(xyz=(-0.05, -0.2, 0.2)).pose
_WORLD_FROM_TEMPLATE = Transform(xyz=(2.1, -0.8, 1.2), rpy_deg=(178.5, 2, 35)).pose
_Event = tuple[int, str, Any]


def file_names(settings: DiveSettings) -> list[str]:
    """Return the files and folders that a dive is written as."""
    recording = pilot.FILES if settings.video else ('bag',)
    return [*recording, 'rig.yaml', 'truth.tum', *([MESH_FILE] if settings.mesh else [])]


class Dive:
    """Everything but the pictures, which `render` makes."""

    def __init__(self, settings: DiveSettings) -> None:
        self.settings = settings
        self._path = make_path(settings)
        self._mesh = place_mesh(settings) if settings.mesh else None
        Backdrops(settings.backgrounds, make_camera(settings.image_width))  # Fails early.
        # Each seed dives at an hour of its own, so that two dives are two recordings.
        self._start_ns = (1_700_000_000 + 40_000 * (settings.seed % 10_000)) * 10**9
        self.frame_s = np.arange(round(settings.seconds * CAMERA_HZ)) / CAMERA_HZ
        if settings.stills:
            self.frame_s = np.arange(float(settings.stills))
        stamp_ns = self._stamps(self.frame_s + settings.faults.camera_delay_s)
        self.truth = Trajectory(
            stamp_ns - self._start_ns if settings.video else stamp_ns,  # A video counts from 0.
            self._path.valve_from_camera(self.frame_s).inverse(),
        )
        self.mocap_s = self.frame_s if settings.in_studio else self._clock(MOCAP_HZ)
        vehicle = self._measure(self._world_from_vehicle(self.mocap_s), 0)
        self._vehicle, self.mocap_sound = sensors.lose_tracking(
            vehicle, self.mocap_s, settings.faults.gaps_per_minute, self._rng(1)
        )

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, 4, stream])

    def _measure(self, truth: Pose, stream: int) -> Pose:
        return truth if self.settings.in_studio else sensors.measure_poses(truth, self._rng(stream))

    def _clock(self, hertz: float) -> Array:
        return np.arange(-1.013, self.settings.seconds + 1, 1 / hertz)

    def _stamps(self, time_s: Array) -> Array:
        return self._start_ns + (time_s * 1e9).round().astype(np.int64)

    def _world_from_vehicle(self, time_s: Array) -> Pose:
        valve_from_vehicle = self._path.valve_from_camera(time_s) @ VEHICLE_FROM_CAMERA.inverse()
        return _WORLD_FROM_TEMPLATE @ _TEMPLATE_FROM_VALVE @ valve_from_vehicle

    def rig(self) -> Rig:
        """Return the rig as it was measured, with the ruler's errors."""
        faults = self.settings.faults
        shift, camera_turn, imu_turn = unit(self._rng(2).standard_normal((3, 3)))
        angle = np.radians(faults.mount_error_deg)
        camera = VEHICLE_FROM_CAMERA.plus(np.r_[shift * faults.mount_error_m, camera_turn * angle])
        imu = VEHICLE_FROM_IMU.plus(np.r_[0, 0, 0, imu_turn * angle])
        return Rig.model_validate(
            {
                'camera': {'topic': IMAGE_TOPIC, 'info_topic': INFO_TOPIC},
                'imu': None if self.settings.stills else {'topic': IMU_TOPIC},
                'mocap': {
                    'vehicle': {'topic': VEHICLE_TOPIC},
                    'template': {'topic': TEMPLATE_TOPIC},
                },
                'vehicle_from_camera': Transform.of(camera),
                'vehicle_from_imu': Transform.of(imu),
                'template_from_valve': Transform.of(_TEMPLATE_FROM_VALVE),
                'rendered_from': None if self._mesh is None else MESH_FILE,
            }
        )

    def render(self) -> Iterator[Array]:
        """Yield the JPEG frames, rendered on every core."""
        return process_map(partial(_camera, self.settings), self.frame_s.tolist())

    def write(self, folder: Path, jpegs: Iterable[Array]) -> None:
        """Write what `file_names` lists into an existing folder."""
        jpegs = progress(jpegs, 'Rendering', len(self.frame_s))
        if self.settings.video:
            self._write_pilot_files(folder, jpegs)
        else:
            self._write_lab_files(folder, jpegs)
        write_tum(folder / 'truth.tum', self.truth)

    def _write_pilot_files(self, folder: Path, jpegs: Iterable[Array]) -> None:
        pilot.write_notes(folder, self.settings, self.frame_s)
        write_tlog(folder / pilot.LOG_FILE, self.imu())
        images: Iterable[Array] = (Frame(jpeg, Layout('jpeg')).decode() for jpeg in jpegs)
        if self.settings.overlay:
            images = draw_overlays(images, self.frame_s, self._world_from_vehicle(self.frame_s))
        camera = make_camera(self.settings.image_width)
        path = folder / pilot.VIDEO_FILE
        pilot.write_video(path, images, CAMERA_HZ, camera, self.settings.video_mbps)

    def _write_lab_files(self, folder: Path, jpegs: Iterable[Array]) -> None:
        template = Pose.stack([_WORLD_FROM_TEMPLATE] * len(self.mocap_s))
        with BagWriter(folder / 'bag') as bag:
            for stamp_ns, topic, msg in heapq.merge(
                self._camera_events(bag, jpegs),
                () if self.settings.stills else self._imu_events(bag),
                self._pose_events(bag, VEHICLE_TOPIC, self._vehicle),
                self._pose_events(bag, TEMPLATE_TOPIC, self._measure(template, 3)),
                key=lambda event: event[0],
            ):
                bag.write(topic, stamp_ns, msg)
        save_rig(folder / 'rig.yaml', self.rig())
        if self._mesh is not None:
            self._mesh.export(folder / MESH_FILE)

    def _camera_events(self, bag: BagWriter, jpegs: Iterable[Array]) -> Iterator[_Event]:
        camera = make_camera(self.settings.image_width)
        layout = Layout('bgr8; jpeg compressed bgr8')
        for stamp_ns, jpeg in zip(self.truth.stamp_ns.tolist(), jpegs, strict=True):
            yield stamp_ns, INFO_TOPIC, bag.camera_info(stamp_ns, camera)
            yield stamp_ns, IMAGE_TOPIC, bag.image(stamp_ns, Frame(jpeg, layout))

    def imu(self) -> ImuSamples:
        time_s = self._clock(self.settings.imu_hz)
        samples = sensors.measure_imu(
            lambda t: self._world_from_vehicle(t) @ VEHICLE_FROM_IMU, time_s, self._rng(4)
        )
        return ImuSamples(
            self._stamps(time_s + self.settings.faults.imu_delay_s), *np.hsplit(samples, 2)
        )

    def _imu_events(self, bag: BagWriter) -> Iterator[_Event]:
        imu = self.imu()
        for stamp_ns, gyro, accel in zip(imu.stamp_ns.tolist(), imu.gyro, imu.accel, strict=True):
            yield stamp_ns, IMU_TOPIC, bag.imu(stamp_ns, gyro, accel)

    def _pose_events(self, bag: BagWriter, topic: str, poses: Pose) -> Iterator[_Event]:
        stamps = self._stamps(self.mocap_s)[poses.valid].tolist()
        for stamp_ns, row in zip(stamps, poses[poses.valid].row(), strict=True):
            yield stamp_ns, topic, bag.pose_stamped(stamp_ns, row)


def _camera(settings: DiveSettings) -> Callable[[float], Array]:
    return Renderer(settings).jpeg


def simulate(settings: DiveSettings, folder: Path) -> None:
    """Render a dive and write it into an existing folder."""
    dive = Dive(settings)
    dive.write(folder, dive.render())
