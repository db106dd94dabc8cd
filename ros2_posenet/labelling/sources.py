"""The motion capture of one recording, from topics or files, cleaned."""

from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.data.labelled_set import Reason
from ros2_posenet.data.recording import Recording
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.bodies import read_bodies
from ros2_posenet.labelling.cleaning import VehicleTrack, clean
from ros2_posenet.labelling.clocks import Timeline
from ros2_posenet.labelling.template import (
    STILL_AT_ORIGIN,
    StaticInterval,
    find_stands,
    template_at,
)
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.errors import BagError

MAX_RANGE_M = 30.0


@dataclass(frozen=True, eq=False)
class MotionCapture:
    vehicle: VehicleTrack
    stands: list[StaticInterval]
    lag_ns: int | None  # Of its clock behind the recorder's, where that is known.
    problems: list[str]

    def camera_from_valve(self, rig: Rig, capture_ns: Array, nearest: bool = False) -> Pose:
        """The thesis's equations 6.3 to 6.6, with mounts that may also be rotated."""
        world_from_camera = self.vehicle.at(capture_ns, nearest) @ rig.vehicle_from_camera.pose
        world_from_valve = template_at(self.stands, capture_ns) @ rig.template_from_valve.pose
        return world_from_camera.inverse() @ world_from_valve

    def why_missing(self, capture_ns: Array) -> Array:
        still = template_at(self.stands, capture_ns).valid
        return np.where(still, self.vehicle.why_missing(capture_ns), Reason.TEMPLATE_MOVED)

    def shifted(self, by_ns: int, template_too: bool) -> MotionCapture:
        stands = [
            replace(stand, start_ns=stand.start_ns + by_ns, end_ns=stand.end_ns + by_ns)
            for stand in self.stands
        ]
        vehicle = self.vehicle.shifted(by_ns)
        return replace(self, vehicle=vehicle, stands=stands if template_too else self.stands)


def read_motion_capture(recording: Recording, rig: Rig, camera: Timeline) -> MotionCapture:
    """`camera` is the timeline of the images."""
    assert rig.mocap
    vehicle, template = read_bodies(recording, rig.mocap, camera)
    stands = STILL_AT_ORIGIN
    problems = list(vehicle.problems)
    if template and rig.mocap.template:
        stands = find_stands(template.trajectory[template.trajectory.poses.valid])
        problems += template.problems
        if len(stands) > 1 and rig.mocap.template.file not in (None, rig.mocap.vehicle.file):
            raise BagError(
                f'The template moves in {rig.mocap.template.file}, whose clock is not known. '
                'Export it in one file with the vehicle, or only for a time when it stood still.'
            )
        if len(stands) > 1:
            problems.append(f'the template moved {len(stands) - 1} time(s); labels follow it')
    stood = next(s.world_from_template for s in stands if s.world_from_template.valid)
    valve_xyz = (stood @ rig.template_from_valve.pose).xyz
    range_m = np.nanmedian(norm(vehicle.trajectory.poses.xyz - valve_xyz))
    if range_m > MAX_RANGE_M:
        raise BagError(
            f'In {recording.name} the vehicle is typically {range_m:.0f} m from the valve. Give '
            'poses in metres, not millimetres, and check template_from_valve.'
        )
    track = clean(vehicle.trajectory, rig.vehicle_from_camera.pose, valve_xyz)
    return MotionCapture(track, stands, vehicle.lag_ns, problems)
