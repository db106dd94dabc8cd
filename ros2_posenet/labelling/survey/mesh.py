"""Places the map by a CAD mesh, from rough clicks or from a search."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from ros2_posenet.config.mapping import DEFAULT_MAPPING
from ros2_posenet.config.survey import MeshChoiceConfig, SurveyConfig
from ros2_posenet.geometry.covariance import point_jacobians
from ros2_posenet.geometry.pose import log_rotation
from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.labelling.survey.checks import read_mesh
from ros2_posenet.labelling.survey.errors import SurveyError
from ros2_posenet.labelling.survey.mesh_fit import MeshFit, MeshFitter
from ros2_posenet.labelling.survey.mesh_search import search_mesh
from ros2_posenet.labelling.survey.placement import Placement
from ros2_posenet.labelling.survey.plausibility import looseness, require_metres
from ros2_posenet.labelling.survey.points import place_by_points
from ros2_posenet.mapping.alignment import Similarity
from ros2_posenet.mapping.mesh_edges import MeshEdges
from ros2_posenet.mapping.views import Views, farthest_first
from ros2_posenet.sensors.survey import Survey
from ros2_posenet.util.arrays import Array, norm

_ADD_CLICKS = 'Or add three clicked points with their xyz to the survey; rough ones will do.'
_BY_RULER = 'Or leave out the mesh, and add clicked points that were measured with a ruler.'


def place_by_mesh(
    survey: Survey, scene: Scene, grey: Callable[[int], Array], config: SurveyConfig
) -> Placement:
    assert survey.mesh
    rules = config.mesh_choice
    name = survey.mesh.file.name
    edges = MeshEdges(read_mesh(survey.mesh, config.plausible), DEFAULT_MAPPING.mesh)
    rough = None
    if any(point.xyz for point in survey.points):
        lenient = config.model_copy(update={'spread': rules.rough_spread})
        rough = place_by_points(_roughened(survey, scene, rules), scene, lenient)
    views = _views(scene, grey, rough, rules)
    starts = _around(rough, rules) if rough else search_mesh(edges, views, scene.points, config)
    fitter = MeshFitter(edges, views, scene.points, config.mesh_fit)
    fits = [fitter.fit(start) for start in starts]
    if rough:
        fits = [fit for fit in fits if _chi2(fit.valve_from_map, rough) < rules.clicks_chi2]
    remedy = _BY_RULER if rough else _ADD_CLICKS
    best = _best(fits, name, remedy, rules)

    valve_from_map = best.valve_from_map
    agreeing = best.edge_points[best.agrees]
    centre = np.median(agreeing, 0)
    ranges = norm(views.camera_from_valve.apply(valve_from_map.inverse().of_points(centre)))
    require_metres(valve_from_map, ranges, config.plausible)
    covariance = np.linalg.inv(best.information + rules.least_information * np.eye(7))
    if _is_loose(covariance, agreeing, rules):
        raise SurveyError(
            f'What the video shows of {name} leaves it free to slide, turn or grow. Film more of '
            f'its corners and fittings. {_BY_RULER}'
        )
    # The real thing differs from its drawing, as if it were measured at a few spots.
    jacobians = point_jacobians(agreeing)
    as_built = np.linalg.inv(rules.built_points * np.mean(jacobians.mT @ jacobians, 0))
    change = valve_from_map @ (rough or best).valve_from_map.inverse()
    clicked = rough.points if rough else []
    return Placement(
        valve_from_map=valve_from_map,
        covariance=covariance + survey.sigma_m**2 * as_built,
        source=f'{name}, with {best.share:.0%} of its edges and {best.on_surface} mapped points',
        centre=centre,
        points=[replace(each, found=change.of_points(each.found)) for each in clicked],
    )


def _roughened(survey: Survey, scene: Scene, config: MeshChoiceConfig) -> Survey:
    sigma_px = survey.sigma_px or config.rough_sigma_px * scene.camera.working_reduction
    sigma_m = max(survey.sigma_m, config.rough_sigma_m)
    return survey.model_copy(update={'sigma_m': sigma_m, 'sigma_px': sigma_px})


def _views(
    scene: Scene, grey: Callable[[int], Array], rough: Placement | None, config: MeshChoiceConfig
) -> Views:
    """Return a few frames from all sides, in the map frame. They show any clicks."""
    frames = scene.located
    poses = scene.camera_from_map[frames]
    if rough:
        seen = poses.apply(rough.valve_from_map.inverse().of_points(rough.centre))
        shown = scene.camera.contains(scene.camera.project(seen))
        frames = frames[shown] if shown.any() else frames
    else:  # The camera mostly looks at the panel, so the other frames are outliers.
        forward = poses.rotation[:, 2]
        ahead = forward @ forward.mean(0)
        frames = frames[ahead >= np.quantile(ahead, config.averted_share)]
    poses = scene.camera_from_map[frames]
    frames = frames[farthest_first(np.c_[poses.inverse().xyz, poses.rotation[:, 2]], config.views)]
    return Views(
        cache(lambda view: grey(int(frames[view]))),
        [scene.camera.working()] * len(frames),
        scene.camera_from_map[frames],
        frames.astype(float),
        scene.twists[frames],
    )


def _around(rough: Placement, config: MeshChoiceConfig) -> list[Similarity]:
    """Return the clicks' own placement, and others that they allow."""
    rng = np.random.default_rng(0)
    steps = rng.multivariate_normal(np.zeros(7), rough.covariance, config.starts - 1)
    steps[:, :3] = steps @ point_jacobians(rough.centre).T
    moved = [Similarity.about(rough.centre, step) @ rough.valve_from_map for step in steps]
    return [rough.valve_from_map, *moved]


