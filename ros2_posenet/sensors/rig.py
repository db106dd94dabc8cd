"""The rig file: which topics to read, and where the camera, the IMU and the valve are mounted."""

import math
import warnings
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.sensors.calibration_files import load_calibration, require_whole_decimals
from ros2_posenet.sensors.survey import Survey
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.settings import Settings, validate
from ros2_posenet.util.yaml_files import read_yaml, write_yaml

MAX_MOUNT_M = 5.0
MAX_TANK_M = 40.0
MAX_DELAY_S = 2.0
_UNIT_TOLERANCE = 0.02  # Of a quaternion's length.


def _in_seconds(delay: float) -> float:
    if abs(delay) > MAX_DELAY_S:
        raise ValueError(f'{delay:g} looks like milliseconds; give seconds, up to {MAX_DELAY_S:g}')
    return delay


Topic = Annotated[str, Field(min_length=1), AfterValidator(lambda name: '/' + name.strip('/'))]
Delay = Annotated[float, AfterValidator(_in_seconds)]


class Transform(Settings):
    """A pose as people type it: metres, and a quaternion or angles."""

    xyz: tuple[float, float, float] = (0, 0, 0)
    xyzw: tuple[float, float, float, float] | None = None
    rpy_deg: tuple[float, float, float] | None = None
    """Roll, pitch and yaw about the fixed x, y and z axes, in that order (REP 103)."""

    @model_validator(mode='after')
    def _one_rotation(self) -> Transform:
        if self.xyzw and self.rpy_deg:
            raise ValueError('both xyzw and rpy_deg are given; keep one')
        if self.xyzw and abs((length := math.hypot(*self.xyzw)) - 1) > _UNIT_TOLERANCE:
            raise ValueError(f'xyzw has length {length:.3g}; give a unit quaternion, or rpy_deg')
        return self

    @staticmethod
    def of(pose: Pose) -> Transform:
        row = [round(value, 7) + 0.0 for value in pose.row().tolist()]
        return Transform.model_validate({'xyz': row[:3], 'xyzw': row[3:]})

    @property
    def pose(self) -> Pose:
        if self.xyzw:
            return Pose.from_row([*self.xyz, *self.xyzw])
        roll, pitch, yaw = exp_rotation(np.diag(np.radians(self.rpy_deg or (0, 0, 0))))
        return Pose(yaw @ pitch @ roll, np.array(self.xyz, float))


def euler_deg(pose: Pose) -> Array:
    """Return the rig file's rpy_deg for a pose."""
    from scipy.spatial.transform import Rotation  # Slow to import, and the node never gets here.

    with warnings.catch_warnings():
        warnings.simplefilter('ignore')  # In gimbal lock any of the answers will do.
        return Rotation.from_matrix(pose.rotation).as_euler('xyz', degrees=True).round(6) + 0.0


class CameraSource(Settings):
    topic: Topic
    info_topic: Topic | None = None
    calibration: Path | None = None
    """A calibration from ROS, OpenCV or Kalibr, relative to the rig file."""
    intrinsics: Camera | None = None
    """The calibration itself, as the calibrated rig file holds it."""
    delay_s: Delay = 0.0
    """How long after capture an image is stamped, on the motion capture's clock."""


class ImuSource(Settings):
    topic: Topic
    delay_s: Delay = 0.0


class PoseSource(Settings):
    topic: Topic | None = None
    file: Path | None = None
    """A QTM 6DOF export or a TUM file, relative to the rig file."""
    body: str | None = None

    @model_validator(mode='after')
    def _one_source(self) -> PoseSource:
        if (self.topic is None) == (self.file is None):
            raise ValueError('give either topic or file')
        return self


def _not_left_blank(given: object) -> object:
    if given is None:  # Taken as absent, it would move the valve, or drop every label.
        raise ValueError('nothing is given; fill it in, or leave the key out')
    return given


