"""Which chain of transforms gives a body's pose, where poses come in several frames as on /tf."""

from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from ros2_posenet.data.mocap import Link
from ros2_posenet.data.recording import Stream
from ros2_posenet.util.errors import ConfigError

type Route = tuple[Link, ...]  # From a body up to one of the frames above it.


def is_constant(stream: Stream) -> bool:
    values = stream.values
    return bool((values == values[0]).all())


def _is_identity(stream: Stream) -> bool:
    return is_constant(stream) and not np.any(stream.values[0, :6])


@dataclass(frozen=True, eq=False)
class Ancestry:
    """The frames in which one body's pose is known."""

    body: str
    links: Mapping[Link, Stream]
    source: str  # Names the topic and the recording, for messages.

    def routes(self) -> dict[str, Route]:
        """Return the shortest route to each."""
        found: dict[str, Route] = {}
        waiting: deque[Route] = deque((link,) for link in self.links if link.child == self.body)
        while waiting:
            route = waiting.popleft()
            if (frame := route[-1].parent) not in found:
                found[frame] = route
                above = (link for link in self.links if frame and link.child == frame)
                waiting.extend((*route, link) for link in above if link.parent != self.body)
        return found

    def route_to(self, world: str) -> Route:
        routes = self.routes()
        if world in routes or list(routes) == ['']:  # A driver may leave its frame unnamed.
            return routes.get(world) or routes['']
        raise ConfigError(
            f'{self.source} does not give {self.body or "its poses"} in the frame {world!r}. '
            f'Set mocap.world in the rig file to one of: {_listed(routes)}.'
        )

    def only_route(self) -> Route:
        """Return the route to the motion capture's world, if just one frame can be that."""
        routes = self.routes()
        moving = {frame: route for frame, route in routes.items() if self._moves(route)}
        worlds = {
            frame: route
            for frame, route in (moving or routes).items()
            if len(route) == 1 or not _is_identity(self.links[route[-1]])  # Else another name.
        }
        if len(worlds) > 1:
            raise ConfigError(
                f'{self.source} gives {self.body or "its poses"} in the frames {_listed(worlds)}, '
                'which differ. Set mocap.world in the rig file to that of the motion capture.'
            )
        return next(iter(worlds.values()))

    def _moves(self, route: Route) -> bool:
        return not all(is_constant(self.links[link]) for link in route)


def _listed(frames: Collection[str]) -> str:
    return ', '.join(repr(frame) for frame in sorted(frames))


def shared_world(vehicle: Ancestry, template: Ancestry) -> str | None:
    """Return the nearest frame in which both are known, if there is just one such."""
    routes = vehicle.routes()
    shared = (set(routes) & set(template.routes())) - {''}
    nearest = [frame for frame in shared if not any(link.child in shared for link in routes[frame])]
    return nearest[0] if len(nearest) == 1 else None
