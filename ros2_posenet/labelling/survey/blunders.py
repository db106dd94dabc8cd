"""Tests a survey against itself, as geodesy's data snooping does, and names what is wrong."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import chdtri

from ros2_posenet.config.survey import BlunderConfig, SurveyConfig
from ros2_posenet.labelling.survey.checks import MIN_POINTS
from ros2_posenet.labelling.survey.errors import SurveyError, listed, numbered
from ros2_posenet.labelling.survey.fit import Fit, Measurements, fit_survey
from ros2_posenet.util.arrays import Array, norm, sum_by

_MIRROR = (1, -1, 1)  # Any other differs from it by a rotation.
_AXES = 'x is into the panel, y to the right and z down, as seen from the front'


def misfit_of(fit: Fit, config: BlunderConfig) -> float:
    """Return the largest of the tests' statistics, each over its critical value."""
    if (fit.given.clicks.depths(fit.positions) <= 0).any():
        return np.inf
    rows = np.arange(len(fit.residual))
    lengths = rows[~fit.of_clicks]
    places = lengths[: 3 * len(fit.given.measured)]
    groups = [rows[fit.of_clicks].reshape(-1, 2), places.reshape(-1, 3), lengths.reshape(-1, 1)]
    false_alarm = config.false_alarm / sum(map(len, groups))
    freedom = max(fit.redundancy.sum(), 1)
    ratios = [fit.chi2 / chdtri(freedom, config.false_alarm)]
    for group in filter(len, groups):
        checked, axes = np.linalg.eigh(fit.residual_covariance(group))
        weight = axes / np.maximum(checked, config.min_redundancy)[:, None] @ axes.mT
        # By how much the chi-square would fall without each observation.
        fall = np.einsum('gi,gij,gj->g', fit.residual[group], weight, fit.residual[group])
        worst = fall.argmax()
        variance = _variance_without(fit, group[worst], weight[worst], config)
        ratios.append(fall[worst] / variance / chdtri(group.shape[1], false_alarm))
    return float(max(ratios))


def _variance_without(fit: Fit, rows: Array, weight: Array, config: BlunderConfig) -> float:
    """A careful survey shows a smaller blunder than a sloppy one. Its noisier kind decides."""
    shared = -fit.jacobian @ fit.gain[:, rows]
    shared[rows] += np.eye(len(rows))
    residual = fit.residual - shared @ weight @ fit.residual[rows]
    redundancy = fit.redundancy - (shared @ weight * shared).sum(1)
    variance = max(
        np.sum(residual[kind] ** 2) / max(redundancy[kind].sum(), config.min_redundancy)
        for kind in (fit.of_clicks, ~fit.of_clicks)
    )
    return float(np.clip(config.quiet_margin * variance, config.least_variance, 1))


