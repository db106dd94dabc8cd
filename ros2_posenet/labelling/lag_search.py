"""Finds the lag between the images and the motion capture, from the motion that both saw."""

import numpy as np

from ros2_posenet.config.labelling import LagSearchConfig
from ros2_posenet.geometry.camera import Camera
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.pairs import FramePairs
from ros2_posenet.labelling.vehicle_track import VehicleTrack
from ros2_posenet.util.arrays import Array, evenly_spaced
from ros2_posenet.util.progress import progress
from ros2_posenet.util.stamps import seconds_to_ns


class LagSearch:
    """A grid search. A lag's score is the share of the optical flow that it leaves unexplained."""

    def __init__(
        self,
        pairs: FramePairs,
        camera: Camera,
        track: VehicleTrack,
        vehicle_from_camera: Pose,
        config: LagSearchConfig,
    ) -> None:
        self._time_ns = pairs.time_ns
        self._rays = pairs.rays(camera)[:, : config.scored_corners]
        self._track = track
        self._vehicle_from_camera = vehicle_from_camera
        self._config = config

    def near(self, given_ns: int) -> tuple[int, float]:
        """Return the best lag within reach of the given one, and its score."""
        config = self._config
        reach_ns = seconds_to_ns(config.reach_s)
        changes_ns = np.arange(-reach_ns, reach_ns + 1, seconds_to_ns(config.step_s))
        scores = self._scores(given_ns + changes_ns, config.min_pairs)
        # In steady motion every lag fits about as well, and then the given one stays.
        penalised = scores * (1 + config.distance_penalty * np.abs(changes_ns) / reach_ns)
        penalised += config.change_penalty * (changes_ns != 0)
        best = int(penalised.argmin())
        return given_ns + int(changes_ns[best]), float(scores[best])

    def anywhere(self) -> int | None:
        """Return how far the images' clock is ahead of a file's; None unless one lag stands out."""
        config = self._config
        time_ns = self._time_ns
        if len(time_ns) < config.file_min_pairs:
            return None
        first_ns, last_ns = self._track.stamp_ns[[0, -1]]
        step_ns = seconds_to_ns(config.file_step_s)
        lags_ns = np.arange(time_ns.min() - last_ns, time_ns.max() - first_ns, step_ns)
        covered_share = min((last_ns - first_ns) / np.ptp(time_ns), 1)
        overlap = int(config.file_min_overlap * covered_share * len(time_ns))
        min_pairs = max(min(overlap, config.scored_pairs), config.file_min_overlap_pairs)
        scores = self._scores(lags_ns, min_pairs)
        lag_ns, score = self.near(int(lags_ns[scores.argmin()]))
        beyond_reach = np.abs(lags_ns - lag_ns) > seconds_to_ns(config.reach_s)
        rival = scores[beyond_reach].min(initial=np.inf)
        stands_out = score < min(config.file_rival_ratio * rival, config.file_max_score)
        return lag_ns if stands_out else None

    def _scores(self, lags_ns: Array, min_pairs: int) -> Array:
        starts_ns = self._time_ns[:, 0]
        span_ns = self._track.stamp_ns[[0, -1]]
        most = self._config.scored_pairs
        min_posed = min(min_pairs, most // 2)
        scores = np.full(len(lags_ns), np.inf)
        for n, lag_ns in enumerate(progress(lags_ns, 'Matching clocks', len(lags_ns))):
            first, stop = np.searchsorted(starts_ns, span_ns + lag_ns)
            if stop - first < min_pairs:
                continue
            scored = first + evenly_spaced(stop - first, most)
            world_from_vehicle = self._track.at(self._time_ns[scored].ravel() - lag_ns)
            world_from_camera = world_from_vehicle @ self._vehicle_from_camera
            scores[n] = self._rays[scored].unexplained_flow(world_from_camera, min_posed)
        return scores
