"""Spares the network on most frames, by refining the pose that the last ones predict.

On repeating texture that could confirm its own mistake for ever. So the network must agree at
least three times a second, and takes over whenever the match weakens.
"""

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.localizer import Localizer
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.sensors.images import Frame
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.errors import ConfigError, ImageError

_CONFIRM_NS = 250_000_000
_LONGEST_NS = 350_000_000
_WEAKER = 0.8  # Of the share that matched when the network last agreed.
_SAME = (0.005, 1.0)  # Metres and degrees.


class Tracker:
    def __init__(self, localizer: Localizer) -> None:
        self._localizer = localizer
        self._recent: list[tuple[int, Pose]] = []  # The last two fixes, while tracking may go on.
        self._due: tuple[Frame, Camera, Fix, Array | None] | None = None
        self._confirmed_ns = 0
        self._share = 1.0
        self._choose_for: Camera | None = None
        self._chosen: Array | None = None

    def restart(self, time_ns: int, seen: Fix | Rejected) -> None:
        """Take the network's own result for a frame."""
        self._choose_for = self._chosen = None
        if isinstance(seen, Fix) and self._localizer.has_map:
            self._recent = [*self._recent[-1:], (time_ns, seen.camera_from_valve)]
            self._confirmed_ns = time_ns
            self._share = seen.match_share
        else:
            self._recent = []

    def follow(
        self,
        time_ns: int,
        frame: Frame,
        camera: Camera,
        expected: Pose | None,
        twist: Array | None,
    ) -> Fix | None:
        """Return None where the network is needed."""
        if len(self._recent) < 2 or not 0 < time_ns - self._confirmed_ns <= _LONGEST_NS:
            return None
        (first_ns, _), (last_ns, last) = self._recent
        if not first_ns < last_ns < time_ns:
            return None
        chosen = None if expected is None else self._chosen
        if expected is None:
            expected = self._ahead(min((time_ns - last_ns) / (last_ns - first_ns), 3))
        try:
            fix, self._choose_for = self._localizer.follow(frame, camera, expected, chosen, twist)
        except ImageError, ConfigError:
            return None
        if isinstance(fix, Rejected) or fix.match_share < _WEAKER * self._share:
            return None
        self._recent = [(last_ns, last), (time_ns, fix.camera_from_valve)]
        if time_ns - self._confirmed_ns >= _CONFIRM_NS:
            self._due = frame, camera, fix, twist
        return fix

    def _ahead(self, frames: float) -> Pose:
        (_, first), (_, last) = self._recent
        return last.plus(last.minus(first) * frames)

    def prepare(self) -> bool:
        """Do the work between two frames. Return False if the network finds the valve elsewhere."""
        if self._choose_for:
            self._chosen = self._localizer.choose(self._choose_for, self._ahead(1))
            self._choose_for = None
        if self._due is None:
            return True
        (frame, camera, fix, twist) = self._due
        self._due = None
        image = self._localizer.decode(frame, camera)
        pose = fix.camera_from_valve
        found = self._localizer.propose(*image)
        if isinstance(found, Fix) and not _same(found.camera_from_valve, pose):
            # The network is coarse.
            found = self._localizer.refine(*image, found.camera_from_valve, twist)
        if isinstance(found, Fix) and _same(found.camera_from_valve, pose):
            self._confirmed_ns = self._recent[-1][0]
            self._share = fix.match_share
            return True
        self._recent = []
        return isinstance(found, Rejected)


def _same(first: Pose, second: Pose) -> bool:
    metres, degrees = first.distance(second)
    return bool(metres < _SAME[0] and degrees < _SAME[1])
