"""Fits the gyro's turns to the camera's, for the delay, the mount and the gyro's unit.

Over a span of T seconds the camera turns by s, and the gyro, d seconds earlier, by f(d):

    s = k R f(d) + b T

The bias b is eliminated. For each d on a grid, R is the solution of Procrustes' problem. Each of d,
R and k is either as in use or free, and every combination gets its odds by Bayes' rule, with the
noise's level unknown. So what the motion has not yet shown stays in doubt.
"""

import math
from dataclasses import dataclass

import numpy as np

from ros2_posenet.config.self_calibration import ImuConfig
from ros2_posenet.geometry.pose import log_rotation
from ros2_posenet.util.arrays import Array, norm

DEGREE = math.pi / 180
_NEAR_S = 0.00025 * 1.4 ** np.arange(14)  # The grid is dense about the delay in use.
_STEP_S = 0.01
_SMALL_DELAY_S = 0.005  # A wrong delay is as likely to be 5 to 15 ms off as 150 to 450.
_NOISE_DEGREES = 4  # Of freedom: how firmly the spans' own variances are believed.
# Times the noise's variance. Less tells nothing.
_CLEAR_TURNING = 9.0
_CLEAR_MISS = 6.0
_ODD_SCALES = (0.2, 5.0)  # A gyro in a known unit may be set to the wrong range.
_ODD_SPAN = 25.0  # Times the usual squared miss.
_SAME, _TURNED, _MIRRORED = range(3)


@dataclass(frozen=True, eq=False)
class Alignment:
    delay_s: float  # By how much an image's stamp is later than the IMU's of the same moment.
    camera_from_imu: Array  # A rotation.
    gyro_scale: float = 1.0  # Turns a reading into rad/s. Negative for left-handed axes.


@dataclass(frozen=True, eq=False)
class Spans:
    """Turns of the camera, along its own axes. Times are in seconds, by the images' stamps."""

    start_s: Array
    end_s: Array
    turns: Array
    variances: Array


@dataclass(frozen=True, eq=False)
class GyroFit:
    best: Alignment  # If neither the delay nor the mount in use is exact.
    unturned_scale: float  # The gyro's, if the mount in use is kept.
    delay_chance: float  # That the delay in use is right.
    mount_chance: float  # Likewise.
    scale_chance: float
    delay_error: tuple[float, float]  # The RMS of that in use, and of the best, if it is not exact.
    mount_error: tuple[float, float]  # Likewise, in radians.
    odd: Array  # The spans that what is in use misses much more than the others.
    turning: bool  # Whether the camera's turning stands well out from the noise.
    at_rest: bool  # Whether neither the camera's does, nor the gyro's.
    missed: float  # The share of the turning that even the best account misses, beyond the noise.
    clearly_missed: float  # The same, beyond what a shaken gyro may miss too.
    gyro_still: bool  # Whether the gyro has felt next to none of it.


def gyro_turns(time_s: Array, gyro: Array, at_s: Array) -> Array:
    """Return the gyro's integral up to each time. Beyond its samples the readings are held."""
    seconds = np.diff(time_s)[:, None]
    sums = np.concatenate([np.zeros((1, 3)), ((gyro[1:] + gyro[:-1]) / 2 * seconds).cumsum(0)])
    slopes = np.concatenate([np.diff(gyro, axis=0) / seconds, np.zeros((1, 3))])
    index = np.maximum(time_s.searchsorted(at_s, 'right') - 1, 0)
    since = (at_s - time_s[index])[..., None]
    return sums[index] + since * (gyro[index] + slopes[index] * np.maximum(since, 0) / 2)


