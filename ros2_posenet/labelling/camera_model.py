"""The camera's unknowns as one vector: delay, mount and, where none are given, intrinsics."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.core.arrays import Array
from ros2_posenet.core.camera import Camera
from ros2_posenet.core.pose import Pose, exp_rotation
from ros2_posenet.core.rig import Rig, Transform
from ros2_posenet.labelling.findings import Group

# Nobody measures the delay, so the given one needs less evidence against it than a mount does.
DELAY = Group('camera delay', 'ms', slice(0, 1), prior=300, negligible=3, false_alarm=0.2)
TURN = Group('camera mount rotation', 'deg', slice(1, 4), prior=5, negligible=0.08)
SHIFT = Group('camera mount position', 'mm', slice(4, 7), prior=30, negligible=2)
_LENS = (
    Group('focal length', '%', slice(7, 8), prior=50, negligible=0),
    Group('image centre', '% of the width', slice(8, 10), prior=3, negligible=0),
    Group('radial distortion', 'k1, k2', slice(10, 12), prior=0.25, negligible=0),
    Group('tangential distortion', 'p1, p2', slice(12, 14), prior=0.005, negligible=0),
    Group('pixel aspect', '%', slice(14, 15), prior=5, negligible=0),
)


def guess_camera(width: int, height: int) -> Camera:
    return Camera(width, height, 0.75 * width, 0.75 * width, (width - 1) / 2, (height - 1) / 2)


@dataclass(frozen=True, eq=False)
class CameraModel:
    """A zero vector is the rig as given. Mount changes are along the camera's optical axes."""

    rig: Rig
    given_mount: Pose
    given_camera: Camera
    fit_lens: bool
    fit_mount: bool = True  # If not, the delay alone is fitted.

    @property
    def groups(self) -> tuple[Group, ...]:
        if not self.fit_mount:
            return (DELAY,)
        return (DELAY, TURN, SHIFT, *(_LENS if self.fit_lens else ()))

    def zero(self) -> Array:
        return np.zeros(self.groups[-1].columns.stop)

    def delay_ns(self, x: Array) -> int:
        return round(self.rig.camera.delay_s * 1e9 + float(x[0]) * DELAY.prior * 1e6)

    def mount(self, x: Array) -> Pose:
        if not self.fit_mount:
            return self.given_mount
        turn = exp_rotation(np.radians(x[TURN.columns] * TURN.prior))
        return self.given_mount @ Pose(turn, x[SHIFT.columns] * SHIFT.prior / 1e3)

    def camera(self, x: Array) -> Camera:
        if len(x) <= SHIFT.columns.stop:
            return self.given_camera
        given = self.given_camera
        values = ((x[group.columns].clip(-5, 5) * group.prior).tolist() for group in _LENS)
        (zoom,), (right, down), radial, tangential, (aspect,) = values
        return replace(
            given,
            fx=given.fx * math.exp(zoom / 100),
            fy=given.fy * math.exp((zoom + aspect) / 100),
            cx=given.cx + right * given.width / 100,
            cy=given.cy + down * given.width / 100,
            distortion=(*radial, *tangential, 0.0),
        )

    def calibrated_rig(self, x: Array) -> Rig:
        source = {'delay_s': round(self.delay_ns(x) / 1e9, 6)} | (
            {'intrinsics': self.camera(x)} if self.fit_lens else {}
        )
        mount = {'vehicle_from_camera': Transform.of(self.mount(x))} if x[1:7].any() else {}
        return self.rig.model_copy(
            update={'camera': self.rig.camera.model_copy(update=source)} | mount
        )
