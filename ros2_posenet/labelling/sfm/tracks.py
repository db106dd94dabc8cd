"""Follows corners through the sequence, and keeps their pixels in keyframes."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from ros2_posenet.config.sfm import SfmConfig, TrackingConfig, WideBaselineConfig
from ros2_posenet.features.klt import find_corners
from ros2_posenet.geometry.observations import Observations
from ros2_posenet.labelling.sfm.scene import ImageSequence
from ros2_posenet.labelling.sfm.wide_baseline import FrameMatcher
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.progress import tell

_CANDIDATES_PER_CORNER = 2  # Many fall on the overlay, or on corners that are followed already.


@dataclass(frozen=True, eq=False)
class Tracks:
    keyframes: Array  # Numbers of frames, rising.
    observations: Observations  # Its frames follow `keyframes`. A point is a track.
    count: int
    followed: Array  # For each frame of the sequence: whether tracks run through it.
    stills: bool  # Whether the frames lie too far apart to be a video.

    def references(self, config: WideBaselineConfig) -> int:
        """Return with how many keyframes, at most, a lost frame is compared."""
        return len(self.keyframes) if self.stills else config.video_references

    def by_keyframe(self) -> list[Observations]:
        bounds = np.searchsorted(self.observations.frame, np.arange(len(self.keyframes) + 1))
        return [self.observations[start:stop] for start, stop in pairwise(bounds)]


def frames_to_track(sequence: ImageSequence, config: TrackingConfig) -> Array:
    """Return all, or of a long video the stretches around its clicks, and others spread evenly."""
    usable = np.flatnonzero(sequence.usable)
    period_s = sequence.period_s
    if len(usable) * period_s <= config.max_frames_s:
        return usable
    stretch = (np.arange(len(usable)) * period_s / config.stretch_s).astype(int)
    clicked = stretch[np.searchsorted(usable, list(sequence.clicks)).clip(max=len(usable) - 1)]
    chosen = list(dict.fromkeys(clicked.tolist())) or [stretch[-1] // 2]
    everything = np.arange(stretch[-1] + 1)
    while len(chosen) < config.max_frames_s / config.stretch_s:
        chosen.append(int(np.abs(everything[:, None] - chosen).min(1).argmax()))
    return usable[np.isin(stretch, chosen)]


@dataclass(frozen=True, eq=False)
class _Alive:
    """The tracks that reach a frame."""

    frame: int
    track: Array
    pixel: Array
    in_keyframe: Array  # Their pixels in the last keyframe.
    velocity: Array  # In pixels a frame.
    proven: Array  # Whether each has been followed for a step.

    def __len__(self) -> int:
        return len(self.track)

    def moved_to(self, frame: int, pixel: Array, found: Array) -> _Alive:
        velocity = (pixel - self.pixel) / (frame - self.frame)
        kept = self.track[found], pixel[found], self.in_keyframe[found], velocity[found]
        return _Alive(frame, *kept, proven=np.ones(found.sum(), bool))

    def share_in(self, later: _Alive) -> float:
        """Many new corners are snow or noise, and never last. So only proven tracks count."""
        counted = self.track[self.proven] if self.proven.any() else self.track
        return float(np.isin(counted, later.track).sum() / max(len(counted), 1))

    @property
    def usual_velocity(self) -> Array:
        return np.median(self.velocity, 0) if len(self) else np.zeros(2)


class CornerTracker:
    def __init__(self, sequence: ImageSequence, matcher: FrameMatcher, config: SfmConfig) -> None:
        self._sequence = sequence
        self._matcher = matcher
        self._config = config.tracking
        self._klt = config.klt
        self._keyframes: list[Observations] = []  # Their frames are the sequence's.
        self._last_keyframe: _Alive
        interval = len(sequence) / self._config.least_keyframes
        self._longest_interval = max(interval, self._config.least_interval_frames)
        self._track_count = 0
        self._followed = np.zeros(len(sequence), bool)

    def run(self, frames: Array) -> Tracks:
        """Clicked frames become keyframes, so no step may pass over one."""
        config = self._config
        clicked = np.flatnonzero(np.isin(frames, list(self._sequence.clicks)))
        stops = np.r_[clicked, len(frames) - 1]
        alive = self._start(int(frames[0]))
        at = 0
        stride = 1
        while at < len(frames) - 1 and len(self._keyframes) < config.max_keyframes:
            tell('Following corners', at / len(frames))
            stride = min(stride, stops[stops > at][0] - at)
            after = self._step(alive, int(frames[at + stride]), config.levels)
            if stride > 1 and alive.share_in(after) < config.min_skip_survival:
                stride //= 2
                continue
            if alive.share_in(after) < config.min_step_survival:
                after = self._step_far(alive, after)
            if len(after) < config.min_tracks or alive.share_in(after) < config.min_link_survival:
                self._end(alive)
                alive = self._start(after.frame)
            else:
                self._followed[frames[at : at + stride + 1]] = True
                alive = self._keyframe(after) if self._keyframe_due(after) else after
            at += stride
            stride = min(2 * stride, self._stride(alive))
        self._end(alive)
        tell('Building the map')
        return self._tracks()

    def _stride(self, alive: _Alive) -> int:
        config = self._config
        width = self._matcher.picture(alive.frame).shape[1]
        speed = np.median(norm(alive.velocity)) / width if len(alive) else 0.0
        longest = config.max_step_s / self._sequence.period_s
        return max(round(min(config.step_flow / (speed + 1e-9), longest)), 1)

    def _step(self, alive: _Alive, frame: int, levels: int) -> _Alive:
        """Seek the tracks in a later frame, where their velocity takes them."""
        if not len(alive):
            return replace(alive, frame=frame)
        pixel, found = self._matcher.step(
            self._matcher.picture(alive.frame),
            self._matcher.picture(frame),
            alive.pixel,
            levels,
            self._config.min_step_correlation,
            alive.velocity * (frame - alive.frame),
        )
        return alive.moved_to(frame, pixel, found & self._matcher.is_clear(pixel))

    def _step_far(self, alive: _Alive, near: _Alive) -> _Alive:
        """Try more pyramid levels, then descriptors. Either may slip on a pattern that repeats."""
        config = self._config
        at_rest = replace(alive, velocity=np.zeros_like(alive.velocity))
        best = max(near, self._step(at_rest, near.frame, config.far_levels), key=len)
        if alive.share_in(best) >= config.min_step_survival:
            return best
        if (warp := self._matcher.warp(alive.frame, near.frame)) is None:
            return best
        pixel, found = self._matcher.follow(alive.frame, near.frame, alive.pixel, warp)
        return max(best, alive.moved_to(near.frame, pixel, found), key=len)

    def _keyframe_due(self, alive: _Alive) -> bool:
        config = self._config
        flow = (alive.pixel - alive.in_keyframe) / self._matcher.picture(alive.frame).shape[1]
        shift = np.median(flow, 0)
        deformation = np.quantile(norm(flow - shift), config.deformation_quantile)
        time_s = self._sequence.time_s
        waited = time_s[alive.frame] - time_s[self._last_keyframe.frame] > config.keyframe_wait_s
        return bool(
            alive.frame in self._sequence.clicks
            or alive.frame - self._last_keyframe.frame >= self._longest_interval
            or len(alive) < config.few_tracks
            or (waited and self._last_keyframe.share_in(alive) < config.keyframe_survival)
            or norm(shift) > config.keyframe_shift
            or deformation > config.keyframe_deformation
        )

    def _start(self, frame: int) -> _Alive:
        none = np.empty((0, 2), np.float32)
        return self._keyframe(_Alive(frame, np.empty(0, int), none, none, none, np.empty(0, bool)))

    def _end(self, alive: _Alive) -> None:
        """Make the tracks' last frame a keyframe. One whose corners led nowhere is taken back."""
        if alive.frame == self._last_keyframe.frame and not alive.proven.any():
            self._keyframes.pop()
        if len(alive) and alive.frame != self._last_keyframe.frame:
            self._keyframes.append(Observations.in_frame(alive.frame, alive.track, alive.pixel))

    def _keyframe(self, alive: _Alive) -> _Alive:
        """Keep a frame's tracks, and start new ones between them."""
        config = self._config
        wanted = _CANDIDATES_PER_CORNER * config.corners
        picture = self._matcher.picture(alive.frame)
        corners = find_corners(picture, wanted, config.spacing_px, self._klt)
        free = KDTree(alive.pixel).query(corners)[0] > config.spacing_px
        corners = corners[free & self._matcher.is_clear(corners)]
        corners = corners[: max(config.corners - len(alive), 0)]
        track = np.r_[alive.track, self._track_count + np.arange(len(corners))]
        pixel = np.concatenate([alive.pixel, corners])
        self._track_count += len(corners)
        self._keyframes.append(Observations.in_frame(alive.frame, track, pixel))
        velocity = np.r_[alive.velocity, np.tile(alive.usual_velocity, (len(corners), 1))]
        proven = np.arange(len(track)) < len(alive)
        self._last_keyframe = _Alive(alive.frame, track, pixel, pixel, velocity, proven)
        return self._last_keyframe

    def _tracks(self) -> Tracks:
        """Drop the tracks that one keyframe alone has, and the keyframes that are left empty."""
        observations = Observations.join(self._keyframes)
        lengths = np.bincount(observations.point, minlength=self._track_count)
        observations = observations.of_points(lengths > 1)
        keyframes, numbers = np.unique(observations.frame, return_inverse=True)
        renumbered = Observations(numbers, observations.point, observations.pixel)
        stills = bool(len(keyframes) > self._config.stills_share * self._followed.sum())
        return Tracks(keyframes, renumbered, int((lengths > 1).sum()), self._followed, stills)
