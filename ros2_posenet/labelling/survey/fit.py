"""One least-squares fit of a similarity S, and of the points P in the map, to a whole survey.

The residuals, each over its sigma, are project(P) - click, S P - xyz, and |S P - S P'| - distance.
A click fixes its point well across its ray and badly along it, which this weighs rightly. A step
of S is a shift, a turn and a scaling about the points' centre, so a far origin does no harm.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ros2_posenet.config.survey import PointFitConfig
from ros2_posenet.geometry.covariance import point_jacobians, similarity_covariance_in
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.survey.clicks import Clicks
from ros2_posenet.mapping.alignment import Similarity, similarity_between
from ros2_posenet.util.arrays import Array, norm, unit

_SIMILARITY = 7  # The first columns. Three for each point follow.


@dataclass(frozen=True, eq=False)
class Measurements:
    """Residuals are in this order too: two for each click, three for each xyz, then the lengths."""

    clicks: Clicks
    sigma_px: Array  # For each click.
    xyz: Array  # (N, 3); NaN where a point was not measured.
    sigma_m: Array  # (N,)
    pairs: Array = field(default_factory=lambda: np.empty((0, 2), int))
    lengths_m: Array = field(default_factory=lambda: np.empty(0))
    length_sigma_m: Array = field(default_factory=lambda: np.empty(0))

    @property
    def measured(self) -> Array:
        return np.flatnonzero(np.isfinite(self.xyz[:, 0]))

    def widened(self, of_clicks: float, of_lengths: float) -> Measurements:
        return replace(
            self,
            sigma_px=of_clicks * self.sigma_px,
            sigma_m=of_lengths * self.sigma_m,
            length_sigma_m=of_lengths * self.length_sigma_m,
        )


@dataclass(frozen=True, eq=False)
class Fit:
    given: Measurements
    valve_from_map: Similarity
    positions: Array  # Of the points, in the map frame.

    @cached_property
    def points(self) -> Array:
        """In the valve frame."""
        return self.valve_from_map.of_points(self.positions)

    @cached_property
    def centre(self) -> Array:
        return self.points.mean(0)

    @cached_property
    def _linearised(self) -> tuple[Array, Array]:
        given = self.given
        points = self.points
        count = len(points)
        # Each point's own step is in metres along the valve frame's axes.
        of_points = np.zeros((count, 3, _SIMILARITY + 3 * count))
        of_points[:, :, _SIMILARITY:] = np.eye(3 * count).reshape(count, 3, -1)
        pixels, by_position = given.clicks.reproject(self.positions)
        to_map = self.valve_from_map.pose.rotation.T / self.valve_from_map.scale
        of_pixels = by_position @ to_map @ of_points[given.clicks.point]

        of_points[:, :, :_SIMILARITY] = point_jacobians(points - self.centre)
        first, second = given.pairs.T
        lines = points[first] - points[second]
        of_lengths = unit(lines)[:, None] @ (of_points[first] - of_points[second])

        known = given.measured
        residual = np.r_[pixels.ravel(), (points - given.xyz)[known].ravel()]
        residual = np.r_[residual, norm(lines) - given.lengths_m]
        blocks = of_pixels, of_points[known], of_lengths
        jacobian = np.concatenate([block.reshape(-1, of_points.shape[2]) for block in blocks])
        sigma = np.r_[given.sigma_px.repeat(2), given.sigma_m[known].repeat(3)]
        sigma = np.r_[sigma, given.length_sigma_m]
        return residual / sigma, jacobian / sigma[:, None]

    @property
    def residual(self) -> Array:
        """In sigmas."""
        return self._linearised[0]

    @property
    def jacobian(self) -> Array:
        return self._linearised[1]

    @property
    def chi2(self) -> float:
        return float(self.residual @ self.residual)

    @cached_property
    def covariance(self) -> Array:
        """Of all steps. It is empty along what nothing observes, as the frame is by lengths."""
        return np.linalg.pinv(self.jacobian.T @ self.jacobian, 1e-13, hermitian=True)

    @cached_property
    def gain(self) -> Array:
        """The least-squares step is -gain @ residual."""
        return self.covariance @ self.jacobian.T

    def residual_covariance(self, rows: Array) -> Array:
        """Return (G, K, K) for (G, K) rows. The trace is their share of the degrees of freedom."""
        return np.eye(rows.shape[1]) - self.jacobian[rows] @ self.gain.T[rows].mT

    @cached_property
    def redundancy(self) -> Array:
        """For each residual, from 0 to 1: how far the others check it."""
        return 1 - (self.jacobian * self.gain.T).sum(1)

    @property
    def of_clicks(self) -> Array:
        """A mask of the residuals."""
        return np.arange(len(self.residual)) < 2 * len(self.given.clicks)

    @property
    def similarity_covariance(self) -> Array:
        """7x7, about the valve frame's origin."""
        about_centre = self.covariance[:_SIMILARITY, :_SIMILARITY]
        return similarity_covariance_in(Pose(np.eye(3), self.centre), about_centre)

    def solved(self, config: PointFitConfig) -> Fit:
        """Gauss-Newton. A step that would raise the cost, as after a blunder, is halved."""
        fit = self
        share = 1.0
        for _ in range(config.max_steps):
            trial = fit._stepped(-share * fit.gain @ fit.residual)
            if abs(fit.chi2 - trial.chi2) < config.converged_chi2:
                break
            fit, share = (trial, 1.0) if trial.chi2 < fit.chi2 else (fit, share / 2)
        return fit

    def _stepped(self, step: Array) -> Fit:
        similarity = self.valve_from_map
        moved = self.points + step[_SIMILARITY:].reshape(-1, 3)
        change = Similarity.about(self.centre, step[:_SIMILARITY])
        return Fit(self.given, change @ similarity, similarity.inverse().of_points(moved))

    def widened(self, config: PointFitConfig) -> Fit:
        """Refit, with the sigmas of clicks and of lengths raised to what the residuals show."""
        fit = self
        factors = np.ones(2)
        for _ in range(config.widening_rounds):
            kinds = fit.of_clicks, ~fit.of_clicks
            freedom = np.array([fit.redundancy[kind].sum() for kind in kinds])
            chi2 = np.array([np.sum(fit.residual[kind] ** 2) for kind in kinds])
            shown = np.sqrt(chi2 / np.maximum(freedom, config.min_redundancy))
            factors = np.maximum(factors * shown, 1)
            fit = replace(fit, given=self.given.widened(*factors)).solved(config)
        return fit


def fit_survey(given: Measurements, config: PointFitConfig) -> Fit:
    """Three measured points must have parallax; or with none measured, all of them."""
    positions, parallax = given.clicks.triangulate(len(given.xyz))
    known = given.measured
    if not len(known):
        first, second = given.pairs.T
        scale = np.median(given.lengths_m / norm(positions[first] - positions[second]))
        return Fit(given, Similarity(float(scale), Pose.identity()), positions).solved(config)
    sound = known[parallax[known] > np.radians(config.min_parallax_deg)]
    start = similarity_between(positions[sound], given.xyz[sound])
    positions[known] = start.inverse().of_points(given.xyz[known])
    return Fit(given, start, positions).solved(config)
