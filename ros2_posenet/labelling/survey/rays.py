"""Finds the misclicks that a point's own clicks reveal: its rays do not meet."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import chdtri

from ros2_posenet.config.survey import SurveyConfig
from ros2_posenet.labelling.survey.checks import MIN_POINTS
from ros2_posenet.labelling.survey.clicks import Clicks
from ros2_posenet.labelling.survey.errors import SurveyError, listed
from ros2_posenet.util.arrays import Array, norm, sum_by


def require_rays_to_meet(
    clicks: Clicks, tolerance_px: Array, names: list[str], config: SurveyConfig
) -> None:
    """Judge each point by its own clicks alone."""
    misfit = _ray_misfit(clicks, tolerance_px, len(names), config)
    if not (bad := np.flatnonzero(misfit > 1)).size:
        return
    for pair in combinations(bad[: config.blunders.suspects], 2):
        first, second = (clicks.frame[clicks.point == point] for point in pair)
        for frame in np.intersect1d(first, second):
            swapped = np.isin(clicks.point, pair) & (clicks.frame == frame)
            mended = replace(
                clicks, point=np.where(swapped, sum(pair) - clicks.point, clicks.point)
            )
            if _ray_misfit(mended, tolerance_px, len(names), config)[list(pair)].max() <= 1:
                twice = np.bincount(clicks.point)[list(pair)].max() == 2
                frames = np.unique(clicks.frame[np.isin(clicks.point, pair)]) if twice else [frame]
                raise SurveyError(
                    f'Points {listed(names[point] for point in pair)} are swapped in frame '
                    f'{listed(frames, "or")}. Exchange their clicks there.'
                )
    if len(bad) >= MIN_POINTS:
        raise SurveyError(
            f'Points {listed(names[point] for point in bad)} are all misclicked: their rays do not '
            'meet. Check that frames are counted from 0, that pixels are u then v as filmed, and '
            'that the survey is of this recording.'
        )
    point = int(misfit.argmax())
    own = clicks.point == point
    raise _misclicked(clicks[own], tolerance_px[own], names[point], config)


def _ray_misfit(clicks: Clicks, tolerance_px: Array, count: int, config: SurveyConfig) -> Array:
    """Return for each point its chi-square over the critical value."""
    positions, parallax = clicks.triangulate(count)
    squares = (norm(clicks.reproject(positions)[0]) / tolerance_px) ** 2
    # Noise may put a point without parallax behind the cameras.
    behind = clicks.depths(positions) <= 0
    squares[behind & (parallax[clicks.point] > np.radians(config.fit.min_parallax_deg))] = np.inf
    freedom = 2 * np.bincount(clicks.point, minlength=count) - 3
    critical = chdtri(np.maximum(freedom, 1), config.blunders.false_alarm / count)
    return np.where(freedom > 0, sum_by(clicks.point, squares, count) / critical, 0)


def _misclicked(own: Clicks, tolerance_px: Array, name: str, config: SurveyConfig) -> SurveyError:
    own = replace(own, point=0 * own.point)
    remedy = 'Click the same spot in each frame.'
    if len(own) > 2:
        others = [np.arange(len(own)) != click for click in range(len(own))]
        misfits = [_ray_misfit(own[rest], tolerance_px[rest], 1, config)[0] for rest in others]
        if misfits[click := int(np.argmin(misfits))] <= 1:
            off_px = norm(own.reproject(own[others[click]].triangulate(1)[0])[0][click])
            return SurveyError(
                f'Point {name} is misclicked in frame {own.frame[click]}, {off_px:.0f} px from '
                f'where its other clicks put it. {remedy}'
            )
    return SurveyError(
        f'Point {name} is misclicked in frame {listed(own.frame, "or")}: its rays do not meet in '
        f'front of the camera. {remedy}'
    )
