"""Where the motion capture puts the camera, for any value of the camera's unknowns."""

from dataclasses import dataclass

import numpy as np

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.camera_model import CameraModel
from ros2_posenet.labelling.motion_capture import MotionCapture
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.stamps import seconds_to_ns


@dataclass(frozen=True, eq=False)
class CameraPath:
    """`x` is a vector of the model, and times are on the images' clock."""

    model: CameraModel
    mocap: MotionCapture

    def camera(self, x: Array) -> Camera:
        """Return the lens at the working resolution."""
        return self.model.camera(x).working()

    def world_from_vehicle(self, x: Array, time_ns: Array) -> Pose:
        """Bridges gaps, so that a small change of the delay never loses a frame."""
        smoothed = self.mocap.vehicle.smoothed
        capture_ns = time_ns.ravel() - self.model.delay_ns(x)
        return smoothed.interpolate(capture_ns.clip(*smoothed.stamp_ns[[0, -1]]), np.inf)

    def world_from_camera(self, x: Array, time_ns: Array) -> Pose:
        return self.world_from_vehicle(x, time_ns) @ self.model.mount(x)

    def valve_from_world(self, x: Array, time_ns: Array) -> Pose:
        capture_ns = time_ns - self.model.delay_ns(x)
        return self.mocap.world_from_valve(self.model.rig, capture_ns).inverse()

    def covers(self, x: Array, time_ns: Array, margin_s: float) -> Array:
        """Tell which times have a pose, also if the delay is off by the margin."""
        margin_ns = seconds_to_ns(margin_s)
        around_ns = time_ns[..., None] - self.model.delay_ns(x) + (-margin_ns, 0, margin_ns)
        return np.asarray(self.mocap.covers(around_ns.ravel()).reshape(around_ns.shape).all(-1))