def _chi2(valve_from_map: Similarity, rough: Placement) -> float:
    change = valve_from_map @ rough.valve_from_map.inverse()
    turn = log_rotation(change.pose.rotation)
    error = np.r_[np.zeros(3), turn, change.scale - 1]
    shift = change.of_points(rough.centre) - rough.centre
    error[:3] = shift - point_jacobians(rough.centre) @ error
    return float(error @ np.linalg.solve(rough.covariance, error))


def _best(fits: list[MeshFit], name: str, remedy: str, config: MeshChoiceConfig) -> MeshFit:
    def evidence(fit: MeshFit) -> float:
        return float(np.sum(fit.agrees - config.chance_share))

    best = max(fits, key=evidence, default=None)
    if not best or not _matches(best, config):
        raise SurveyError(
            f'{name} was not found in the video: at best {best.share if best else 0:.0%} of its '
            'edges match. Check that it shows what was filmed, and that its xyz and rpy_deg put it '
            f'in the valve frame, with x into the panel and z down. {remedy}'
        )
    points = best.edge_points[best.agrees]
    in_map = best.valve_from_map.inverse().of_points(points)
    size_m = np.median(norm(points - points.mean(0)))
    for rival in fits:
        apart_m = np.median(norm(rival.valve_from_map.of_points(in_map) - points))
        if apart_m > config.distinct * size_m and evidence(rival) > config.rival_share * evidence(
            best
        ):
            raise SurveyError(
                f'{name} fits the video about as well in two places, {1e3 * apart_m:.0f} mm '
                f'apart. Film more of it. {remedy}'
            )
    return best


def _matches(fit: MeshFit, config: MeshChoiceConfig) -> bool:
    """The innermost edges must match by themselves too, and so must those of the most relief.

    Another panel may have the same outline, and a painted square passes for a box's face.
    """
    if fit.agrees.sum() < config.min_edge_points or fit.on_surface < config.min_surface_points:
        return False
    offsets = fit.edge_points - np.median(fit.edge_points[fit.agrees], 0)
    count = int(config.part_share * len(offsets))
    central = fit.agrees[norm(offsets).argsort()[:count]].mean()
    in_relief = fit.agrees[np.abs(offsets[:, 0]).argsort()[-count:]].mean()
    return bool(
        min(fit.share, central) >= config.min_share and in_relief >= config.min_relief_share
    )


def _is_loose(covariance: Array, points: Array, config: MeshChoiceConfig) -> bool:
    degrees, of_scale = looseness(covariance)
    jacobian = point_jacobians(points.mean(0))
    error_m = np.sqrt(np.trace(jacobian @ covariance @ jacobian.T))
    of_place = error_m / np.median(norm(points - points.mean(0)))
    return bool(degrees > config.max_error_deg or max(of_scale, of_place) > config.max_error_share)
