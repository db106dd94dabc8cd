"""Places the map by clicked points, with their measured places or the distances between them."""

from dataclasses import replace

import numpy as np

from ros2_posenet.config.survey import SurveyConfig
from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.labelling.survey.axes import with_axes
from ros2_posenet.labelling.survey.blunders import Snooper
from ros2_posenet.labelling.survey.checks import MIN_POINTS, in_a_line
from ros2_posenet.labelling.survey.clicks import Clicks
from ros2_posenet.labelling.survey.errors import SurveyError, listed, located_stretches, numbered
from ros2_posenet.labelling.survey.fit import Fit, Measurements, fit_survey
from ros2_posenet.labelling.survey.placement import DistanceResidual, Placement, point_residuals
from ros2_posenet.labelling.survey.plausibility import require_metres, require_tight
from ros2_posenet.labelling.survey.rays import require_rays_to_meet
from ros2_posenet.sensors.survey import Survey
from ros2_posenet.util.arrays import Array, norm


def place_by_points(survey: Survey, scene: Scene, config: SurveyConfig) -> Placement:
    by_xyz = sum(point.xyz is not None for point in survey.points) >= MIN_POINTS
    clicks = Clicks.of(scene, [point.pixels for point in survey.points])
    stated_px = survey.sigma_px or config.fit.sigma_px * scene.camera.working_reduction
    tolerance_px = max(
        config.blunders.tolerance_sigmas * stated_px,
        config.blunders.min_tolerance_px * scene.camera.working_reduction,
    )
    blurred_px = np.full(len(clicks), with_pose_noise(tolerance_px, scene))
    require_rays_to_meet(clicks, blurred_px, survey.names, config)

    survey, notes = _usable(survey, scene, clicks, by_xyz, config)
    given = _measurements(survey, scene, with_pose_noise(stated_px, scene), by_xyz)
    fit = fit_survey(given, config.fit)
    tolerances = _with_tolerances(fit, with_pose_noise(tolerance_px, scene), scene, config)
    cameras = scene.camera_from_map[scene.located].inverse().xyz
    Snooper(tolerances, survey.names, cameras, config).require_agreement()
    fit = fit.widened(config.fit)
    require_metres(fit.valve_from_map, given.clicks.depths(fit.positions), config.plausible)

    widened = fit.given
    widening = max(widened.sigma_px[0] / given.sigma_px[0], widened.sigma_m[0] / given.sigma_m[0])
    notes += _notes_on(given, widening)
    if by_xyz:
        valve_from_map = fit.valve_from_map
        covariance = fit.similarity_covariance
        source = f'{len(given.measured)} measured points'
    else:
        valve_from_map, covariance, of_axes = with_axes(fit, survey, scene, config.spread)
        notes += of_axes
        source = f'{len(survey.points)} points and their distances'
    require_tight(covariance, _remedy(fit, survey.names, config), config.spread)

    # The residuals are those of the clicks alone, which the user can check one by one.
    found, parallax = given.clicks.triangulate(len(survey.points))
    alone = parallax > np.radians(config.fit.min_parallax_deg)
    found = valve_from_map.of_points(np.where(alone[:, None], found, fit.positions))
    lengths_m = norm(found[given.pairs[:, 0]] - found[given.pairs[:, 1]])
    return Placement(
        valve_from_map=valve_from_map,
        covariance=covariance,
        source=source,
        centre=found.mean(0),
        points=point_residuals(survey.names, found, given.xyz, given.clicks, valve_from_map),
        distances=[
            DistanceResidual(distance.between, float(length_m), distance.metres)
            for distance, length_m in zip(survey.distances, lengths_m, strict=True)
        ],
        widening=float(widening),
        notes=notes,
    )


def with_pose_noise(sigma_px: float, scene: Scene) -> float:
    """The map's unit is about the range, so both of a pose's sigmas are angles."""
    return float(np.hypot(sigma_px, scene.camera.focal * np.hypot(*scene.pose_sigmas)))


