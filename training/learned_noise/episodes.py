"""Stretches of vision results and IMU samples, on which fusion is tuned, trained and compared."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.config.fusion import DEFAULT_FUSION, FilterNoise, FusionConfig
from ros2_posenet.data.labelled_set import LabelledSet, Segment
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.fusion.fusion import Fusion
from ros2_posenet.fusion.learned_noise import LearnedNoiseModel
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.limits import Limits
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.model.valve_model import ModelCard
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.util.arrays import Array, evenly_spaced, runs
from ros2_posenet.util.errors import DataError
from ros2_posenet.util.progress import progress
from ros2_posenet.util.stamps import seconds_to_ns
from ros2_posenet.util.threads import thread_map
from ros2_posenet_training.learned_noise.faults import add_faults

log = logging.getLogger('ros2_posenet')
_MIN_FRAMES = 5  # Of an episode.
_MAX_FRAMES = 300
_MIN_EPISODES = 3  # To train on, to choose a checkpoint on, and to test on.
_MAX_EPISODES = 24
_MIN_FOUND_SHARE = 0.3
_IMU_MARGIN_NS = 10**9


@dataclass(frozen=True, eq=False)
class Episode:
    time_ns: Array
    seen: list[Fix | Rejected]  # What vision made of each frame.
    labels: Pose
    imu: ImuSamples
    camera_from_imu: Pose
    lead_ns: int = 0  # How far the IMU has got past a frame's capture when that frame arrives.
    config: FusionConfig = DEFAULT_FUSION

    def play(
        self,
        noise: FilterNoise,
        learned_noise: LearnedNoiseModel | None = None,
        limits: Limits | None = None,
    ) -> tuple[list[Fix | Rejected], list[tuple[Array, Array]]]:
        """Return the fused results, and each innovation with its covariance."""
        fusion = Fusion(self.camera_from_imu, noise, learned_noise, limits, self.config)
        results = []
        innovations = []
        arrivals = self.imu.arrivals(self.time_ns + self.lead_ns)
        for time_ns, seen, samples in zip(self.time_ns.tolist(), self.seen, arrivals, strict=True):
            for sample in samples:
                fusion.imu.add(*sample)
            outcome = fusion.add_frame(time_ns, seen)
            results.append(outcome.result)
            if outcome.innovation:
                innovations.append(outcome.innovation)
        return results, innovations

    def troubled(self, rng: np.random.Generator) -> Episode:
        """Return the episode with made-up faults."""
        seconds = (self.time_ns - self.time_ns[0]) / 1e9
        return replace(self, seen=add_faults(self.seen, seconds, rng))


@dataclass(frozen=True, eq=False)
class _Stretch:
    data: LabelledSet
    segment: Segment
    frames: Array

    def split(self, parts: int) -> list[_Stretch]:
        return [replace(self, frames=part) for part in np.array_split(self.frames, parts)]

    def labelled(self) -> int:
        return int(self.data.camera_from_valve.valid[self.frames].sum())


def gather_episodes(sets: Sequence[LabelledSet], estimator: Estimator) -> list[Episode]:
    """Run vision on frames that it was not trained on; its own frames would look too good."""
    stretches = _unseen_stretches(sets, estimator.card)
    episodes = [
        _episode(estimator, stretch, from_labels=False) for stretch in progress(stretches, 'Vision')
    ]
    if (share := _found_share(episodes)) < _MIN_FOUND_SHARE and estimator.localizer.has_map:
        log.warning(
            f'The network finds the valve in only {share:.0%} of these frames, so the '
            'fixes below are refined from the labels instead. Run train_posenet for longer.'
        )
        episodes = [_episode(estimator, stretch, from_labels=True) for stretch in stretches]
    if not _found_share(episodes):
        raise DataError('The model finds no pose in these sets. Give sets of its own valve.')
    return episodes


def _unseen_stretches(sets: Sequence[LabelledSet], card: ModelCard) -> list[_Stretch]:
    if not any(len(data.imu(segment)) for data in sets for segment in data.segments):
        raise DataError(
            'These sets hold no IMU samples. Add imu to the rig file and '
            'label again, or skip this step: the model works on vision alone.'
        )
    stretches: list[_Stretch] = []
    for data in sets:
        unseen = ~card.saw(data.stamp_ns, data.frame, data.recording)
        for segment in (segment for segment in data.segments if len(data.imu(segment))):
            for start, stop in runs(unseen[segment.start : segment.stop]):
                whole = _Stretch(data, segment, segment.start + np.arange(start, stop))
                parts = whole.split(math.ceil((stop - start) / _MAX_FRAMES))
                stretches += [part for part in parts if part.labelled() >= _MIN_FRAMES]
    if len(stretches) < _MIN_EPISODES:
        parts = [part for stretch in stretches for part in stretch.split(_MIN_EPISODES)]
        stretches = [part for part in parts if len(part.frames) >= _MIN_FRAMES]
    if len(stretches) < _MIN_EPISODES:
        raise DataError(
            'Too few labelled frames are new to the vision network. Add another dive, or run '
            'train_posenet on a longer one or with a larger --holdout and no random split.'
        )
    return [stretches[n] for n in evenly_spaced(len(stretches), _MAX_EPISODES)]


def _found_share(episodes: list[Episode]) -> float:
    return float(np.mean([isinstance(seen, Fix) for episode in episodes for seen in episode.seen]))


def _episode(estimator: Estimator, stretch: _Stretch, from_labels: bool) -> Episode:
    data = stretch.data
    camera = stretch.segment.camera

    def see(frame: int) -> Fix | Rejected:
        if not (from_labels and data.camera_from_valve.valid[frame]):
            return estimator.see(data.frame(frame), camera)
        image = estimator.localizer.decode(data.frame(frame), camera)
        return estimator.localizer.refine(*image, data.camera_from_valve[frame])

    time_ns = data.capture_ns[stretch.frames]
    imu = data.imu(stretch.segment)
    during = imu.stamp_ns > time_ns.min() - _IMU_MARGIN_NS
    during &= imu.stamp_ns < time_ns.max() + _IMU_MARGIN_NS
    rig = stretch.segment.rig
    assert rig.imu
    assert rig.camera_from_imu is not None
    return Episode(
        time_ns,
        list(thread_map(see, stretch.frames.tolist())),
        data.camera_from_valve[stretch.frames],
        imu[during],
        rig.camera_from_imu,
        lead_ns=seconds_to_ns(rig.camera.delay_s - rig.imu.delay_s),
        config=estimator.card.config.fusion,
    )
