"""What the IMU adds to the shipped model: python -m benchmarks.fusion [--real DIR]"""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro
from threadpoolctl import threadpool_limits

from benchmarks import real_imu
from benchmarks.common import Targets
from benchmarks.comparison import MAX_WRONG_SHARE
from benchmarks.sequences import ReplaySequence, blinded, median_error, recoveries, rms
from ros2_posenet.config.fusion import FilterNoise
from ros2_posenet.evaluation.metrics import summarise
from ros2_posenet.fusion.learned_noise import LearnedNoiseModel
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.model.runtime import Network
from ros2_posenet.model.valve_model import DEMO_MODEL, LEARNED_NOISE, Model
from ros2_posenet.sim.dive import CAMERA_HZ
from ros2_posenet.util.arrays import Array
from ros2_posenet_training.learned_noise.episodes import Episode
from ros2_posenet_training.learned_noise.filter_tuning import tune_filter

_UNITS = ('mm', 'deg')
_MAX_RECOVERY_FRAMES = 3
# Blackouts of one second, in frames. Each first frame makes a run of its own.
_FIRST_BLACKOUTS = (45, 65, 85)
_BLACKOUT_PERIOD = 60
_LAST_BLACKOUT_MARGIN = 25
# How many copies of a silty dive get made-up faults.
_FAULTY_PRACTICE_RUNS = 2
_FAULTY_SCORED_RUNS = 5
# The factors on its noise that the fixed filter may choose from.
_FIX_FACTORS = (1, 2, 4)
_ACCEL_FACTORS = (0.7, 1, 2)


class _Bench:
    def __init__(self, model: Model) -> None:
        self.targets = Targets()
        self.published = 0
        self.wrong = 0
        self._model = model
        self._noise = model.card.filter_noise
        self._lstm_step = Network(model.files[LEARNED_NOISE]).run

    def calm(self, name: str) -> None:
        episode = ReplaySequence(self._model, name).episode
        truth = episode.labels
        vision = Answers.of(episode.seen).poses
        fused = self._with_lstm(episode)
        errors = rms(truth, vision, _fixed_filter([episode], self._noise), fused.poses)
        target_shares = {'mm': 1, 'deg': 0.5}  # Of vision's error.
        for unit, (alone, fixed, learned) in zip(_UNITS, errors.T, strict=True):
            self.targets.note(f'{name}: vision alone, RMS {unit}', alone)
            self.targets.note(f'{name}: fixed filter, RMS {unit}', fixed)
            limit = target_shares[unit] * alone
            self.targets.at_most(f'{name}: with the LSTM, RMS {unit}', learned, limit)
        self._coverage(name, fused, truth)
        # A lag shows as a residual along the motion. Vision's own is subtracted.
        velocity = truth[2:].minus(truth[:-2]) * CAMERA_HZ / 2
        residual = fused.poses.minus(vision)[1:-1]
        lag_s = -np.nansum(residual * velocity) / np.sum(velocity**2)
        self.targets.between(f'{name}: added lag, ms', 1e3 * lag_s, -1, 1)

    def blind_second(self, *names: str) -> None:
        errors = []
        waits = []
        for name, first in itertools.product(names, _FIRST_BLACKOUTS):
            episode = ReplaySequence(self._model, name).episode
            starts = np.arange(first, len(episode.seen) - _LAST_BLACKOUT_MARGIN, _BLACKOUT_PERIOD)
            stops = starts + CAMERA_HZ
            poses = self._with_lstm(blinded(episode, starts, CAMERA_HZ)).poses
            errors.append(np.array(poses.distance(episode.labels))[:, stops - 1])
            waits += recoveries(poses, episode.labels, stops)
        self._after_spells('1 s blind', np.hstack(errors), waits, mm=15, deg=0.4)

    def looking_away(self) -> None:
        frames = 5 * CAMERA_HZ
        sequence = ReplaySequence(self._model, 'away')
        truth = sequence.episode.labels
        starts, stops = sequence.blind_spells(frames)
        fused = self._count(sequence.with_images(), truth)
        errors = np.array(fused.poses.distance(truth))[:, starts + frames - 1]
        self._after_spells('5 s away', errors, recoveries(fused.poses, truth, stops), mm=20, deg=1)
        self._coverage('looking away', fused, truth)

    def silt(self) -> None:
        rng = np.random.default_rng(0)
        practice = ReplaySequence(self._model, 'silt-practice').episode
        scored = ReplaySequence(self._model, 'silt').episode
        faulty_practice = [practice.troubled(rng) for _ in range(_FAULTY_PRACTICE_RUNS)]
        faulty = [scored.troubled(rng) for _ in range(_FAULTY_SCORED_RUNS)]
        noise = _best_fixed_noise(faulty_practice, self._noise)
        self._against_fixed_filter('silt', [scored], noise, target_share=1.01)
        self._against_fixed_filter('silt and faults', faulty, noise, target_share=0.75)

    def _against_fixed_filter(
        self, name: str, episodes: list[Episode], noise: FilterNoise, target_share: float
    ) -> None:
        truth = Pose.stack([episode.labels for episode in episodes])
        vision = Pose.stack([Answers.of(episode.seen).poses for episode in episodes])
        fixed = _fixed_filter(episodes, noise)
        answers = [self._with_lstm(episode) for episode in episodes]
        learned = Pose.stack([each.poses for each in answers])
        methods = {'vision alone': vision, 'fixed filter': fixed, 'with the LSTM': learned}
        for method, poses in methods.items():
            self.targets.note(f'{name}: {method}, with a pose, %', 100 * poses.valid.mean())
        self.targets.note(f'{name}: with the LSTM, wrong', summarise(learned, truth)['wrong'])
        (vision_rms,) = rms(truth, vision)
        fixed_rms, learned_rms = rms(truth, fixed, learned)
        for n, unit in enumerate(_UNITS):
            self.targets.note(f'{name}: vision alone, RMS {unit}', vision_rms[n])
            self.targets.note(f'{name}: fixed filter, RMS {unit}', fixed_rms[n])
            limit = target_share * fixed_rms[n]
            self.targets.at_most(f'{name}: with the LSTM, RMS {unit}', learned_rms[n], limit)
        covariance = np.concatenate([each.covariance for each in answers])
        self._coverage(name, Answers(learned, covariance, []), truth)

    def _with_lstm(self, episode: Episode) -> Answers:
        results, _ = episode.play(self._noise, LearnedNoiseModel(self._lstm_step))
        return self._count(Answers.of(results), episode.labels)

    def _count(self, answers: Answers, truth: Pose) -> Answers:
        score = summarise(answers.poses, truth)
        self.published += score['found']
        self.wrong += score['wrong']
        return answers

    def _coverage(self, name: str, answers: Answers, truth: Pose) -> None:
        inside = summarise(answers.poses, truth, answers.covariance)['inside_95_ellipsoid']
        self.targets.between(f'{name}: fused, in the 95% ellipsoid, %', 100 * inside, 90, 99)

    def _after_spells(
        self, name: str, errors: Array, waits: list[int], mm: float, deg: float
    ) -> None:
        """`errors` holds the metres and the degrees at the end of each spell."""
        with_pose = np.isfinite(errors[0])
        median_mm, median_deg = median_error(errors)
        self.targets.note(f'{name}: spells with a pose, of {len(with_pose)}', with_pose.sum())
        self.targets.at_most(f'{name}: median mm', median_mm, mm)
        self.targets.at_most(f'{name}: median deg', median_deg, deg)
        self.targets.at_most(f'{name}: most frames until back', max(waits), _MAX_RECOVERY_FRAMES)