def _usable(
    survey: Survey, scene: Scene, clicks: Clicks, by_xyz: bool, config: SurveyConfig
) -> tuple[Survey, list[str]]:
    """Return the survey without the points that tell nothing, and notes on what was left out."""
    count = len(survey.points)
    names = np.array(survey.names)
    parallax_deg = np.degrees(clicks.triangulate(count)[1])
    sound = parallax_deg > config.fit.min_parallax_deg
    clicked = np.bincount(clicks.point, minlength=count)
    measured = np.array([by_xyz and point.xyz is not None for point in survey.points])
    usable = sound | (measured & (clicked > 0))
    lost = [sorted(set(point.pixels) - set(clicks.frame.tolist())) for point in survey.points]

    lacking = ~usable
    if by_xyz:
        lacking &= np.isin(names, [name for each in survey.distances for name in each.between])
        xyz = np.array([survey.points[n].xyz for n in np.flatnonzero(measured & sound)])
        if len(xyz) < MIN_POINTS or in_a_line(xyz, survey.sigma_m, config.spread):
            lacking |= measured & ~sound
    for point in np.flatnonzero(lacking):
        if lost[point]:
            raise SurveyError(
                f'Point {names[point]} is clicked in {numbered("frame", lost[point])}, which could '
                'not be located: the video may break into unrelated pieces. Click it in the frames '
                f'that were: {located_stretches(scene)}.'
            )
    if lacking.any():
        raise SurveyError(
            f'Too little parallax for {numbered("point", names[lacking])}: the clicks are '
            f'from only {parallax_deg[lacking].max():.1f} degrees apart. Click in frames that '
            'were filmed from further apart, such as from the far left and the far right.'
        )

    notes = [
        f'Ignored the clicks on point {name} in {numbered("frame", frames)}, which got no pose.'
        for name, frames in zip(names, lost, strict=True)
        if frames
    ]
    if not usable.all():
        notes.append(f'Ignored {numbered("point", names[~usable])}: too few clicks, or too alike.')
    points = [
        point.model_copy(update={'name': name})
        for name, point, keep in zip(survey.names, survey.points, usable, strict=True)
        if keep
    ]
    return survey.model_copy(update={'points': tuple(points)}), notes


def _measurements(survey: Survey, scene: Scene, sigma_px: float, by_xyz: bool) -> Measurements:
    clicks = Clicks.of(scene, [point.pixels for point in survey.points])
    pairs = [[survey.names.index(name) for name in each.between] for each in survey.distances]
    return Measurements(
        clicks,
        np.full(len(clicks), sigma_px),
        np.array([(by_xyz and point.xyz) or (np.nan,) * 3 for point in survey.points]),
        np.array([point.sigma_m or survey.sigma_m for point in survey.points]),
        np.array(pairs, int).reshape(-1, 2),
        np.array([distance.metres for distance in survey.distances]),
        np.array([distance.sigma_m or survey.sigma_m for distance in survey.distances]),
    )


def _with_tolerances(
    fit: Fit, tolerance_px: float, scene: Scene, config: SurveyConfig
) -> Measurements:
    rules = config.blunders
    given = fit.given
    # The median, so that one point in millimetres does not widen its own tolerance.
    places = given.xyz[given.measured]
    size_m = np.median(norm(places - np.median(places, 0)) if len(places) else given.lengths_m)
    bent_m = size_m * np.hypot(rules.distortion, rules.tolerance_sigmas * scene.lens_sigmas[0])

    def tolerance(sigma_m: Array) -> Array:
        return np.hypot(np.maximum(rules.tolerance_sigmas * sigma_m, rules.min_tolerance_m), bent_m)

    return replace(
        given,
        sigma_px=np.full(len(given.clicks), tolerance_px),
        sigma_m=tolerance(given.sigma_m),
        length_sigma_m=tolerance(given.length_sigma_m),
    )


def _notes_on(stated: Measurements, widening: float) -> list[str]:
    notes = []
    if round(widening) > 1:
        notes.append(
            f"The survey's residuals are {widening:.1f} times its sigmas, and its uncertainty was "
            'widened by that. Check the point with the largest.'
        )
    if len(stated.measured) == MIN_POINTS:
        notes.append('Three points cannot show every wrong xyz. A fourth would check them.')
    if not len(stated.measured) and len(stated.pairs) == 1:
        notes.append('Nothing checks the one distance. Measure a second.')
    return notes


def _remedy(fit: Fit, names: list[str], config: SurveyConfig) -> str:
    """Say what would most tighten the turn and the scale."""
    variance = np.sum(fit.gain[3:7] ** 2, 0)
    if variance[fit.of_clicks].sum() > config.spread.clicks_share * variance.sum():
        return (
            f'The clicks on points {listed(names)} have too little parallax, or lie too close '
            'together. Click in frames that were filmed from nearer, and from further apart.'
        )
    return f'Points {listed(names)} lie too close together, or nearly in a line. Spread them wider.'
