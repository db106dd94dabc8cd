"""A pilot's survey: four bolts, measured with a ruler and clicked in a few frames."""

import numpy as np

from ros2_posenet.mapping.views import farthest_first
from ros2_posenet.sensors.survey import Survey, SurveyPoint
from ros2_posenet.sim.overlay import BAND_SHARE
from ros2_posenet.sim.render import Renderer, make_path
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.arrays import Array, norm, unit
from ros2_posenet.util.errors import ConfigError

RULER_SIGMA_M = 0.0005  # On each axis, as is the click's.
CLICK_SIGMA_PX = 0.5
_CLICKS = 4  # For each point.


def choose_frames(rays: Array, count: int = _CLICKS) -> Array:
    """Return which of (N, 3) rays to a point to click along: near ones, far apart in direction."""
    near = np.argsort(norm(rays), stable=True)[: max(len(rays) // 2, count)]
    return np.sort(near[farthest_first(unit(rays[near]), count)])


def survey_point(
    name: str, xyz: Array, pixels: Array, centres: Array, rng: np.random.Generator
) -> SurveyPoint:
    """Measure and click a point, given its pixel or NaN in each frame, and the camera's place."""
    seen = np.flatnonzero(np.isfinite(pixels[:, 0]))
    if len(seen) < _CLICKS:
        raise ConfigError(
            f'The {name} is hardly ever in view, so it cannot be clicked. '
            'Raise --seconds or --farthest-m, or choose another --seed.'
        )
    frames = seen[choose_frames(xyz - centres[seen])]
    clicked = rng.normal(pixels[frames], CLICK_SIGMA_PX).round(2)
    return SurveyPoint(
        name=name,
        xyz=rng.normal(xyz, RULER_SIGMA_M).round(5).tolist(),
        pixels=dict(zip(frames.tolist(), clicked.tolist(), strict=True)),
    )


def survey_bolts(settings: DiveSettings, frame_s: Array) -> Survey:
    renderer = Renderer(settings)
    margin = BAND_SHARE * renderer.camera.height
    centres = make_path(settings).valve_from_camera(frame_s).xyz
    rng = np.random.default_rng([settings.seed, 8])
    points = []
    for part in renderer.parts:
        if part.surveyed_as:
            head = np.r_[part.mesh.bounds[0, 0], part.mesh.bounds.mean(0)[1:]]
            pixels = renderer.pixels_of(head, frame_s)
            pixels[~renderer.camera.contains(pixels, margin)] = np.nan
            points.append(survey_point(part.surveyed_as, head, pixels, centres, rng))
    return Survey(points=tuple(points))
