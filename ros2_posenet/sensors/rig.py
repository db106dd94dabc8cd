"""The rig file: which topics to read, and where the camera, the IMU and the valve are mounted."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.sensors.calibration_files import load_calibration, require_whole_decimals
from ros2_posenet.sensors.survey import Survey
from ros2_posenet.sensors.transform import Transform
from ros2_posenet.util.settings import Settings, validate
from ros2_posenet.util.yaml_files import read_yaml, write_yaml

MAX_MOUNT_M = 5.0
MAX_TANK_M = 40.0
MAX_DELAY_S = 2.0
MAX_FRAME_RATE_HZ = 1000


def _in_seconds(delay: float) -> float:
    if abs(delay) > MAX_DELAY_S:
        raise ValueError(f'{delay:g} looks like milliseconds; give seconds, up to {MAX_DELAY_S:g}')
    return delay


Topic = Annotated[str, Field(min_length=1), AfterValidator(lambda name: '/' + name.strip('/'))]
Delay = Annotated[float, AfterValidator(_in_seconds)]


class CameraSource(Settings):
    topic: Topic | None = None
    """Left out, it is a bag's only topic of images. A video or a folder of images has none."""
    info_topic: Topic | None = None
    calibration: Path | None = None
    """A calibration from ROS, OpenCV or Kalibr, relative to the rig file."""
    intrinsics: Camera | None = None
    """The calibration itself, as the calibrated rig file holds it."""
    delay_s: Delay = 0.0
    """How long after capture an image is stamped, on the motion capture's clock."""
    frame_rate_hz: Annotated[float, Field(ge=1 / 3600, le=MAX_FRAME_RATE_HZ)] | None = None
    """Of a folder of images whose names are not stamps."""


class _TopicOrFile(Settings):
    topic: Topic | None = None
    file: Path | None = None
    """Relative to the rig file."""

    @model_validator(mode='after')
    def _one_source(self) -> Self:
        if (self.topic is None) == (self.file is None):
            raise ValueError('give either topic or file')
        return self


class ImuSource(_TopicOrFile):
    """The file is an autopilot's log."""

    delay_s: Delay = 0.0


class PoseSource(_TopicOrFile):
    """The file is a QTM 6DOF export or a TUM file."""

    body: str | None = None


def _not_left_blank(given: object) -> object:
    if given is None:  # Taken as absent, it would move the valve, or drop every label.
        raise ValueError('nothing is given; fill it in, or leave the key out')
    return given


def _empty_if_blank(given: object) -> object:
    return {} if given is None else given


class Mocap(Settings):
    vehicle: PoseSource
    template: Annotated[PoseSource | None, BeforeValidator(_not_left_blank)] = None
    world: Annotated[str, AfterValidator(lambda name: name.lstrip('/'))] | None = None
    """The motion capture's own frame, where a topic such as /tf gives a body in several."""

    @property
    def sources(self) -> dict[str, PoseSource]:
        return {'vehicle': self.vehicle} | ({'template': self.template} if self.template else {})


class Rig(Settings):
    camera: Annotated[CameraSource, BeforeValidator(_empty_if_blank)] = CameraSource()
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
        if self.mocap and self.survey:
            raise ValueError('both mocap and survey are given, and each fixes the valve; keep one')
        if self.mocap and self.imu and not self.vehicle_from_imu:
            raise ValueError('imu is given without vehicle_from_imu; add it, or leave out imu')
        if self.survey and self.template_from_valve != Transform():
            raise ValueError('the survey is in the valve frame; leave out template_from_valve')
        if not self.mocap and self.template_from_valve != Transform():
            raise ValueError('mocap is missing; add it, or leave out template_from_valve too')
        if self.mocap and self.mocap.vehicle == self.mocap.template:
            raise ValueError('mocap.vehicle and mocap.template are the same body; correct one')
        mounted = self.vehicle_from_camera.xyzw or self.vehicle_from_camera.rpy_deg
        if (self.mocap or (self.imu and self.vehicle_from_imu)) and not mounted:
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
        found: list[Path] = []
        _map_paths(self.model_dump(), found.append)
        return found

    @property
    def camera_from_imu(self) -> Pose | None:
        """None without an IMU, or while its mount is not known."""
        if not (self.imu and self.vehicle_from_imu):
            return None
        return self.vehicle_from_camera.pose.inverse() @ self.vehicle_from_imu.pose

    def with_camera_from_imu(self, mount: Pose) -> Rig:
        """Place the IMU by the camera's mount. Without that, the vehicle's frame is the IMU's."""
        camera = self.vehicle_from_camera
        if camera.xyzw or camera.rpy_deg:
            return self.model_copy(update={'vehicle_from_imu': Transform.of(camera.pose @ mount)})
        camera = Transform.of(mount.inverse())
        imu = Transform.of(Pose.identity())
        return self.model_copy(update={'vehicle_from_camera': camera, 'vehicle_from_imu': imu})

    def completed_by(self, calibrated: Rig) -> Rig:
        """Where our IMU has no mount, take the mounts that labelling found, and the delays."""
        unmounted = not self.vehicle_from_imu
        if not (self.imu and unmounted and calibrated.imu and calibrated.vehicle_from_imu):
            return self
        changes: dict[str, object] = {
            'vehicle_from_camera': calibrated.vehicle_from_camera,
            'vehicle_from_imu': calibrated.vehicle_from_imu,
        }
        if not (self.camera.delay_s or self.imu.delay_s):
            changes['camera'] = self.camera.model_copy(
                update={'delay_s': calibrated.camera.delay_s}
            )
            changes['imu'] = self.imu.model_copy(update={'delay_s': calibrated.imu.delay_s})
        return self.model_copy(update=changes)


def _map_paths(content: Any, change: Callable[[Path], object]) -> Any:
    if isinstance(content, dict):
        return {key: _map_paths(value, change) for key, value in content.items()}
    return change(content) if isinstance(content, Path) else content


def load_rig(path: Path) -> Rig:
    """Read a rig file, with the files that it names made absolute."""
    return as_rig(read_yaml(path), path)


def as_rig(given: object, path: Path) -> Rig:
    """Like load_rig, for what has been parsed from the file."""
    rig = validate(Rig, given, path)
    if rig.camera.intrinsics:
        require_whole_decimals(rig.camera.intrinsics, path)
    content = _map_paths(
        rig.model_dump(exclude_none=True), lambda file: (path.parent / file.expanduser()).resolve()
    )
    return validate(Rig, content, path)


def save_rig(path: Path, rig: Rig) -> None:
    write_yaml(path, rig.model_dump(mode='json', exclude_none=True))


def fixed_intrinsics(source: CameraSource) -> Camera | None:
    """Return the intrinsics that the rig file gives without a topic."""
    if source.calibration and not source.intrinsics:
        return load_calibration(source.calibration, source.topic or '')
    return source.intrinsics
