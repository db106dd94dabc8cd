"""What the IMU adds: python -m benchmarks.fusion [--real DIR]

It shares its dives and the box model with benchmarks.accuracy.
"""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro
from threadpoolctl import threadpool_limits

from benchmarks import real_imu
from benchmarks.common import Targets
from benchmarks.sequences import ReplaySequence, blinded, fused_model, recoveries, rms
from ros2_posenet.config.fusion import FilterNoise
from ros2_posenet.evaluation.metrics import summarise
from ros2_posenet.fusion.learned_noise import LearnedNoiseModel
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.model.runtime import Network
from ros2_posenet.model.valve_model import LEARNED_NOISE, Model
from ros2_posenet.util.arrays import Array
from ros2_posenet_training.learned_noise.episodes import Episode
from ros2_posenet_training.learned_noise.filter_tuning import tune_filter

_UNITS = ('mm', 'deg')


class _Bench:
    def __init__(self, model: Model) -> None:
        self.targets = Targets()
        self._model = model
        self._noise = model.card.filter_noise
        self._step = Network(model.files[LEARNED_NOISE]).run
        self.published = self.wrong = 0

    def _count(self, answers: Answers, truth: Pose) -> Answers:
        score = summarise(answers.poses, truth)
        self.published = self.published + score['found']
        self.wrong = self.wrong + score['wrong']
        return answers

    def _default(self, episode: Episode) -> Answers:
        answers = Answers.of(episode.play(self._noise, LearnedNoiseModel(self._step))[0])
        return self._count(answers, episode.labels)

    def _coverage(self, name: str, answers: Answers, truth: Pose) -> None:
        inside = summarise(answers.poses, truth, answers.covariance)['inside_95_ellipsoid']
        self.targets.between(f'{name}: fused, in the 95% ellipsoid, %', 100 * inside, 90, 99)

    def calm(self, name: str) -> None:
        episode = ReplaySequence(self._model, name).episode
        truth = episode.labels
        vision = Answers.of(episode.seen).poses
        fused = self._default(episode)
        tuned = Answers.of(episode.play(self._noise)[0]).poses
        errors = rms(truth, vision, tuned, fused.poses)
        for unit, (alone, plain, ours), share in zip(_UNITS, errors.T, (1, 0.5), strict=True):
            self.targets.note(f'{name}: vision alone, RMS {unit}', alone)
            self.targets.note(f'{name}: tuned filter, RMS {unit}', plain)
            self.targets.at_most(f'{name}: with the LSTM, RMS {unit}', ours, share * alone)
        self._coverage(name, fused, truth)
        # A lag shows as error along the motion. Vision's own is subtracted.
        rate = truth[2:].minus(truth[:-2]) * 15 / 2
        miss = fused.poses.minus(vision)[1:-1]
        lag_s = -np.nansum(miss * rate) / np.sum(rate**2)
        self.targets.between(f'{name}: added lag, ms', 1e3 * lag_s, -1, 1)

    def blind_second(self, name: str) -> None:
        episode = ReplaySequence(self._model, name).episode
        errors = []
        waits = []
        for first in (45, 65, 85):
            starts = np.arange(first, len(episode.seen) - 25, 60)
            poses = self._default(blinded(episode, starts, 15)).poses
            errors.append(np.array(poses.distance(episode.labels))[:, starts + 14])
            waits += recoveries(poses, episode.labels, starts + 15)
        self._after(f'{name}, 1 s blind', np.hstack(errors), (15, 0.4))
        self.targets.at_most(f'{name}, 1 s blind: frames until back, at most', max(waits), 3)

    def _after(self, name: str, errors: Array, limits: tuple[float, float] | None) -> None:
        medians = np.median(np.nan_to_num(errors, nan=np.inf), 1) * (1e3, 1)
        self.targets.note(
            f'{name}: spells with a pose, of {errors.shape[1]}', np.isfinite(errors[0]).sum()
        )
        for unit, median, limit in zip(_UNITS, medians, limits or (np.inf, np.inf), strict=True):
            self.targets.at_most(f'{name}: median {unit}', median, limit)

    def looking_away(self) -> None:
        flight = ReplaySequence(self._model, 'away')
        truth = flight.episode.labels
        (lost, back) = flight.spells(75)
        ours = self._count(flight.with_pictures(), truth)
        self._after('5 s away', np.array(ours.poses.distance(truth))[:, lost + 74], (20, 1))
        waits = recoveries(ours.poses, truth, back)
        self.targets.at_most('5 s away: frames until back, at most', max(waits), 3)
        self._coverage('looking away', ours, truth)

    def troubled(self) -> None:
        rng = np.random.default_rng(0)
        practice, test = (
            ReplaySequence(self._model, name).episode for name in ('silt-practice', 'silt')
        )
        noise = _tuned_for_trouble([practice.troubled(rng) for _ in range(2)], self._noise)
        for name, episodes in (
            ('silt', [test]),
            ('silt and faults', [test.troubled(rng) for _ in range(5)]),
        ):
            truth = Pose.stack([episode.labels for episode in episodes])
            answers = [self._default(episode) for episode in episodes]
            ours = Pose.stack([each.poses for each in answers])
            plain = Pose.stack([Answers.of(episode.play(noise)[0]).poses for episode in episodes])
            vision = Pose.stack([Answers.of(episode.seen).poses for episode in episodes])
            for method, poses in (
                ('vision alone', vision),
                ('tuned filter', plain),
                ('with the LSTM', ours),
            ):
                self.targets.note(f'{name}: {method}, with a pose, %', 100 * poses.valid.mean())
            errors = rms(truth, vision)[0], *rms(truth, plain, ours)
            for unit, alone, tuned, advised in zip(_UNITS, *errors, strict=True):
                self.targets.note(f'{name}: vision alone, RMS {unit}', alone)
                self.targets.note(f'{name}: tuned filter, RMS {unit}', tuned)
                share = 1.01 if name == 'silt' else 0.75
                self.targets.at_most(f'{name}: with the LSTM, RMS {unit}', advised, share * tuned)
            covariance = np.concatenate([each.covariance for each in answers])
            self._coverage(name, Answers(ours, covariance, []), truth)


