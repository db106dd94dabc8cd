"""The motion capture of one recording, from topics or files, cleaned."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ros2_posenet.core.arrays import Array, norm
from ros2_posenet.core.errors import BagError, ConfigError
from ros2_posenet.core.pose import Pose
from ros2_posenet.core.rig import PoseSource, Rig
from ros2_posenet.core.trajectory import Trajectory
from ros2_posenet.core.tum import read_tum
from ros2_posenet.data.labelled_set import Reason
from ros2_posenet.data.mocap import choose_body
from ros2_posenet.data.qtm import is_qtm, read_qtm
from ros2_posenet.data.recording import Recording
from ros2_posenet.labelling.cleaning import VehicleTrack, clean, without_placeholders
from ros2_posenet.labelling.clocks import repair
from ros2_posenet.labelling.template import STILL_AT_ORIGIN, Stand, find_stands, template_at

MAX_RANGE_M = 30.0


@dataclass(frozen=True, eq=False)
class MotionCapture:
    vehicle: VehicleTrack
    stands: list[Stand]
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


def read_pose_file(path: Path, body: str | None) -> Trajectory:
    if not path.is_file():
        raise ConfigError(f'{path} is not a file. Paths are relative to the rig file.')
    return choose_body(read_qtm(path), body, path) if is_qtm(path) else read_tum(path)


@dataclass(frozen=True, eq=False)
class _Body:
    trajectory: Trajectory
    world: str = ''
    lag_ns: int | None = None
    problems: tuple[str, ...] = ()


def _read(recording: Recording, source: PoseSource, lag_ns: int | None) -> _Body:
    where = source.file or f'{source.topic} in {recording.name}'
    if source.file:
        body = _Body(read_pose_file(source.file, source.body))
    else:
        stream = choose_body(recording.bodies[source.topic or ''], source.body, where)
        timeline = repair(stream.stamp_ns, stream.received_ns, lag_ns)
        trajectory = Trajectory(timeline.time_ns, Pose.from_row(stream.values)).ordered()
        problems = tuple(f'{source.topic}: {problem}' for problem in timeline.problems)
        body = _Body(trajectory, stream.frame_id, timeline.lag_ns, problems)
    body = replace(body, trajectory=without_placeholders(body.trajectory))
    if not body.trajectory.poses.valid.any():
        raise BagError(f'{where} never has a valid pose. Check that the body was tracked.')
    return body


def read_motion_capture(recording: Recording, rig: Rig) -> MotionCapture:
    assert rig.mocap
    vehicle = _read(recording, rig.mocap.vehicle, None)
    stands, problems = STILL_AT_ORIGIN, list(vehicle.problems)
    if rig.mocap.template:
        template = _read(recording, rig.mocap.template, vehicle.lag_ns)
        if rig.mocap.template.body and len({vehicle.world, template.world} - {''}) > 1:
            raise BagError(
                f'In {recording.name} the vehicle is given in the frame {vehicle.world!r} and the '
                f'template in {template.world!r}. Name two bodies with the same parent frame.'
            )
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
