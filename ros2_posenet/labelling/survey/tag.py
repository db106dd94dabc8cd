"""Places the map by a printed tag, whose four corners are fitted as measured points."""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtri

from ros2_posenet.config.survey import SurveyConfig, TagConfig
from ros2_posenet.geometry.covariance import similarity_covariance_in
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.labelling.survey.clicks import Clicks
from ros2_posenet.labelling.survey.errors import SurveyError
from ros2_posenet.labelling.survey.fit import Measurements, fit_survey
from ros2_posenet.labelling.survey.placement import Placement, point_residuals
from ros2_posenet.labelling.survey.plausibility import require_metres, require_tight
from ros2_posenet.labelling.survey.points import with_pose_noise
from ros2_posenet.labelling.survey.tag_detection import CORNERS, UNIT_SQUARE, find_tag
from ros2_posenet.mapping.alignment import Similarity
from ros2_posenet.sensors.survey import Survey, Tag
from ros2_posenet.sensors.surveyed import Sheet
from ros2_posenet.util.arrays import Array, norm

_SHAPE_FREEDOM = 5  # Twelve coordinates, less a similarity.
_FILM_AGAIN = 'Film it from nearer, while moving sideways and up and down, or print it larger.'


def place_by_tag(
    survey: Survey, scene: Scene, grey: Callable[[int], Array], config: SurveyConfig
) -> Placement:
    tag = survey.tag
    assert tag
    rules = config.tag
    number, corners = find_tag(tag, scene, grey, rules)
    reduction = scene.camera.working_reduction
    clicks = _agreeing(scene, corners, number, rules)
    found, parallax = clicks.triangulate(len(CORNERS))
    if (parallax_deg := np.degrees(parallax.min())) <= config.fit.min_parallax_deg:
        raise SurveyError(
            f'Too little parallax: tag {number} is seen from only {parallax_deg:.1f} degrees '
            f'apart. {_FILM_AGAIN}'
        )

    in_tag = np.c_[np.zeros(len(CORNERS)), tag.size_m * (UNIT_SQUARE - 0.5)]
    sigma_px = np.full(len(clicks), with_pose_noise(rules.sigma_px * reduction, scene))
    sigma_m = np.full(len(CORNERS), rules.shape_sigma * tag.size_m)
    given = Measurements(clicks, sigma_px, in_tag, sigma_m)
    fit = fit_survey(given, config.fit)
    depths = clicks.depths(fit.positions)
    require_metres(fit.valve_from_map, depths, config.plausible)
    # What the rays cost by themselves, and what it adds to make them meet in a square.
    of_rays = np.sum((norm(clicks.reproject(found)[0]) / sigma_px) ** 2)
    noise = max(1, of_rays / (2 * len(clicks) - found.size))
    tolerant = fit_survey(given.widened(1, rules.shape_tolerance / rules.shape_sigma), config.fit)
    if tolerant.chi2 - of_rays > noise * chdtri(_SHAPE_FREEDOM, config.blunders.false_alarm):
        off_m = norm(tolerant.valve_from_map.of_points(found) - in_tag).max()
        raise SurveyError(
            f'Tag {number} is not a flat square in the video: a corner is {1e3 * off_m:.1f} mm '
            'off. Print it without stretching, and glue it to something stiff. If it is flat, the '
            'map is bent: film while moving further sideways and up and down.'
        )
    widening = max(noise, (fit.chi2 - of_rays) / _SHAPE_FREEDOM)
    _require_upright(tag, fit.valve_from_map.of_cameras(clicks.camera_from_map), rules)

    side_px = scene.camera.focal * tag.size_m / (fit.valve_from_map.scale * np.median(depths))
    of_size = np.hypot(tag.size_sigma_m / tag.size_m, rules.bias_px * reduction / side_px)
    of_mounting = np.r_[np.repeat([survey.sigma_m, np.radians(tag.sigma_deg)], 3), of_size]
    covariance = widening * fit.similarity_covariance + np.diag(of_mounting**2)
    require_tight(
        covariance, f'Tag {number} is too small in the video. {_FILM_AGAIN}', config.spread
    )

    valve_from_map = Similarity(1.0, tag.pose) @ fit.valve_from_map
    found = valve_from_map.of_points(found)
    paper_m = tag.paper_m or (rules.paper_sizes * tag.size_m,) * 2
    return Placement(
        valve_from_map=valve_from_map,
        covariance=similarity_covariance_in(tag.pose, covariance),
        source=f'tag {number} in {len(clicks) // len(CORNERS)} frames',
        centre=tag.pose.xyz,
        points=point_residuals(CORNERS, found, tag.pose.apply(in_tag), clicks, valve_from_map),
        unmapped=(Sheet(xyz=tag.xyz, xyzw=tag.xyzw, rpy_deg=tag.rpy_deg, size_m=paper_m),),
    )


def _agreeing(scene: Scene, corners: dict[int, Array], number: int, config: TagConfig) -> Clicks:
    """Drop the worst frame until all agree, as where a hand or a fish hid a corner."""
    by_corner = [{frame: quad[n] for frame, quad in corners.items()} for n in range(len(CORNERS))]
    clicks = Clicks.of(scene, by_corner)
    if len(corners) < config.min_frames:
        raise SurveyError(f'Tag {number} is too blurred, or partly hidden. {_FILM_AGAIN}')
    fewest = max(config.min_frames, config.min_inlier_share * len(corners))
    while len(clicks) >= len(CORNERS) * fewest:
        errors_px = norm(clicks.reproject(clicks.triangulate(len(CORNERS))[0])[0])
        if errors_px.max() <= config.max_error_px * scene.camera.working_reduction:
            return clicks
        clicks = clicks[clicks.frame != clicks.frame[errors_px.argmax()]]
    raise SurveyError(
        f'Tag {number} moves against the scene between frames {min(corners)} and {max(corners)}. '
        'Fix it to the panel, and film again.'
    )


def _require_upright(tag: Tag, camera_from_tag: Pose, config: TagConfig) -> None:
    """Few can tell a tag's top by looking, and a wrong guess would turn the valve frame."""
    if tag.rpy_deg or tag.xyzw:
        return
    _, right, down = camera_from_tag.rotation[:, 1].mean(0)  # The camera's down.
    if abs(roll_deg := np.degrees(np.arctan2(right, down))) > config.max_roll_deg:
        quarters_deg = 90 * round(roll_deg / 90)
        raise SurveyError(
            f'The tag is turned by about {quarters_deg} degrees in the video, but is given as '
            f'upright. If it is the tag that is turned, give it rpy_deg: [{quarters_deg}, 0, 0]; '
            'if it is the camera, rpy_deg: [0, 0, 0].'
        )