def _fixed_filter(episodes: list[Episode], noise: FilterNoise) -> Pose:
    """Return the poses of the filter without the LSTM, end to end."""
    return Pose.stack([Answers.of(episode.play(noise)[0]).poses for episode in episodes])


def _best_fixed_noise(episodes: list[Episode], start: FilterNoise) -> FilterNoise:
    """Give the fixed filter its best chance: fit it to the truth, under the same faults."""
    truth = Pose.stack([episode.labels for episode in episodes])
    trials = [
        start.model_copy(update={'fix_scale': start.fix_scale * fix, 'accel': start.accel * accel})
        for fix, accel in itertools.product(_FIX_FACTORS, _ACCEL_FACTORS)
    ]
    errors = rms(truth, *(_fixed_filter(episodes, noise) for noise in trials))
    return trials[int(errors.prod(1).argmin())]


def _part(episode: Episode, frames: slice) -> Episode:
    return replace(
        episode,
        time_ns=episode.time_ns[frames],
        seen=episode.seen[frames],
        labels=episode.labels[frames],
    )


def _real(targets: Targets, name: str, episode: Episode) -> None:
    third = len(episode.seen) // 3
    noise = tune_filter([_part(episode, slice(third))])
    rest = _part(episode, slice(third, None))
    vision = Answers.of(rest.seen).poses
    fused = _fixed_filter([rest], noise)
    for unit, (alone, ours) in zip(_UNITS, rms(rest.labels, vision, fused).T, strict=True):
        targets.at_most(f'{name}: fused RMS {unit}, against the fixes', ours, alone)
    targets.at_least(f'{name}: with a pose, %', 100 * fused.valid.mean(), 100 * vision.valid.mean())
    score = summarise(fused[rest.labels.valid], rest.labels[rest.labels.valid])
    targets.at_most(f'{name}: wrong poses', score['wrong'], MAX_WRONG_SHARE * score['found'])


def main(real: Path | None = None) -> None:
    """Score fusion on unseen simulated dives, and on the real IMUs in `real` with made-up fixes."""
    bench = _Bench(Model.load(DEMO_MODEL))
    targets = bench.targets
    with threadpool_limits(1):
        bench.calm('clear')
        bench.calm('murky')
        bench.blind_second('clear', 'murky')
        bench.looking_away()
        bench.silt()
        limit = MAX_WRONG_SHARE * bench.published
        targets.at_most(f'wrong, of {bench.published} poses', bench.wrong, limit)
        for name, episode in real_imu.episodes(real) if real else ():
            _real(targets, name, episode)
    targets.finish()


if __name__ == '__main__':
    tyro.cli(main)
