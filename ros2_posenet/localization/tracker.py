"""Spares the network on most frames, by refining the pose that the last ones predict.

On repeating texture that could confirm its own mistake for ever. So the network must agree a few
times a second, and takes over whenever the match weakens.
"""

from dataclasses import dataclass

from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.localizer import Localizer
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.sensors.images import Frame
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.errors import ConfigError, ImageError


@dataclass(frozen=True, eq=False)
class _Unconfirmed:
    """A tracked frame that the network is to check."""

    frame: Frame
    camera: Camera
    twist: Array | None
    fix: Fix


class Tracker:
    def __init__(self, localizer: Localizer) -> None:
        self._localizer = localizer
        self._config = localizer.card.config.localization.tracker
        self._recent: list[tuple[int, Pose]] = []  # The last two fixes, while tracking may go on.
        self._unconfirmed: _Unconfirmed | None = None
        self._confirmed_ns = 0
        self._confirmed_share = 1.0
        self._select_for: Camera | None = None  # Set while the next selection has yet to be made.
        self._selection: Array | None = None

    def restart(self, time_ns: int, located: Fix | Rejected) -> None:
        """Take the network's own result for a frame."""
        self._select_for = None
        self._selection = None
        if isinstance(located, Rejected) or not self._localizer.has_map:
            self._recent = []
            return
        self._recent = [*self._recent[-1:], (time_ns, located.camera_from_valve)]
        self._confirmed_ns = time_ns
        self._confirmed_share = located.match_share

    def allow_for_lens(self, shift: Array) -> None:
        """Take how far a new lens moves the poses. Taken for motion, that could skip a repeat."""
        if norm(shift[:3]) > self._config.same_pose_m:
            self._recent = []
            self._select_for = None
            self._unconfirmed = None

    def follow(
        self,
        time_ns: int,
        frame: Frame,
        camera: Camera,
        predicted: Pose | None,
        twist: Array | None,
    ) -> Fix | None:
        """Return None where the network is needed. `predicted` is the IMU's prediction."""
        config = self._config
        unconfirmed_s = (time_ns - self._confirmed_ns) / 1e9
        if len(self._recent) < 2 or not 0 < unconfirmed_s <= config.max_unconfirmed_s:
            return None
        (first_ns, _), (last_ns, _) = self._recent
        if not first_ns < last_ns < time_ns:
            return None
        selection = self._selection
        if predicted is None:
            selection = None  # Constant velocity is too rough to skip the coarse search.
            steps = (time_ns - last_ns) / (last_ns - first_ns)
            predicted = self._extrapolate(min(steps, config.max_extrapolation))
        try:
            image, working_camera = self._localizer.decode_for_refining(frame, camera)
        except ImageError, ConfigError:
            return None
        self._select_for = working_camera
        fix = self._localizer.refine(image, working_camera, predicted, twist, selection)
        least_share = config.min_share_ratio * self._confirmed_share
        if isinstance(fix, Rejected) or fix.match_share < least_share:
            return None
        self._recent = [self._recent[-1], (time_ns, fix.camera_from_valve)]
        if unconfirmed_s >= config.confirm_s:
            self._unconfirmed = _Unconfirmed(frame, camera, twist, fix)
        return fix

    def _extrapolate(self, steps: float) -> Pose:
        (_, first), (_, last) = self._recent
        return last.plus(last.minus(first) * steps)

    def prepare(self) -> bool:
        """Do the work between two frames. Return False if the network finds the valve elsewhere."""
        if self._select_for:
            self._selection = self._localizer.select(self._select_for, self._extrapolate(1))
            self._select_for = None
        tracked = self._unconfirmed
        self._unconfirmed = None
        return tracked is None or self._confirm(tracked)

    def _confirm(self, tracked: _Unconfirmed) -> bool:
        image, camera = self._localizer.decode(tracked.frame, tracked.camera)
        found = self._localizer.propose(image, camera)
        if isinstance(found, Fix) and not self._same(found, tracked.fix):  # The network is coarse.
            found = self._localizer.refine(image, camera, found.camera_from_valve, tracked.twist)
        if isinstance(found, Fix) and self._same(found, tracked.fix):
            self._confirmed_ns = self._recent[-1][0]
            self._confirmed_share = tracked.fix.match_share
            return True
        self._recent = []
        return isinstance(found, Rejected)

    def _same(self, first: Fix, second: Fix) -> bool:
        metres, degrees = first.camera_from_valve.distance(second.camera_from_valve)
        return bool(metres < self._config.same_pose_m and degrees < self._config.same_pose_deg)
