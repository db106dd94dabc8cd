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

from ros2_posenet.config.self_calibration import GyroFitConfig, ImuConfig
from ros2_posenet.geometry.pose import log_rotation, nearest_rotation
from ros2_posenet.geometry.robust import cauchy_weights
from ros2_posenet.util.arrays import Array, norm

DEGREE = math.pi / 180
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
    outliers: Array  # The spans that what is in use misses much more than the others.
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


@dataclass(frozen=True, eq=False)
class _Sums:
    """Weighted sums of products over the spans, with the bias eliminated."""

    camera2: float  # s . s
    gyro2: Array  # (delays,): f . f
    products: Array  # (delays, 3, 3): s f'
    degrees: float  # Of freedom.
    slight: float  # What a miss of config.least_rate would add to the chi-square.


@dataclass(frozen=True, eq=False)
class _Posterior:
    """The axes are scale, rotation and delay. The first of each is that in use."""

    chances: Array
    chi2: Array
    noise_level: Array  # Times the claimed variance.
    narrowing: Array  # Of the mount's variance about each of three axes.


def fit_gyro(
    spans: Spans,
    imu: tuple[Array, Array],
    used: Alignment,
    doubt: float,
    search_s: tuple[float, float],
    config: ImuConfig,
) -> GyroFit:
    """`imu` is the gyro's times and its own readings. `doubt` is that in each part of `used`."""
    delays, delay_prior = _grid(used.delay_s, search_s, doubt, config.fit)
    knots = np.array([spans.start_s, spans.end_s])[:, None] - delays[:, None]
    at_start, at_end = gyro_turns(*imu, knots)
    felt = at_end - at_start  # (delays, spans, 3)
    outliers, weights = _weights(spans, used.gyro_scale * felt[0] @ used.camera_from_imu.T, config)
    sums = _sum_up(spans, felt, weights, config)
    clear_turning = config.fit.clear_turning * sums.degrees
    turning = sums.camera2 > clear_turning
    scales, scale_prior = _scales(abs(used.gyro_scale), sums, turning, doubt, config.fit)
    mirrored = config.fit.mirrored_share
    rotation_prior = np.array([1 - doubt, (1 - mirrored) * doubt, mirrored * doubt])
    prior = scale_prior[:, None, None] * rotation_prior[:, None] * delay_prior
    posterior = _posterior(sums, used, scales, prior, config)

    by_scale = posterior.chances.sum((1, 2))
    by_rotation = posterior.chances.sum((0, 2))
    by_delay = posterior.chances.sum((0, 1))
    delay_s, delay_error = _delay_if_inexact(delays, by_delay)
    scale = 0 if by_scale[0] > config.rejected else 1 + int(by_scale[1:].argmax())
    rotation = 1 + int(by_rotation[1:].argmax())
    delay = int(posterior.chances[scale, rotation].argmax())
    best = scale, rotation, delay
    gyro_scale = math.copysign(scales[scale, delay], used.gyro_scale)
    turned_scale = -gyro_scale if rotation == _MIRRORED else gyro_scale
    mount_prior = used.camera_from_imu * posterior.noise_level[best] / (2 * config.mount_sigma**2)
    turned = nearest_rotation(turned_scale * sums.products[delay] + mount_prior)
    mount_sigma = config.mount_sigma * math.sqrt((1 / posterior.narrowing[best]).sum())
    angle = float(norm(log_rotation(turned @ used.camera_from_imu.T)))
    if rotation == _MIRRORED:  # The mount may be as given, but then every turn is misread.
        angle = math.pi

    unexplained = posterior.chi2.min() - config.fit.clear_miss * sums.degrees
    gyro_turning = used.gyro_scale**2 * sums.gyro2.max() >= clear_turning + sums.slight
    seconds = (spans.end_s - spans.start_s)[:, None]
    gyro_variation = norm((felt[0] / seconds).std(0))
    camera_variation = norm((spans.turns / seconds).std(0))
    return GyroFit(
        best=Alignment(delay_s, turned, turned_scale),
        unturned_scale=gyro_scale,
        delay_chance=float(by_delay[0]),
        mount_chance=float(by_rotation[_SAME]),
        scale_chance=float(by_scale[0]),
        delay_error=delay_error,
        mount_error=(math.hypot(angle, mount_sigma), mount_sigma),
        outliers=outliers,
        turning=turning,
        at_rest=not (turning or gyro_turning),
        missed=math.sqrt(max(unexplained, 0) / (sums.camera2 + 1)),
        clearly_missed=math.sqrt(max(unexplained - sums.slight, 0) / (sums.camera2 + 1)),
        gyro_still=bool(gyro_variation < config.fit.free_scales[0] * camera_variation),
    )


