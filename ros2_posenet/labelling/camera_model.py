"""The camera's unknowns as one vector: delay, mount, readout time and lens."""

from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.geometry.camera import MAX_READOUT_S, Camera
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.labelling.findings import ParameterBlock
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.sensors.transform import Transform
from ros2_posenet.util.arrays import Array

# Nobody measures the delay, so the given one needs less evidence against it than a mount does.
DELAY = ParameterBlock('camera delay', 'ms', slice(0, 1), prior=300, negligible=3, false_alarm=0.2)
MOUNT_ROTATION = ParameterBlock(
    'camera mount rotation', 'deg', slice(1, 4), prior=5, negligible=0.08
)
MOUNT_POSITION = ParameterBlock('camera mount position', 'mm', slice(4, 7), prior=30, negligible=2)
READOUT = ParameterBlock('readout time', 'ms', slice(7, 8), prior=30, negligible=3)
FOCAL = ParameterBlock('focal length', '%', slice(8, 9), prior=50, confirmed=0.02)
CENTRE = ParameterBlock('image centre', '% of the width', slice(9, 11), prior=3)
RADIAL = ParameterBlock('radial distortion', 'k1, k2', slice(11, 13), prior=0.25)
OUTER = ParameterBlock('outer distortion', 'k3', slice(13, 14), prior=0.1)
TANGENTIAL = ParameterBlock('tangential distortion', 'p1, p2', slice(14, 16), prior=0.005)
ASPECT = ParameterBlock('pixel aspect', '%', slice(16, 17), prior=5)
_LENS = (FOCAL, CENTRE, RADIAL, OUTER, TANGENTIAL, ASPECT)
# These keep a fit that runs away a valid camera.
_MAX_PRIORS = 6
_MIN_ZOOM = 0.1
_GUESSED_FOCAL_PER_WIDTH = 0.75


def guess_camera(width: int, height: int, pixel_aspect: float = 1) -> Camera:
    focal = _GUESSED_FOCAL_PER_WIDTH * width
    return Camera(width, height, focal, focal * pixel_aspect, (width - 1) / 2, (height - 1) / 2)


@dataclass(frozen=True, eq=False)
class CameraModel:
    """A zero vector is the rig as given. Mount changes are along the camera's optical axes."""

    rig: Rig
    given_mount: Pose
    given_camera: Camera
    lens_is_guess: bool
    fit_mount: bool = True  # If not, the delay alone is fitted.

    @property
    def lens_blocks(self) -> tuple[ParameterBlock, ...]:
        if not self.fit_mount:
            return ()
        fisheye = self.given_camera.fisheye
        return tuple(block for block in _LENS if not (fisheye and block is TANGENTIAL))

    @property
    def blocks(self) -> tuple[ParameterBlock, ...]:
        return (
            (DELAY, MOUNT_ROTATION, MOUNT_POSITION, READOUT, *self.lens_blocks)
            if self.fit_mount
            else (DELAY,)
        )

    @property
    def size(self) -> int:
        return self.blocks[-1].columns.stop

    def zero(self) -> Array:
        return np.zeros(self.size)

    def delay_ns(self, x: Array) -> int:
        return round(self.rig.camera.delay_s * 1e9 + DELAY.of(x).item() * 1e6)

    def mount(self, x: Array) -> Pose:
        if not self.fit_mount:
            return self.given_mount
        rotation = exp_rotation(np.radians(MOUNT_ROTATION.of(x)))
        return self.given_mount @ Pose(rotation, MOUNT_POSITION.of(x) / 1e3)

    def camera(self, x: Array) -> Camera:
        given = self.given_camera
        if not x[READOUT.columns.start :].any():
            return given

        x = x.clip(-_MAX_PRIORS, _MAX_PRIORS)
        zoom = max(1 + FOCAL.of(x).item() / 100, _MIN_ZOOM)
        right, down = CENTRE.of(x) * given.width / 100
        readout_s = given.readout_s + READOUT.of(x).item() / 1e3
        tangential = () if given.fisheye else TANGENTIAL.of(x)
        added = np.r_[RADIAL.of(x), tangential, OUTER.of(x)]
        distortion = np.zeros(max(len(given.distortion), len(added)))
        distortion[: len(given.distortion)] = given.distortion
        distortion[: len(added)] += added
        return replace(
            given,
            fx=given.fx * zoom,
            fy=given.fy * zoom * (1 + ASPECT.of(x).item() / 100),
            cx=np.clip(given.cx + right, 1, given.width - 1),
            cy=np.clip(given.cy + down, 1, given.height - 1),
            distortion=tuple(distortion) if added.any() else given.distortion,
            readout_s=np.clip(readout_s, -MAX_READOUT_S, MAX_READOUT_S),
        )

    def calibrated_rig(self, x: Array) -> Rig:
        source: dict[str, object] = {'delay_s': round(self.delay_ns(x) / 1e9, 6)}
        camera = self.camera(x)
        if self.lens_is_guess or camera != self.given_camera:
            source['intrinsics'] = camera
        changes: dict[str, object] = {'camera': self.rig.camera.model_copy(update=source)}
        if MOUNT_ROTATION.of(x).any() or MOUNT_POSITION.of(x).any():
            changes['vehicle_from_camera'] = Transform.of(self.mount(x))
        return self.rig.model_copy(update=changes)