class Mocap(Settings):
    vehicle: PoseSource
    template: Annotated[PoseSource | None, BeforeValidator(_not_left_blank)] = None
    world: Annotated[str, AfterValidator(lambda name: name.lstrip('/'))] | None = None
    """The motion capture's own frame, where a topic such as /tf gives a body in several."""

    @property
    def sources(self) -> dict[str, PoseSource]:
        return {'vehicle': self.vehicle} | ({'template': self.template} if self.template else {})


class Rig(Settings):
    camera: CameraSource
    imu: ImuSource | None = None
    mocap: Annotated[Mocap | None, BeforeValidator(_not_left_blank)] = None
    survey: Annotated[Survey | None, BeforeValidator(_not_left_blank)] = None
    vehicle_from_camera: Transform = Transform()
    vehicle_from_imu: Transform | None = None
    template_from_valve: Transform = Transform()
    rendered_from: Path | None = None
    """The mesh, in the valve frame, if the images show that with made-up looks."""

    @model_validator(mode='after')
    def _plausible(self) -> Rig:
        if self.imu and not self.vehicle_from_imu:
            raise ValueError('imu is given without vehicle_from_imu; add it, or leave out imu')
        if not self.mocap and self.template_from_valve != Transform():
            raise ValueError('mocap is missing; add it, or leave out template_from_valve too')
        if self.mocap and self.mocap.vehicle == self.mocap.template:
            raise ValueError('mocap.vehicle and mocap.template are the same body; correct one')
        mounted = self.vehicle_from_camera.xyzw or self.vehicle_from_camera.rpy_deg
        if (self.mocap or self.imu) and not mounted:
            if 'vehicle_from_camera' not in self.model_fields_set:
                raise ValueError('vehicle_from_camera is missing; add it')
            raise ValueError(
                'vehicle_from_camera has no rotation; add xyzw or rpy_deg (a forward camera '
                'on an x-forward, z-down body has rpy_deg: [90, 0, 90])'
            )
        for name in ('vehicle_from_camera', 'vehicle_from_imu', 'template_from_valve'):
            in_tank = name == 'template_from_valve' and not (self.mocap and self.mocap.template)
            mount = getattr(self, name)
            limit = MAX_TANK_M if in_tank else MAX_MOUNT_M
            if mount and math.hypot(*mount.xyz) > limit:
                raise ValueError(
                    f'{name}.xyz is {list(mount.xyz)}, over {limit:g} m, which looks like '
                    'millimetres or centimetres; give metres'
                )
        return self

    @property
    def files(self) -> list[Path]:
        """The files that the rig names."""
        poses = [source.file for source in self.mocap.sources.values()] if self.mocap else []
        return [path for path in (self.camera.calibration, self.rendered_from, *poses) if path]

    @property
    def camera_from_imu(self) -> Pose | None:
        if not (self.imu and self.vehicle_from_imu):
            return None
        return self.vehicle_from_camera.pose.inverse() @ self.vehicle_from_imu.pose


def load_rig(path: Path) -> Rig:
    """Read a rig file, with the files that it names made absolute."""
    rig = validate(Rig, read_yaml(path), path)
    if rig.camera.intrinsics:
        require_whole_decimals(rig.camera.intrinsics, path)
    content = rig.model_dump(exclude_none=True)
    sources = [(content['mocap'][role], 'file') for role in rig.mocap.sources] if rig.mocap else []
    for section, key in [(content, 'rendered_from'), (content['camera'], 'calibration'), *sources]:
        if key in section:
            section[key] = (path.parent / section[key].expanduser()).resolve()
    return validate(Rig, content, path)


def save_rig(path: Path, rig: Rig) -> None:
    write_yaml(path, rig.model_dump(mode='json', exclude_none=True))


def fixed_intrinsics(source: CameraSource) -> Camera | None:
    """Return the intrinsics that the rig file gives without a topic."""
    if source.calibration and not source.intrinsics:
        return load_calibration(source.calibration, source.topic)
    return source.intrinsics
