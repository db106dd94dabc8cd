"""Judges a learned noise model against the tuned filter, on replays with and without faults."""

from dataclasses import dataclass

import numpy as np

from ros2_posenet.config.fusion import FilterNoise
from ros2_posenet.fusion.learned_noise import LearnedNoiseModel
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.answers import Answers
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet_training.learned_noise.episodes import Episode
from ros2_posenet_training.learned_noise.network import NoiseNet
from ros2_posenet_training.runner.export import as_function

_NO_WORSE = 1.005
_TROUBLED_REPEATS = 5


@dataclass(frozen=True, eq=False)
class _Outcome:
    """Rows of sizes, in position and in rotation."""

    innovations: Array
    errors: Array  # NaN where there is no pose.

    def error_over(self, other: _Outcome) -> Array:
        both = np.isfinite(self.errors + other.errors)[:, 0]
        ours = (self.errors[both] ** 2).sum(0) + 1e-12
        theirs = (other.errors[both] ** 2).sum(0) + 1e-12
        return np.sqrt(ours / theirs)

    def poses_lost_to(self, other: _Outcome) -> float:
        return (np.isfinite(other.errors).sum() + 1) / (np.isfinite(self.errors).sum() + 1)


def _play(
    episodes: list[Episode], noise: FilterNoise, learned_noise: LearnedNoiseModel | None
) -> _Outcome:
    plays = [episode.play(noise, learned_noise) for episode in episodes]
    poses = Answers.of([result for results, _ in plays for result in results]).poses
    innovations = np.array([innovation for _, pairs in plays for innovation, _ in pairs])
    errors = poses.minus(Pose.stack([episode.labels for episode in episodes]))
    return _Outcome(norm(innovations.reshape(-1, 2, 3)), norm(errors.reshape(-1, 2, 3)))


class Trials:
    def __init__(self, calm: list[Episode], noise: FilterNoise, rng: np.random.Generator) -> None:
        self._calm = calm
        self._troubled = [each.troubled(rng) for each in calm for _ in range(_TROUBLED_REPEATS)]
        self._noise = noise
        self._plain_calm = _play(self._calm, noise, None)
        self._plain_troubled = _play(self._troubled, noise, None)

    def gain(self, network: NoiseNet) -> float:
        """Return the share of the error in trouble that it saves; 0 if it does any harm."""
        learned_noise = LearnedNoiseModel(as_function(network))
        plain_calm = self._plain_calm
        plain_troubled = self._plain_troubled
        calm = _play(self._calm, self._noise, learned_noise)
        troubled = _play(self._troubled, self._noise, learned_noise)
        harms = [
            # Label noise would hide a small loss of accuracy; innovations show it.
            *(calm.innovations.sum(0) + 1e-9) / (plain_calm.innovations.sum(0) + 1e-9),
            *calm.error_over(plain_calm),
            calm.poses_lost_to(plain_calm),
            troubled.poses_lost_to(plain_troubled),
        ]
        # A few rare events decide the two errors in trouble, so only their mean counts.
        return float(1 - troubled.error_over(plain_troubled).mean()) * (max(harms) < _NO_WORSE)
