"""Stretches of vision results and IMU samples, on which fusion is tuned, trained and compared."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ros2_posenet.config.fusion import FilterNoise
from ros2_posenet.data.labelled_set import LabelledSet, Segment
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.fusion.fusion import Fusion
from ros2_posenet.fusion.learned_noise import LearnedNoiseModel
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.results import Fix, Rejected
from ros2_posenet.sensors.imu import ImuSamples
from ros2_posenet.util.arrays import Array, evenly_spaced, runs, unit
from ros2_posenet.util.errors import DataError
from ros2_posenet.util.progress import progress
from ros2_posenet.util.threads import thread_map

log = logging.getLogger('ros2_posenet')
# Frames in an episode, and episodes.
_SHORTEST = 5
_LONGEST = 300
_MOST = 24


@dataclass(frozen=True, eq=False)
class Episode:
    time_ns: Array
    seen: list[Fix | Rejected]
    labels: Pose
    imu: ImuSamples
    camera_from_imu: Pose
    lead_ns: int = 0  # How far the IMU has got past a frame's capture when that frame arrives.

    def play(
        self, noise: FilterNoise, learned_noise: LearnedNoiseModel | None = None
    ) -> tuple[list[Fix | Rejected], list[tuple[Array, Array]]]:
        """Return the fused results, and each innovation with its covariance."""
        fusion = Fusion(self.camera_from_imu, noise, learned_noise)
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
        """Return the episode with blackouts, outliers, and noisy spells, declared or not."""
        seconds = (self.time_ns - self.time_ns[0]) / 1e9
        seen = list(self.seen)
        blind = np.zeros(len(seen), bool)
        noisy = np.zeros(len(seen))
        owned = np.zeros(len(seen))
        for start in np.arange(rng.uniform(1, 3), seconds[-1], 3.0):
            spell = (seconds >= start) & (seconds < start + rng.uniform(0.2, 1.6))
            if rng.random() < 0.6:
                blind |= spell
            else:
                noisy[spell] = size = rng.uniform(2, 12)
                owned[spell] = size * rng.choice([0, 1])
        for index, fix in enumerate(seen):
            if blind[index]:
                seen[index] = Rejected('blackout')
            elif isinstance(fix, Fix):
                error = (
                    noisy[index]
                    * np.linalg.cholesky(fix.random_covariance)
                    @ rng.standard_normal(6)
                )
                if outlier := rng.random() < 0.03:
                    size = np.exp(rng.uniform(np.log(0.001), np.log(0.1)))
                    error += size * unit(rng.standard_normal((2, 3))).ravel()
                kept = rng.uniform(0.3, 1) if outlier or noisy[index] else 1
                seen[index] = replace(
                    fix,
                    camera_from_valve=fix.camera_from_valve.plus(error),
                    covariance=fix.covariance + fix.random_covariance * (3 * owned[index]) ** 2,
                    matches=round(fix.matches * kept),
                    match_share=fix.match_share * kept,
                )
        return replace(self, seen=seen)


def gather_episodes(sets: Sequence[LabelledSet], estimator: Estimator) -> list[Episode]:
    """Run vision on frames that it was not trained on; its own frames would look too good."""
    stretches = []
    with_imu = False
    for data in sets:
        unseen = ~estimator.card.saw(data.stamp_ns, data.frame)
        for segment in (segment for segment in data.segments if len(data.imu(segment))):
            with_imu = True
            for start, stop in runs(unseen[segment.start : segment.stop]):
                index = segment.start + np.arange(start, stop)
                parts = np.array_split(index, -(-len(index) // _LONGEST))
                stretches += [
                    (data, segment, part)
                    for part in parts
                    if data.camera_from_valve.valid[part].sum() >= _SHORTEST
                ]
    if not with_imu:
        raise DataError(
            'These sets hold no IMU samples. Add imu and vehicle_from_imu to the rig file and '
            'label again, or skip this step: the model works on vision alone.'
        )
    if 0 < len(stretches) < 3:
        thirds = [(d, t, part) for d, t, index in stretches for part in np.array_split(index, 3)]
        stretches = [third for third in thirds if len(third[2]) >= _SHORTEST]
    if len(stretches) < 3:
        raise DataError(
            'Too few labelled frames are new to the vision network. Add another dive, or run '
            'train_posenet on a longer one or with a larger --holdout and no random split.'
        )
    stretches = [stretches[n] for n in evenly_spaced(len(stretches), _MOST)]
    episodes = [_episode(estimator, *stretch, False) for stretch in progress(stretches, 'Vision')]
    if _found(episodes) < 0.3 and estimator.localizer.has_map:
        log.warning(
            f'The network finds the valve in only {_found(episodes):.0%} of these frames, so the '
            'fixes below are refined from the labels instead. Run train_posenet for longer.'
        )
        episodes = [_episode(estimator, *stretch, True) for stretch in stretches]
    if not _found(episodes):
        raise DataError('The model finds no pose in these sets. Give sets of its own valve.')
    return episodes


def _found(episodes: list[Episode]) -> float:
    return float(np.mean([isinstance(seen, Fix) for episode in episodes for seen in episode.seen]))


def _episode(
    estimator: Estimator, data: LabelledSet, segment: Segment, index: Array, from_labels: bool
) -> Episode:
    def see(frame: int) -> Fix | Rejected:
        if not (from_labels and data.camera_from_valve.valid[frame]):
            return estimator.see(data.frame(frame), segment.camera)
        image = estimator.localizer.decode(data.frame(frame), segment.camera)
        return estimator.localizer.refine(*image, data.camera_from_valve[frame])

    time_ns = data.capture_ns[index]
    imu = data.imu(segment)
    rig = segment.rig
    assert rig.imu
    assert rig.camera_from_imu is not None
    during = (imu.stamp_ns > time_ns.min() - 10**9) & (imu.stamp_ns < time_ns.max() + 10**9)
    seen = list(thread_map(see, index.tolist()))
    lead_ns = round((rig.camera.delay_s - rig.imu.delay_s) * 1e9)
    labels = data.camera_from_valve[index]
    return Episode(time_ns, seen, labels, imu[during], rig.camera_from_imu, lead_ns)
