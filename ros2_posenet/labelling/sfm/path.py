"""Locates a whole sequence, starting from its keyframes."""

from collections.abc import Sequence

import numpy as np

from ros2_posenet.config.sfm import LocatingConfig
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.sfm.locating import FrameLocator, Located
from ros2_posenet.labelling.sfm.scene import ImageSequence
from ros2_posenet.labelling.sfm.wide_baseline import FrameMatcher
from ros2_posenet.model.uncertainty import Sigmas
from ros2_posenet.util.arrays import Array, evenly_spaced, runs
from ros2_posenet.util.progress import progress
from ros2_posenet.util.threads import thread_map


class PathFinder:
    def __init__(
        self, sequence: ImageSequence, locator: FrameLocator, stills: bool, config: LocatingConfig
    ) -> None:
        self._sequence = sequence
        self._locator = locator
        self._stills = stills
        self._config = config
        self.camera_from_map = Pose.from_row(np.full((len(sequence), 7), np.nan))
        self.sigmas = np.full((len(sequence), 2), np.nan)

    def walk_from(self, frames: Array, starts: Pose) -> None:
        """Walk forwards from each of these rising frames to the next, then backwards into gaps."""
        stops = [*frames[1:].tolist(), len(self._sequence)]
        self._walk([(range(frames[n], stop), starts[n]) for n, stop in enumerate(stops)])
        gaps = [(start, stop) for start, stop in self._gaps() if stop < len(self._sequence)]
        poses = self.camera_from_map
        self._walk([(range(stop, start - 1, -1), poses[stop]) for start, stop in gaps])

    def _walk(self, walks: Sequence[tuple[range, Pose]]) -> None:
        results = thread_map(lambda walk: self._locator.walk(*walk), walks)
        for located in progress(results, 'Locating', len(walks)):
            self._keep(located)

    def _keep(self, located: Located) -> None:
        new = ~self.camera_from_map.valid[located.frames]
        frames = located.frames[new]
        self.camera_from_map.rotation[frames] = located.camera_from_map.rotation[new]
        self.camera_from_map.xyz[frames] = located.camera_from_map.xyz[new]
        self.sigmas[frames] = located.sigmas[new]

    def _gaps(self) -> list[tuple[int, int]]:
        gaps = runs(~self.camera_from_map.valid)
        return [(start, stop) for start, stop in gaps if self._sequence.usable[start:stop].any()]

    def fill_gaps(self, references: Array, matcher: FrameMatcher) -> None:
        """Seek some of the frames that no walk reached, and walk from those that are found."""
        config = self._config
        references = references[self.camera_from_map.valid[references]]
        keyframes = Located(references, self.camera_from_map[references], self.sigmas[references])
        missing = np.flatnonzero(~self.camera_from_map.valid & self._sequence.usable)
        if not self._stills:
            slots = self._sequence.time_s[missing] // config.retry_s
            missing = missing[np.unique(slots, return_index=True)[1]]
            missing = missing[evenly_spaced(len(missing), config.max_retries)]
        for frame in missing.tolist():
            if self.camera_from_map[frame].valid:
                continue
            if pose := self._locator.relocalise(frame, keyframes, matcher):
                start, stop = next(gap for gap in self._gaps() if gap[1] > frame)
                self._walk([(range(frame, stop), pose), (range(frame, start - 1, -1), pose)])

    def sure_poses(self) -> Pose:
        limits = self._config.max_error, np.radians(self._config.max_error_deg)
        return self.camera_from_map.only((self.sigmas < limits).all(1))

    def usual_sigmas(self) -> Sigmas:
        """Return those of one axis."""
        position, rotation = np.median(self.sigmas[self.sure_poses().valid], 0) / np.sqrt(3)
        return float(position), float(rotation)
