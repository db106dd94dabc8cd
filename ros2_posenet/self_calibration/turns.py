"""Fits a gyro's delay, mounting rotation and bias to the rotation that another sensor saw.

Over each short window, the integrated gyro should equal the rotation vector that was seen. For a
given delay the rotation has a closed form (Kabsch), which starts a robust fit of everything.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import least_squares

from ros2_posenet.config.inertial import TurnFitConfig
from ros2_posenet.geometry.pose import exp_rotation, nearest_rotation
from ros2_posenet.sensors.imu import GRAVITY_M_S2, ImuSamples
from ros2_posenet.util.arrays import Array, norm

DELAY = slice(0, 1)  # The columns of a fit: seconds,
ROTATION = slice(1, 4)  # radians about the gyro's axes,
BIAS = slice(4, 7)  # rad/s,
DRIFT = slice(7, 8)  # and the delay's growth, in seconds a second from the windows' mean time.
NO_GRAVITY = 'the accelerometer does not read about 9.8; it must be raw, in m/s^2'
_MEAN_NORM_PER_SIGMA = 1.6  # Of a normal vector in three dimensions.


def shows_gravity(imu: ImuSamples, config: TurnFitConfig) -> bool:
    return bool(abs(np.median(norm(imu.accel)) / GRAVITY_M_S2 - 1) < config.gravity_tolerance)


def mean_deviation(vectors: Array) -> float:
    return float(np.mean(norm(vectors - vectors.mean(0))))


def interpolate(at_s: Array, time_s: Array, values: Array) -> Array:
    """Interpolate each column of (N, K) values."""
    return np.stack([np.interp(at_s, time_s, column) for column in values.T], -1)


def sampled(bounds_s: Array, sample_s: Array, config: TurnFitConfig) -> Array:
    """Tell which of (N, 2) windows lie among the samples, and clear of their gaps."""
    steps_s = np.diff(sample_s)
    gaps = steps_s > max(config.min_gap_s, config.gap_periods * np.median(steps_s))
    widened_s = np.add(bounds_s, (-config.gap_margin_s, config.gap_margin_s))
    gaps_before = np.interp(widened_s, sample_s, np.r_[0, np.cumsum(gaps)])
    inside = (bounds_s[:, 0] >= sample_s[0]) & (bounds_s[:, 1] <= sample_s[-1])
    return np.asarray(inside & (gaps_before[:, 0] == gaps_before[:, 1]))


@dataclass(frozen=True, eq=False)
class Match:
    delay_s: float
    rotation: Array  # Takes the gyro's turns to those that were seen.
    residual_rad: float  # The mean.

    @property
    def sigma_rad(self) -> float:
        return self.residual_rad / _MEAN_NORM_PER_SIGMA


@dataclass(frozen=True, eq=False)
class Turns:
    """Rotation vectors over short windows, and the gyro that should have felt them."""

    bounds_s: Array  # (N, 2)
    seen: Array
    sample_s: Array
    gyro_integral: Array  # At `sample_s`.

    @staticmethod
    def of(
        bounds_s: Array, seen: Array, sample_s: Array, gyro: Array, config: TurnFitConfig
    ) -> Turns:
        """Keep the windows in which neither sensor has a gap."""
        turns = Turns(
            bounds_s, seen, sample_s, cumulative_trapezoid(gyro, sample_s, axis=0, initial=0)
        )
        return turns[np.isfinite(seen[:, 0]) & sampled(bounds_s, sample_s, config)]

    def __len__(self) -> int:
        return len(self.seen)

    def __getitem__(self, index: Array) -> Turns:
        return replace(self, bounds_s=self.bounds_s[index], seen=self.seen[index])

    def felt(self, delay_s: Array | float = 0.0, bias: Array | float = 0.0) -> Array:
        angles = interpolate(self.bounds_s + delay_s, self.sample_s, self.gyro_integral)
        return angles[:, 1] - angles[:, 0] - bias * np.diff(self.bounds_s)

    def match(self, delay_s: float = 0.0) -> Match:
        """Centring takes out the gyro's bias."""
        felt = self.felt(delay_s)
        felt -= felt.mean(0)
        rotation = nearest_rotation(self.seen.T @ felt)
        return Match(delay_s, rotation, mean_deviation(felt @ rotation.T - self.seen))

    def refine(
        self, match: Match, base: Array, config: TurnFitConfig, drift_prior: float = 0.0
    ) -> tuple[Array, Array]:
        """Return the fit and its covariance. The rotation is base @ Exp(x[ROTATION])."""
        rotation_prior = np.radians(config.rotation_prior_deg)
        priors = np.repeat(
            [config.delay_prior_s, rotation_prior, config.bias_prior_rad_s, drift_prior],
            [1, 3, 3, 1],
        )
        sigma_rad = max(match.sigma_rad, config.min_sigma_rad)
        since_s = self.bounds_s - self.bounds_s.mean()
        start = np.zeros(len(priors))
        start[DELAY] = match.delay_s / config.delay_prior_s

        # Of an offset from the start: SciPy's first step is only as long as its start, if tiny.
        def residuals(offset: Array) -> Array:
            x = (start + offset) * priors
            felt = self.felt(x[DELAY] + x[DRIFT] * since_s, x[BIAS])
            missed = felt @ (base @ exp_rotation(x[ROTATION])).T - self.seen
            return np.r_[missed.ravel() / sigma_rad, start + offset]

        result = least_squares(residuals, 0 * start, loss='soft_l1', f_scale=config.soft_l1_sigmas)
        covariance = np.linalg.inv(result.jac.T @ result.jac) * np.outer(priors, priors)
        return (start + result.x) * priors, covariance