def _tuned_for_trouble(episodes: list[Episode], start: FilterNoise) -> FilterNoise:
    """Give the fixed filter its best chance: tune it against the truth, under the same faults."""
    truth = Pose.stack([episode.labels for episode in episodes])
    trials = [
        start.model_copy(update={'fix_scale': start.fix_scale * fix, 'accel': start.accel * accel})
        for fix, accel in itertools.product((1, 2, 4), (0.7, 1, 2))
    ]
    poses = [Pose.stack([Answers.of(e.play(noise)[0]).poses for e in episodes]) for noise in trials]
    return trials[int(rms(truth, *poses).prod(1).argmin())]


def _real(targets: Targets, name: str, episode: Episode) -> None:
    third = len(episode.seen) // 3
    first, rest = (
        replace(episode, time_ns=episode.time_ns[p], seen=episode.seen[p], labels=episode.labels[p])
        for p in (slice(third), slice(third, None))
    )
    vision = Answers.of(rest.seen).poses
    fused = Answers.of(rest.play(tune_filter([first]))[0]).poses
    for unit, (alone, ours) in zip(_UNITS, rms(rest.labels, vision, fused).T, strict=True):
        targets.at_most(f'{name}: fused RMS {unit}, against the fixes', ours, alone)
    targets.at_least(f'{name}: with a pose, %', 100 * fused.valid.mean(), 100 * vision.valid.mean())
    score = summarise(fused[rest.labels.valid], rest.labels[rest.labels.valid])
    targets.at_most(f'{name}: wrong poses', score['wrong'], score['found'] / 1000)


def main(real: Path | None = None) -> None:
    """Score fusion on unseen simulated dives, and on the real IMUs in `real` with made-up fixes."""
    bench = _Bench(Model.load(fused_model()))
    with threadpool_limits(1):
        for name in ('clear', 'murky'):
            bench.calm(name)
            bench.blind_second(name)
        bench.looking_away()
        bench.troubled()
        bench.targets.at_most(
            f'wrong, of {bench.published} poses', bench.wrong, bench.published / 1000
        )
        for name, episode in real_imu.episodes(real) if real else ():
            _real(bench.targets, name, episode)
    bench.targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