def fit_gyro(
    spans: Spans,
    imu: tuple[Array, Array],
    used: Alignment,
    doubt: float,
    search_s: tuple[float, float],
    config: ImuConfig,
) -> GyroFit:
    """`imu` is the gyro's times and its own readings. `doubt` is that in each part of `used`."""
    delays, delay_prior = _grid(used.delay_s, search_s, doubt)
    knots = np.array([spans.start_s, spans.end_s])[:, None] - delays[:, None]
    felt = np.subtract(*gyro_turns(*imu, knots)[::-1])  # (delays, spans, 3)
    odd, weights = _weights(spans, used.gyro_scale * felt[0] @ used.camera_from_imu.T, config)
    seconds = spans.end_s - spans.start_s
    count = len(weights)
    worth = min(config.worth / count, 1.0)
    # Weighted products over the spans, with the bias eliminated.
    pulls = weights * seconds
    kept = np.diag(weights) - np.outer(pulls, pulls) / (pulls @ seconds + config.bias_sigma**-2)
    kept *= worth
    seen2 = float((spans.turns * (kept @ spans.turns)).sum())
    felt2 = (felt * (kept @ felt)).sum((1, 2)) + 1e-30
    products = spans.turns.T @ kept @ felt  # (delays, 3, 3)
    degrees = 3 * count * worth
    turning = seen2 > _CLEAR_TURNING * degrees

    scales, scale_prior = _scales(abs(used.gyro_scale), np.sqrt(seen2 / felt2), turning, doubt)
    agreement, firmness = _rotations(products * np.sign(used.gyro_scale), used.camera_from_imu)
    scales = scales[:, None]  # From here on the axes are scale, rotation and delay.
    chi2 = np.maximum(seen2 - 2 * scales * agreement + scales**2 * felt2, 0)
    level = (_NOISE_DEGREES + chi2) / (_NOISE_DEGREES + degrees)
    log_odds = -(_NOISE_DEGREES + degrees) / 2 * np.log(level)
    narrowing = 1 + firmness * (config.mount_sigma**2 * scales / level)[..., None]
    log_odds -= np.log(narrowing).sum(-1) / 2
    log_odds[2:] -= np.log1p(seen2 / level[2:]) / 2  # What a free scale gains by being free.
    log_odds += np.log(scale_prior[:, None, None] * delay_prior)
    log_odds += np.log([[1 - doubt], [0.9 * doubt], [0.1 * doubt]])
    chances = np.exp(log_odds - log_odds.max()) + 1e-300
    chances /= chances.sum()

    by_scale, by_rotation, by_delay = (chances.sum(axes) for axes in ((1, 2), (0, 2), (0, 1)))
    others = by_delay[1:] / by_delay[1:].sum()
    mean_s = float(others @ delays[1:])
    delay_error = tuple(
        math.sqrt(others @ (delays[1:] - about) ** 2) for about in (delays[0], mean_s)
    )
    scale = 0 if by_scale[0] > config.rejected else 1 + int(by_scale[1:].argmax())
    rotation = 1 + int(by_rotation[1:].argmax())
    at = scale, rotation, int(chances[scale, rotation].argmax())
    gyro_scale = math.copysign(scales[scale, 0, at[2]], used.gyro_scale)
    turned_scale = -gyro_scale if rotation == _MIRRORED else gyro_scale
    prior = used.camera_from_imu * level[at] / (2 * config.mount_sigma**2)
    turned = _nearest_rotation(turned_scale * products[at[2]] + prior)
    spread = config.mount_sigma * math.sqrt((1 / narrowing[at]).sum())
    angle = float(norm(log_rotation(turned @ used.camera_from_imu.T)))
    if rotation == _MIRRORED:  # The mount may be as given, but then every turn is misread.
        angle = math.pi

    slight = config.least_rate**2 * worth * (pulls @ seconds)
    missed = np.sqrt(np.maximum(chi2.min() - _CLEAR_MISS * degrees - [0, slight], 0) / (seen2 + 1))
    unsteady = [norm((turns / seconds[:, None]).std(0)) for turns in (felt[0], spans.turns)]
    return GyroFit(
        Alignment(mean_s, turned, turned_scale),
        gyro_scale,
        float(by_delay[0]),
        float(by_rotation[_SAME]),
        float(by_scale[0]),
        (delay_error[0], delay_error[1]),
        (math.hypot(angle, spread), spread),
        odd,
        turning,
        at_rest=bool(
            not turning and used.gyro_scale**2 * felt2.max() < _CLEAR_TURNING * degrees + slight
        ),
        missed=float(missed[0]),
        clearly_missed=float(missed[1]),
        gyro_still=bool(unsteady[0] < _ODD_SCALES[0] * unsteady[1]),
    )


def _grid(used_s: float, search_s: tuple[float, float], doubt: float) -> tuple[Array, Array]:
    """Return the delays to try and their chances. The first is the one in use, as exact."""
    coarse = np.arange(*search_s, _STEP_S) - used_s
    offsets = np.sort(np.r_[-_NEAR_S, 0, _NEAR_S, coarse[np.abs(coarse) > _NEAR_S[-1] + 0.004]])
    density = np.gradient(offsets) / (np.abs(offsets) + _SMALL_DELAY_S)
    return used_s + np.r_[0, offsets], np.r_[1 - doubt, doubt * density / density.sum()]


def _weights(spans: Spans, expected: Array, config: ImuConfig) -> tuple[Array, Array]:
    """Return which spans are odd, and weights under which those count for little."""
    seconds = (spans.end_s - spans.start_s)[:, None]
    variances = spans.variances + (config.turn_noise * norm(spans.turns)) ** 2
    misses = spans.turns - expected
    chi2 = norm(misses - seconds * np.median(misses / seconds, 0)) ** 2 / variances
    oddness = chi2 / (_ODD_SPAN * max(float(np.median(chi2)), 3.0))
    if len(chi2) < 5:  # Too few to tell which of them is the odd one.
        oddness = 0 * oddness
    return oddness > 1, 1 / (variances * (1 + oddness**2))


def _scales(used: float, ratios: Array, turning: bool, doubt: float) -> tuple[Array, Array]:
    """Return (3, delays) scales with their chances: that in use, a known unit, and any."""
    unit = DEGREE if np.median(ratios) < math.sqrt(DEGREE) else 1.0
    free = ratios.clip(unit * _ODD_SCALES[0], unit * _ODD_SCALES[1])
    scales = np.array([np.full(len(free), used), np.full(len(free), unit), free])
    chances = np.array([1, 0.8 * doubt * (unit != used), 0.2 * doubt]) * (1, turning, turning)
    return scales, chances + 1e-100


def _rotations(products: Array, used: Array) -> tuple[Array, Array]:
    """Return how well the turns agree under the rotation in use, the best and the best mirrored.

    Also return how firmly they hold each of those about its three principal axes.
    """
    values = np.linalg.svd(products, compute_uv=False)
    values[:, 2] *= np.sign(np.linalg.det(products))
    both = np.array([values, values * (1, 1, -1)])
    agreement = np.vstack([(products * used).sum((1, 2)), both.sum(2)])
    firmness = np.maximum(both.sum(2, keepdims=True) - both, 0)
    return agreement, np.concatenate([0 * firmness[:1], firmness])


def _nearest_rotation(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    return left * (1, 1, np.linalg.det(left @ right)) @ right
