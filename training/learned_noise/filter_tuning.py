"""Tunes the filter's noise by how well it predicts each next fix, which needs no labels."""

from collections.abc import Sequence

import numpy as np

from ros2_posenet.config.fusion import FilterNoise
from ros2_posenet.geometry.covariance import chi_square
from ros2_posenet.util.progress import progress
from ros2_posenet_training.learned_noise.episodes import Episode

# Fixes err alike from frame to frame, so predicting the next would favour too small a fix_scale.
_BOUNDS = {'gyro': (5e-5, 0.1), 'accel': (1e-3, 2.0), 'fix_scale': (1.0, 4.0)}
_STEP_FACTORS = (2.5, 1.4)
_MIN_GAIN = 1e-3
_STUDENT_DOF = 10


def _negative_log_likelihood(episodes: Sequence[Episode], noise: FilterNoise) -> float:
    """Return its mean over the innovations, under a Student's t."""
    pairs = [pair for episode in episodes for pair in episode.play(noise)[1]]
    if not pairs:
        return np.inf
    innovations = np.array([innovation for innovation, _ in pairs])
    covariances = np.array([covariance for _, covariance in pairs])
    nis = chi_square(innovations, covariances)
    log_determinant = np.linalg.slogdet(covariances).logabsdet
    return float(np.mean((_STUDENT_DOF + 6) * np.log1p(nis / _STUDENT_DOF) + log_determinant) / 2)


def tune_filter(episodes: Sequence[Episode]) -> FilterNoise:
    """Coordinate descent: walk each setting up or down while that helps, in shrinking steps."""
    noise = FilterNoise()
    best = _negative_log_likelihood(episodes, noise)
    moves = [(name, step**sign) for step in _STEP_FACTORS for name in _BOUNDS for sign in (-1, 1)]
    for name, factor in progress(moves, 'Tuning the filter'):
        lowest, highest = _BOUNDS[name]
        while lowest <= (value := getattr(noise, name) * factor) <= highest:
            trial = noise.model_copy(update={name: value})
            cost = _negative_log_likelihood(episodes, trial)
            if not cost < best - _MIN_GAIN:
                break
            noise = trial
            best = cost
    return noise