def _grid(
    used_s: float, search_s: tuple[float, float], doubt: float, config: GyroFitConfig
) -> tuple[Array, Array]:
    """Return the delays to try and their chances. The first is the one in use, as exact."""
    first_s, ratio, count = config.near_delays_s
    near = first_s * ratio ** np.arange(count)
    far = np.arange(*search_s, config.delay_step_s) - used_s
    far = far[np.abs(far) > near[-1] + 0.4 * config.delay_step_s]
    offsets = np.sort(np.r_[-near, 0, near, far])
    density = np.gradient(offsets) / (np.abs(offsets) + config.small_delay_s)
    return used_s + np.r_[0, offsets], np.r_[1 - doubt, doubt * density / density.sum()]


def _weights(spans: Spans, expected: Array, config: ImuConfig) -> tuple[Array, Array]:
    """Return which spans are outliers, and weights under which those count for little."""
    seconds = (spans.end_s - spans.start_s)[:, None]
    variances = spans.variances + (config.turn_noise * norm(spans.turns)) ** 2
    if len(variances) < config.fit.min_spans_for_outliers:
        return np.zeros(len(variances), bool), 1 / variances
    residuals = spans.turns - expected
    bias = np.median(residuals / seconds, 0)
    chi2 = norm(residuals - seconds * bias) ** 2 / variances
    limit = config.fit.outlier_ratio * max(float(np.median(chi2)), residuals.shape[1])
    return chi2 > limit, cauchy_weights(chi2**2, limit**2) / variances


def _sum_up(spans: Spans, felt: Array, weights: Array, config: ImuConfig) -> _Sums:
    seconds = spans.end_s - spans.start_s
    tempering = min(config.effective_spans / len(weights), 1.0)
    by_bias = weights * seconds
    bias_information = by_bias @ seconds
    # The Schur complement of the bias.
    eliminated = np.outer(by_bias, by_bias) / (bias_information + config.bias_sigma**-2)
    metric = tempering * (np.diag(weights) - eliminated)
    return _Sums(
        camera2=float((spans.turns * (metric @ spans.turns)).sum()),
        gyro2=(felt * (metric @ felt)).sum((1, 2)) + 1e-30,
        products=spans.turns.T @ metric @ felt,
        degrees=3 * len(weights) * tempering,
        slight=config.least_rate**2 * tempering * bias_information,
    )


def _scales(
    used: float, sums: _Sums, turning: bool, doubt: float, config: GyroFitConfig
) -> tuple[Array, Array]:
    """Return (3, delays) scales with their chances: that in use, a known unit, and any."""
    ratios = np.sqrt(sums.camera2 / sums.gyro2)
    unit = DEGREE if np.median(ratios) < math.sqrt(DEGREE) else 1.0
    free = ratios.clip(unit * config.free_scales[0], unit * config.free_scales[1])
    scales = np.array([np.full(len(free), used), np.full(len(free), unit), free])
    of_unit = (1 - config.free_scale_share) * doubt if turning and unit != used else 0
    of_free = config.free_scale_share * doubt if turning else 0
    return scales, np.array([1, of_unit, of_free]) + 1e-100


def _posterior(
    sums: _Sums, used: Alignment, scales: Array, prior: Array, config: ImuConfig
) -> _Posterior:
    """The likelihood is Student's t. A free rotation or scale pays its Occam factor."""
    agreement, firmness = _rotations(sums.products * np.sign(used.gyro_scale), used.camera_from_imu)
    scales = scales[:, None]
    chi2 = np.maximum(sums.camera2 - 2 * scales * agreement + scales**2 * sums.gyro2, 0)
    degrees = config.fit.noise_degrees + sums.degrees
    noise_level = (config.fit.noise_degrees + chi2) / degrees
    narrowing = 1 + firmness * (config.mount_sigma**2 * scales / noise_level)[..., None]
    log_odds = np.log(prior) - degrees / 2 * np.log(noise_level)
    log_odds -= np.log(narrowing).sum(-1) / 2
    log_odds[2:] -= np.log1p(sums.camera2 / noise_level[2:]) / 2
    chances = np.exp(log_odds - log_odds.max()) + 1e-300
    return _Posterior(chances / chances.sum(), chi2, noise_level, narrowing)


def _delay_if_inexact(delays: Array, chances: Array) -> tuple[float, tuple[float, float]]:
    """Return the mean of the other delays, and their RMS about that in use and about the mean."""
    others = delays[1:]
    weights = chances[1:] / chances[1:].sum()
    mean_s = float(weights @ others)
    about_used = math.sqrt(weights @ (others - delays[0]) ** 2)
    about_mean = math.sqrt(weights @ (others - mean_s) ** 2)
    return mean_s, (about_used, about_mean)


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
