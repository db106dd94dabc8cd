"""The camera's unknowns as one vector: delay, mount, readout time and lens."""

from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.geometry.camera import MAX_READOUT_S, Camera
from ros2_posenet.geometry.pose import Pose, exp_rotation
from ros2_posenet.labelling.findings import Group
from ros2_posenet.sensors.rig import Rig, Transform
from ros2_posenet.util.arrays import Array

# Nobody measures the delay, so the given one needs less evidence against it than a mount does.
DELAY = Group('camera delay', 'ms', slice(0, 1), prior=300, negligible=3, false_alarm=0.2)
TURN = Group('camera mount rotation', 'deg', slice(1, 4), prior=5, negligible=0.08)
SHIFT = Group('camera mount position', 'mm', slice(4, 7), prior=30, negligible=2)
READOUT = Group('readout time', 'ms', slice(7, 8), prior=30, negligible=3)
FOCAL = Group('focal length', '%', slice(8, 9), prior=50, negligible=0, confirmed=0.02)
CENTRE = Group('image centre', '% of the width', slice(9, 11), prior=3, negligible=0)
RADIAL = Group('radial distortion', 'k1, k2', slice(11, 13), prior=0.25, negligible=0)
OUTER = Group('outer distortion', 'k3', slice(13, 14), prior=0.1, negligible=0)
TANGENTIAL = Group('tangential distortion', 'p1, p2', slice(14, 16), prior=0.005, negligible=0)
ASPECT = Group('pixel aspect', '%', slice(16, 17), prior=5, negligible=0)
_LENS = (FOCAL, CENTRE, RADIAL, OUTER, TANGENTIAL, ASPECT)
# These keep a fit that runs away a valid camera.
_MOST_PRIORS = 6
_LEAST_ZOOM = 0.1


def guess_camera(width: int, height: int) -> Camera:
    return Camera(width, height, 0.75 * width, 0.75 * width, (width - 1) / 2, (height - 1) / 2)


@dataclass(frozen=True, eq=False)
class CameraModel:
    """A zero vector is the rig as given. Mount changes are along the camera's optical axes."""

    rig: Rig
    given_mount: Pose
    given_camera: Camera
    lens_is_guess: bool
    fit_mount: bool = True  # If not, the delay alone is fitted.

    @property
    def lens_groups(self) -> tuple[Group, ...]:
        if not self.fit_mount:
            return ()
        fisheye = self.given_camera.fisheye
        return tuple(group for group in _LENS if not (fisheye and group is TANGENTIAL))

    @property
    def groups(self) -> tuple[Group, ...]:
        return (DELAY, TURN, SHIFT, READOUT, *self.lens_groups) if self.fit_mount else (DELAY,)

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
        given = self.given_camera
        if not x[READOUT.columns.start :].any():
            return given

        def change(group: Group) -> Array:
            return x[group.columns].clip(-_MOST_PRIORS, _MOST_PRIORS) * group.prior

        zoom = max(1 + change(FOCAL).item() / 100, _LEAST_ZOOM)
        right, down = change(CENTRE) * given.width / 100
        readout_s = given.readout_s + change(READOUT).item() / 1e3
        fisheye = given.fisheye
        further = np.r_[change(RADIAL), () if fisheye else change(TANGENTIAL), change(OUTER)]
        distortion = np.zeros(max(len(given.distortion), len(further)))
        distortion[: len(given.distortion)] = given.distortion
        distortion[: len(further)] += further
        return replace(
            given,
            fx=given.fx * zoom,
            fy=given.fy * zoom * (1 + change(ASPECT).item() / 100),
            cx=np.clip(given.cx + right, 1, given.width - 1),
            cy=np.clip(given.cy + down, 1, given.height - 1),
            distortion=tuple(distortion) if further.any() else given.distortion,
            readout_s=np.clip(readout_s, -MAX_READOUT_S, MAX_READOUT_S),
        )

    def calibrated_rig(self, x: Array) -> Rig:
        source: dict[str, object] = {'delay_s': round(self.delay_ns(x) / 1e9, 6)}
        if self.lens_is_guess or self.camera(x) != self.given_camera:
            source['intrinsics'] = self.camera(x)
        changes: dict[str, object] = {'camera': self.rig.camera.model_copy(update=source)}
        if x[TURN.columns].any() or x[SHIFT.columns].any():
            changes['vehicle_from_camera'] = Transform.of(self.mount(x))
        return self.rig.model_copy(update=changes)
