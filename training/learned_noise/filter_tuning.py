"""Tunes the filter's noise by how well it predicts each next fix, which needs no labels."""

from collections.abc import Sequence

import numpy as np

from ros2_posenet.config.fusion import FilterNoise
from ros2_posenet.geometry.covariance import chi_square
from ros2_posenet.util.progress import progress
from ros2_posenet_training.learned_noise.episodes import Episode

# Fixes err alike from frame to frame, so predicting the next would favour too small a fix_scale.
_BOUNDS = {'gyro': (5e-5, 0.1), 'accel': (1e-3, 2.0), 'fix_scale': (1.0, 4.0)}


def surprise(episodes: Sequence[Episode], noise: FilterNoise) -> float:
    """Return the mean negative log likelihood of the innovations, under a Student's t."""
    innovations = [pair for episode in episodes for pair in episode.play(noise)[1]]
    if not innovations:
        return np.inf
    miss, covariance = (np.array(column) for column in zip(*innovations, strict=True))
    chi2 = chi_square(miss, covariance)
    return float(np.mean(8 * np.log1p(chi2 / 10) + np.linalg.slogdet(covariance)[1] / 2))


def tune_filter(episodes: Sequence[Episode]) -> FilterNoise:
    """Walk each setting up or down while that helps, in shrinking steps."""
    noise = FilterNoise()
    best = surprise(episodes, noise)
    moves = [(name, step**way) for step in (2.5, 1.4) for name in _BOUNDS for way in (-1, 1)]
    for name, factor in progress(moves, 'Tuning the filter'):
        while _BOUNDS[name][0] <= (value := getattr(noise, name) * factor) <= _BOUNDS[name][1]:
            trial = noise.model_copy(update={name: value})
            if not (score := surprise(episodes, trial)) < best - 1e-3:
                break
            noise = trial
            best = score
    return noise