class Snooper:
    """`given` has tolerances for its sigmas. `cameras` are the located ones' places in the map."""

    def __init__(
        self, given: Measurements, names: list[str], cameras: Array, config: SurveyConfig
    ) -> None:
        self._given = given
        self._names = names
        self._cameras = cameras
        self._config = config
        self._rules = config.blunders
        self._fit = fit_survey(given, config.fit)

    def require_agreement(self) -> None:
        if len(self._given.measured):
            self._require_handedness()
        if misfit_of(self._fit, self._rules) > 1:
            raise self._swapped() or self._one_wrong() or self._unexplained()

    def _refit(self, **changes: object) -> Fit | None:
        """Return the fit with these changes to the measurements, if it passes the tests."""
        given = replace(self._given, **changes)  # type: ignore[arg-type]
        parallax = given.clicks.triangulate(len(given.xyz))[1][given.measured]
        sound = np.sum(parallax > np.radians(self._config.fit.min_parallax_deg))
        if len(self._given.measured) and sound < MIN_POINTS:
            return None
        fit = fit_survey(given, self._config.fit)
        return fit if misfit_of(fit, self._rules) <= 1 else None

    def _behind(self, fit: Fit) -> bool:
        """Tell whether the points' plane faces along x, with the cameras on its far side."""
        points = fit.points[fit.given.measured]
        normal = np.linalg.svd(points - points.mean(0), full_matrices=False)[2][2]
        if abs(normal[0]) < np.cos(np.radians(self._rules.behind_deg)):
            return False
        side = (fit.valve_from_map.of_points(self._cameras) - points.mean(0)) @ normal * normal[0]
        return bool(np.mean(side > 0) >= self._rules.behind_share)

    def _require_handedness(self) -> None:
        """Points in a plane fit their mirror image exactly, but as seen from behind."""
        if not (mirrored := self._refit(xyz=self._given.xyz * _MIRROR)):
            return
        better = self._fit.chi2 - mirrored.chi2
        if better > self._rules.mirror_chi2:
            raise SurveyError(
                "The survey's points are mirrored: they fit the images only with one axis "
                f'reversed, or two exchanged. Check their xyz: {_AXES}.'
            )
        if better > -self._rules.mirror_chi2 and self._behind(self._fit):
            raise SurveyError(
                "The survey's points are mirrored: they put the camera behind the panel. Check "
                f'their xyz: {_AXES}. If x is meant to point at the camera, add a point well off '
                'their plane.'
            )

    def _suspects(self) -> Array:
        """Return the measured points that fit worst."""
        given = self._given
        known = given.measured
        squares = self._fit.residual**2
        of_clicks = squares[self._fit.of_clicks].reshape(-1, 2).sum(1)
        of_places = squares[~self._fit.of_clicks][: 3 * len(known)].reshape(-1, 3).sum(1)
        total = sum_by(given.clicks.point, of_clicks, len(given.xyz))[known] + of_places
        return np.sort(known[np.argsort(-total)[: self._rules.suspects]])

    def _swapped(self) -> SurveyError | None:
        fits = {}
        for pair in combinations(self._suspects(), 2):
            xyz = self._given.xyz.copy()
            xyz[list(pair)] = xyz[list(pair[::-1])]
            if (fit := self._refit(xyz=xyz)) and not self._behind(fit):
                fits[pair] = fit.chi2
        if not fits:
            return None
        pairs = [listed(self._names[point] for point in pair) for pair in self._best(fits)]
        return SurveyError(
            f'Points {", or ".join(pairs)} are swapped: each is clicked at the xyz of the other. '
            'Exchange their xyz.'
        )

    def _best[K](self, chi2: dict[K, float]) -> list[K]:
        limit = min(chi2.values()) + self._rules.rival_chi2
        return [key for key in sorted(chi2, key=chi2.__getitem__) if chi2[key] <= limit]

    def _one_wrong(self) -> SurveyError | None:
        """Leave out each suspect's xyz, and each of the worst distances."""
        given = self._given
        causes = {}
        for point in self._suspects():
            others = np.arange(len(given.xyz)) != point
            if fit := self._refit(xyz=np.where(others[:, None], given.xyz, np.nan)):
                causes[self._misplaced(point, fit)] = fit.chi2
        lengths = np.abs(self._fit.residual[len(self._fit.residual) - len(given.pairs) :])
        for pair in np.argsort(-lengths)[: self._rules.suspects]:
            rest = np.arange(len(lengths)) != pair
            if (rest.any() or len(given.measured)) and (
                fit := self._refit(
                    pairs=given.pairs[rest],
                    lengths_m=given.lengths_m[rest],
                    length_sigma_m=given.length_sigma_m[rest],
                )
            ):
                ends = given.pairs[pair]
                found_m = norm(np.subtract(*fit.points[ends]))
                between = listed(self._names[point] for point in ends)
                cause = f'the distance between {between} is {found_m:.3f} m by the clicks, not'
                causes[f'{cause} {given.lengths_m[pair]:g} m'] = fit.chi2
        if not causes:
            return None
        return SurveyError(
            f'The survey is misclicked or mismeasured: {"; or ".join(self._best(causes))}. '
            'Check the clicks, and measure again, in metres.'
        )

    def _misplaced(self, point: int, without: Fit) -> str:
        clicks = self._given.clicks
        frames = clicks.frame[clicks.point == point]
        start = f'the clicks in {numbered("frame", frames)} put point {self._names[point]}'
        if len(frames) < 2:
            return f'{start} away from its xyz'
        off_m = norm(without.points[point] - self._given.xyz[point])
        place = (without.points[point].round(3) + 0.0).tolist()
        return f'{start} at {place}, {1e3 * off_m:.0f} mm from its xyz'

    def _unexplained(self) -> SurveyError:
        given = self._given
        involved = np.union1d(given.measured, given.pairs)
        return SurveyError(
            f'Points {listed(self._names[point] for point in involved)} are misclicked or '
            'mismeasured: their clicks and their measurements give different shapes, and no single '
            'one explains it. Check each, in metres. More points help to tell which is wrong. '
            'If they are only rough, say so with survey.sigma_m or sigma_px.'
        )
