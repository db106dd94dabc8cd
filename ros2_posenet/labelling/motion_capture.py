"""The motion capture of one recording, from topics or files, cleaned."""

from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.config.labelling import LabellingConfig
from ros2_posenet.data.labelled_set import Reason
from ros2_posenet.data.recording import Recording
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.bodies import read_bodies
from ros2_posenet.labelling.cleaning import clean
from ros2_posenet.labelling.clocks import Timeline
from ros2_posenet.labelling.template import (
    STILL_AT_ORIGIN,
    StaticInterval,
    find_static_intervals,
    template_at,
)
from ros2_posenet.labelling.vehicle_track import VehicleTrack
from ros2_posenet.sensors.rig import Rig
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.errors import BagError


@dataclass(frozen=True, eq=False)
class MotionCapture:
    vehicle: VehicleTrack
    template: list[StaticInterval]
    template_from_file: bool
    lag_ns: int | None  # Of its clock behind the recorder's, where that is known.
    problems: list[str]

    def world_from_valve(self, rig: Rig, capture_ns: Array) -> Pose:
        return template_at(self.template, capture_ns) @ rig.template_from_valve.pose

    def camera_from_valve(self, rig: Rig, capture_ns: Array, nearest: bool = False) -> Pose:
        """The thesis's equations 6.3 to 6.6, with mounts that may also be rotated."""
        world_from_camera = self.vehicle.at(capture_ns, nearest) @ rig.vehicle_from_camera.pose
        return world_from_camera.inverse() @ self.world_from_valve(rig, capture_ns)

    def covers(self, capture_ns: Array) -> Array:
        return self.vehicle.at(capture_ns).valid & template_at(self.template, capture_ns).valid

    def why_missing(self, capture_ns: Array) -> Array:
        still = template_at(self.template, capture_ns).valid
        return np.where(still, self.vehicle.why_missing(capture_ns), Reason.TEMPLATE_MOVED)

    def with_file_shifted(self, by_ns: int) -> MotionCapture:
        """Move the clock of the vehicle's file, which a template from a file shares."""
        template = self.template
        if self.template_from_file:
            template = [interval.shifted(by_ns) for interval in template]
        return replace(self, vehicle=self.vehicle.shifted(by_ns), template=template)


def read_motion_capture(
    recording: Recording, rig: Rig, camera: Timeline, config: LabellingConfig
) -> MotionCapture:
    """`camera` is the timeline of the images."""
    assert rig.mocap
    vehicle, template = read_bodies(recording, rig.mocap, camera, config)
    template_file = rig.mocap.template.file if rig.mocap.template else None
    intervals = STILL_AT_ORIGIN
    problems = list(vehicle.problems)
    if template:
        measured = template.trajectory[template.trajectory.poses.valid]
        intervals = find_static_intervals(measured, config.mocap.template)
        problems += template.problems
    if moves := len(intervals) - 1:
        if template_file not in (None, rig.mocap.vehicle.file):
            raise BagError(
                f'The template moves in {template_file}, whose clock is not known. '
                'Export it in one file with the vehicle, or only for a time when it stood still.'
            )
        problems.append(f'the template moved {moves} time(s); labels follow it')

    template_poses = (interval.world_from_template for interval in intervals)
    world_from_template = next(pose for pose in template_poses if pose.valid)
    valve_xyz = (world_from_template @ rig.template_from_valve.pose).xyz
    range_m = np.nanmedian(norm(vehicle.trajectory.poses.xyz - valve_xyz))
    if range_m > config.mocap.max_range_m:
        raise BagError(
            f'In {recording.name} the vehicle is typically {range_m:.0f} m from the valve. Give '
            'poses in metres, not millimetres, and check template_from_valve.'
        )
    track = clean(vehicle.trajectory, rig.vehicle_from_camera.pose, valve_xyz, config.mocap)
    return MotionCapture(track, intervals, template_file is not None, vehicle.lag_ns, problems)
