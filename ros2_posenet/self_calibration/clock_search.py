"""Finds where in a gyro's record a camera's turns were felt, under any mount.

For every offset at once, FFTs give the sums of products between the two series of turns. Their
singular values tell how well the best rotation would fit there, as in Kabsch's algorithm.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.ndimage import median_filter

from ros2_posenet.config.inertial import AlignmentConfig
from ros2_posenet.geometry.pose import log_rotation
from ros2_posenet.geometry.trajectory import Trajectory
from ros2_posenet.self_calibration.turns import Turns, mean_deviation, sampled
from ros2_posenet.util.arrays import Array, norm
from ros2_posenet.util.errors import DataError

TOO_SHORT = 'the two do not share {:g} s in which the camera is located'
STILL = 'the camera hardly turns'
ABSENT = 'the gyro nowhere turns as the camera does'
AMBIGUOUS = 'the motion is so plain or repetitive that no one time stands out'


class NoMatchError(DataError):
    """The message is a clause that names the cause."""


@dataclass(frozen=True, eq=False)
class _Series:
    """Turns at even steps, with NaN where they are not known."""

    start_s: float
    turns: Array

    @property
    def known(self) -> Array:
        return np.asarray(np.isfinite(self.turns[:, 0]))

    @property
    def columns(self) -> Array:
        """Return the turns, their squared length and one, or else zeros."""
        turns = self.turns - np.mean(self.turns[self.known], 0)
        return np.nan_to_num(np.c_[turns, norm(turns) ** 2, self.known])


def find_offset(
    camera: Trajectory, sample_s: Array, gyro: Array, in_log: bool, config: AlignmentConfig
) -> tuple[float, float]:
    """Return how far the gyro's clock is ahead, and the camera's time at which that holds.

    `camera` is world_from_camera. A log is searched whole, and a topic only near its own stamps.
    """
    pieces = _pieces(camera, config)
    stretches = _stretches(sample_s, gyro, config)
    failures = []
    for piece in pieces if stretches else ():
        try:
            offset_s = _search(piece, stretches, in_log, config)
        except NoMatchError as failure:
            failures.append(failure)
            continue
        return offset_s, piece.start_s + config.step_s * float(np.flatnonzero(piece.known).mean())
    raise failures[0] if failures else NoMatchError(TOO_SHORT.format(config.min_overlap_s))


def _split(time_s: Array, config: AlignmentConfig) -> list[Array]:
    """Return the indices between pauses that no piece spans."""
    pauses = np.flatnonzero(np.diff(time_s) > config.piece_s) + 1
    parts = np.split(np.arange(len(time_s)), pauses)
    return [part for part in parts if len(part) and np.ptp(time_s[part]) > config.min_overlap_s]


def _windows(time_s: Array, config: AlignmentConfig) -> Array:
    starts_s = np.arange(time_s[0], time_s[-1] - config.window_s, config.step_s)
    return np.add.outer(starts_s, (0, config.window_s))


def _pieces(camera: Trajectory, config: AlignmentConfig) -> list[_Series]:
    """Return those with the most turning first."""
    time_s = camera.stamp_ns / 1e9
    pieces = []
    for part in _split(time_s, config):
        windows_s = _windows(time_s[part], config)
        count = math.ceil(len(windows_s) * config.step_s / config.piece_s)
        for bounds_s in np.array_split(windows_s, count):
            bounds_ns = (bounds_s.ravel() * 1e9).round().astype(np.int64)
            poses = camera.interpolate(bounds_ns, config.max_pose_gap_s)
            turns = log_rotation((poses[::2].inverse() @ poses[1::2]).rotation)
            if np.isfinite(turns[:, 0]).sum() * config.step_s >= config.min_overlap_s:
                pieces.append(_Series(bounds_s[0, 0], _without_spikes(turns, config)))
    fullest = max((piece.known.sum() for piece in pieces), default=0)
    pieces = [piece for piece in pieces if piece.known.sum() >= config.min_piece_share * fullest]
    return sorted(pieces, key=lambda piece: -np.nansum(norm(piece.turns)))


def _without_spikes(turns: Array, config: AlignmentConfig) -> Array:
    usual = median_filter(np.nan_to_num(turns), (config.spike_steps, 1))
    spikes = norm(turns - usual) > np.nanquantile(norm(turns), config.spike_quantile)
    return np.where(spikes[:, None], np.nan, turns)


def _stretches(sample_s: Array, gyro: Array, config: AlignmentConfig) -> list[_Series]:
    stretches = []
    for part in _split(sample_s, config):
        bounds_s = _windows(sample_s[part], config)
        turns = np.zeros((len(bounds_s), 3))
        known = sampled(bounds_s, sample_s[part], config)
        turns[known] = Turns.of(bounds_s, turns, sample_s[part], gyro[part], config).felt()
        turns[~known] = np.nan
        if known.any():
            stretches.append(_Series(bounds_s[0, 0], turns))
    return stretches


def _search(
    piece: _Series, stretches: list[_Series], in_log: bool, config: AlignmentConfig
) -> float:
    offsets_s, misses = _minima(piece, stretches, config)
    if not in_log:
        near = np.abs(offsets_s) <= config.search_reach_s
        misses = np.where(
            near, misses * (1 + config.delay_penalty_per_s * np.abs(offsets_s)), np.inf
        )
    if not len(misses):
        raise NoMatchError(TOO_SHORT.format(config.min_overlap_s))
    best = misses.argmin()
    if misses[best] > config.max_miss:
        still = mean_deviation(piece.turns[piece.known]) < config.min_rotation_rad
        raise NoMatchError(STILL if still else ABSENT)
    if in_log:
        # Played backwards the motion is as plain, and so shows how well chance can fit it.
        _, by_chance = _minima(_Series(0, piece.turns[::-1]), stretches, config)
        elsewhere = misses[np.abs(offsets_s - offsets_s[best]) > config.same_match_s]
        rival = np.r_[elsewhere, by_chance].min(initial=np.inf)
        if max(misses[best], config.least_miss) > config.rival_ratio * rival:
            raise NoMatchError(AMBIGUOUS)
    return float(offsets_s[best])


def _minima(piece: _Series, stretches: list[_Series], config: AlignmentConfig) -> Array:
    """Return the offsets and the misses of all local minima, each from a parabola."""
    found = []
    for stretch in stretches:
        squares = _squared_misses(piece, stretch, config)
        before, middle, after = squares[:-2], squares[1:-1], squares[2:]
        at = np.flatnonzero((middle < before) & (middle <= after))  # False beside NaN.
        slope = (after[at] - before[at]) / 2
        shift = -slope / (before[at] - 2 * middle[at] + after[at])
        steps = at + 1 + shift - (len(piece.turns) - 1)
        misses = np.sqrt(np.maximum(middle[at] + slope * shift / 2, 0))
        found.append([stretch.start_s - piece.start_s + steps * config.step_s, misses])
    return np.hstack(found)


def _squared_misses(piece: _Series, stretch: _Series, config: AlignmentConfig) -> Array:
    """Return one for each step of offset, from where the piece's last turn meets the first."""
    count = len(piece.turns) + len(stretch.turns) - 1
    size = next_fast_len(count, real=True)
    seen = rfft(piece.columns[::-1].T, size)
    felt = rfft(stretch.columns.T, size)
    overlap = irfft(seen[4] * felt[4], size)[:count].round()
    shorter = min(piece.known.sum(), stretch.known.sum())
    enough = overlap >= max(
        config.min_overlap_s / config.step_s, config.min_overlap_share * shorter
    )

    def sums(spectra: Array) -> Array:
        return np.moveaxis(irfft(spectra, size)[..., :count][..., enough], -1, 0)

    n = overlap[enough]
    of_seen = sums(seen[:4] * felt[4])
    of_felt = sums(seen[4] * felt[:4])
    products = sums(seen[:3, None] * felt[:3])
    products -= of_seen[:, :3, None] * of_felt[:, None, :3] / n[:, None, None]
    seen2 = np.maximum(of_seen[:, 3] - norm(of_seen[:, :3]) ** 2 / n, n * config.min_sigma_rad**2)
    felt2 = of_felt[:, 3] - norm(of_felt[:, :3]) ** 2 / n
    values = np.linalg.svdvals(products)
    values[:, 2] *= np.sign(np.linalg.det(products))
    squares = np.full(count, np.nan)
    squares[enough] = 1 + (felt2 - 2 * values.sum(1)) / seen2
    return squares
