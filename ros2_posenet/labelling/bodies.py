"""The poses of the vehicle and the template as measured, in one frame and on one clock."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ros2_posenet.config.labelling import LabellingConfig
from ros2_posenet.data.bag_recording import BagRecording
from ros2_posenet.data.mocap import choose_body
from ros2_posenet.data.qtm import is_qtm, read_qtm
from ros2_posenet.data.recording import Recording, Stream
from ros2_posenet.data.tum import read_tum
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.labelling.cleaning import longest_step_s, without_placeholders
from ros2_posenet.labelling.clocks import Timeline, repair
from ros2_posenet.labelling.frame_tree import Ancestry, Route, is_constant, shared_world
from ros2_posenet.sensors.rig import Mocap, PoseSource
from ros2_posenet.util.errors import BagError, ConfigError


@dataclass(frozen=True, eq=False)
class Body:
    trajectory: Trajectory  # world_from_body
    world: str = ''
    lag_ns: int | None = None
    problems: tuple[str, ...] = ()


def read_pose_file(path: Path, body: str | None) -> Trajectory:
    if not path.is_file():
        raise ConfigError(f'{path} is not a file. Paths are relative to the rig file.')
    if not is_qtm(path):
        return read_tum(path)
    bodies = read_qtm(path)
    return bodies[choose_body(bodies, body, path)]


def _ancestry(recording: Recording, source: PoseSource | None) -> Ancestry | None:
    if not (source and source.topic):
        return None
    assert isinstance(recording, BagRecording)
    where = f'{source.topic} in {recording.name}'
    links = recording.links(source.topic)
    # A driver may send a lost body with no frame.
    links = {link: stream for link, stream in links.items() if _ever_valid(stream)} or links
    named = links if source.body else recording.poses[source.topic]
    body = choose_body({link.child for link in named}, source.body, where)
    ancestry = Ancestry(body, links, where)
    for route in ancestry.routes().values():
        link = route[-1]
        if recording.is_static(link, links[link]) and not is_constant(links[link]):
            raise BagError(
                f'The static transform to {link.child} changes during {recording.name}. '
                'Split the recording there, or name a body above it.'
            )
    return ancestry


def _ever_valid(stream: Stream) -> bool:
    values = stream.values
    return bool((np.isfinite(values).all(1) & values[:, 3:].any(1)).any())


class _BodyReader:
    def __init__(self, camera: Timeline, world: str | None, config: LabellingConfig) -> None:
        self._camera = camera
        self._world = world
        self._config = config

    def read(self, source: PoseSource, ancestry: Ancestry | None, lag_ns: int | None) -> Body:
        if ancestry:
            route = ancestry.route_to(self._world) if self._world else ancestry.only_route()
            body = self._follow(ancestry, route, lag_ns)
            problems = tuple(f'{source.topic}: {problem}' for problem in body.problems)
            body = replace(body, problems=problems)
        else:
            assert source.file
            trajectory = read_pose_file(source.file, source.body)
            body = Body(without_placeholders(trajectory, self._config.mocap))
        if not body.trajectory.poses.valid.any():
            where = ancestry.source if ancestry else source.file
            raise BagError(f'{where} never has a valid pose. Check that the body was tracked.')
        return body

    def _follow(self, ancestry: Ancestry, route: Route, lag_ns: int | None) -> Body:
        """Chain the route's transforms, at the times of the moving one that is sent most."""
        streams = {link: ancestry.links[link] for link in route}
        moving = [link for link in route if not is_constant(streams[link])]
        fastest = max(moving or route, key=lambda link: len(streams[link]))
        body = self._read_link(streams[fastest], lag_ns)
        time_ns = body.trajectory.stamp_ns
        poses = Pose.identity()
        for link in route:
            if link == fastest:
                parent_from_child = body.trajectory.poses
            elif link in moving:
                other = self._read_link(streams[link], body.lag_ns).trajectory
                parent_from_child = other.interpolate(
                    time_ns, longest_step_s(other, self._config.mocap)
                )
            else:
                parent_from_child = Pose.from_row(streams[link].values[0])
            poses = parent_from_child @ poses
        return replace(body, trajectory=Trajectory(time_ns, poses), world=route[-1].parent)

    def _read_link(self, stream: Stream, lag_ns: int | None) -> Body:
        clocks = self._config.clocks
        timeline = repair(stream.stamp_ns, stream.received_ns, clocks, self._camera)
        timeline = timeline.moved_to(lag_ns, clocks)
        poses = Pose.from_row(stream.values).only(~timeline.doubtful)
        trajectory = Trajectory(timeline.time_ns, poses).ordered()
        trajectory = without_placeholders(trajectory, self._config.mocap)
        return Body(trajectory, lag_ns=timeline.lag_ns, problems=tuple(timeline.problems))


def read_bodies(
    recording: Recording, mocap: Mocap, camera: Timeline, config: LabellingConfig
) -> tuple[Body, Body | None]:
    """Return the vehicle and the template. `camera` is the timeline of the images."""
    of_vehicle = _ancestry(recording, mocap.vehicle)
    of_template = _ancestry(recording, mocap.template)
    shared = shared_world(of_vehicle, of_template) if of_vehicle and of_template else None
    reader = _BodyReader(camera, mocap.world or shared, config)
    vehicle = reader.read(mocap.vehicle, of_vehicle, None)
    if not mocap.template:
        return vehicle, None
    template = reader.read(mocap.template, of_template, vehicle.lag_ns)
    # Drivers with a topic for each body are careless about the frame's name.
    if mocap.template.body and len({vehicle.world, template.world} - {''}) > 1:
        raise BagError(
            f'In {recording.name} the vehicle is given in the frame {vehicle.world!r} and the '
            f'template in {template.world!r}, and no transform joins them. Record /tf and '
            '/tf_static, or name two bodies with the same parent frame.'
        )
    return vehicle, template
