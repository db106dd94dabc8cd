"""All that can be refused before the slow reconstruction."""

from collections import Counter

import numpy as np
import trimesh
from scipy.spatial.distance import pdist, squareform

from ros2_posenet.config.survey import DEFAULT_SURVEY, PlausibleConfig, SpreadConfig, SurveyConfig
from ros2_posenet.data.mesh import load_mesh
from ros2_posenet.labelling.survey.errors import SurveyError, listed, numbered
from ros2_posenet.labelling.survey.tag_detection import dictionary_of
from ros2_posenet.sensors.survey import METRES_PER_UNIT, Mesh, Survey, Tag
from ros2_posenet.util.arrays import Array

MIN_POINTS = 3
IN_METRES = 'which looks like millimetres or centimetres. Give metres.'


def check_survey(
    survey: Survey, frame_count: int, size: tuple[int, int], config: SurveyConfig = DEFAULT_SURVEY
) -> None:
    """Raise a PoseNetError unless the survey is whole. `size` is the width and height as filmed."""
    _check_names(survey)
    _check_clicks(survey, frame_count, size)
    measured = [number for number, point in enumerate(survey.points) if point.xyz]
    if survey.tag:
        if survey.mesh or survey.distances or survey.axes or measured:
            raise SurveyError(
                'The survey has a tag and also a mesh, axes or measured points. Keep one of them.'
            )
        _check_tag(survey.tag, config)
    elif len(measured) >= MIN_POINTS:
        if survey.axes:
            raise SurveyError("The points' xyz fix the valve frame. Leave out survey.axes.")
        _check_places(survey, measured, config)
    elif survey.mesh:
        if survey.distances or survey.axes or measured:
            raise SurveyError(
                f'A mesh starts from {MIN_POINTS} or more points with xyz, or from none. '
                'Give those, and leave out distances and axes.'
            )
    elif survey.distances:
        _check_axes(survey, measured)
    else:
        raise SurveyError(
            f'The survey has {len(measured)} points with xyz; {MIN_POINTS} or more are needed, not '
            'in a line. Add points, or give distances between them, a tag or a mesh.'
        )
    if survey.mesh:
        read_mesh(survey.mesh, config.plausible)
    for distance in survey.distances:
        if distance.metres > config.plausible.max_span_m:
            raise SurveyError(
                f'The distance between {listed(distance.between)} is {distance.metres:g} m, '
                + IN_METRES
            )


def read_mesh(given: Mesh, config: PlausibleConfig) -> trimesh.Trimesh:
    """Return it in the valve frame, in metres."""
    mesh = load_mesh(given.file).apply_scale(METRES_PER_UNIT[given.unit])
    smallest, largest = config.mesh_sizes_m
    if not smallest <= (size_m := float(mesh.extents.max())) <= largest:
        raise SurveyError(
            f'{given.file} would be {size_m:.3g} m across; {smallest:g} to {largest:g} m is '
            'plausible. Give its unit of length as survey.mesh.unit, such as mm.'
        )
    if (offset_m := max(map(abs, given.xyz))) > config.max_span_m:
        raise SurveyError(f'survey.mesh.xyz has {offset_m:g} m, {IN_METRES}')
    mesh.vertices = given.pose.apply(mesh.vertices)
    return mesh


def _check_names(survey: Survey) -> None:
    names = survey.names
    for name, count in Counter(names).items():
        if count > 1:
            raise SurveyError(f'{count} points of the survey are called {name}. Rename one.')
    groups: list[tuple[str, ...]] = [distance.between for distance in survey.distances]
    if axes := survey.axes:
        groups += [group for group in (axes.panel, axes.right, axes.down) if group]
        groups += [(axes.origin,)] if axes.origin else []
    for group in groups:
        if unknown := [name for name in group if name not in names]:
            raise SurveyError(
                f'The survey has no point {unknown[0]}. Add it, or name one of {listed(names)}.'
            )
        if len(set(group)) < len(group):
            raise SurveyError(f'The survey lists a point twice in {list(group)}. Name another.')


def _check_clicks(survey: Survey, frame_count: int, size: tuple[int, int]) -> None:
    for name, point in zip(survey.names, survey.points, strict=True):
        for frame, (u, v) in point.pixels.items():
            if not 0 <= frame < frame_count:
                raise SurveyError(
                    f'Point {name} is clicked in frame {frame}, which does not exist: the frames '
                    f'are 0 to {frame_count - 1}. Check that the survey is of this recording.'
                )
            if not (-0.5 <= u <= size[0] - 0.5 and -0.5 <= v <= size[1] - 0.5):
                raise SurveyError(
                    f'Point {name} is clicked at [{u:g}, {v:g}] in frame {frame}, outside the '
                    f'{size[0]}x{size[1]} image. Give pixels as filmed: u rightward, then v down.'
                )


def _check_places(survey: Survey, measured: list[int], config: SurveyConfig) -> None:
    names = [survey.names[number] for number in measured]
    points = [survey.points[number] for number in measured]
    xyz = np.array([point.xyz for point in points])
    far = np.abs(xyz - np.median(xyz, 0)).max(1) > config.plausible.max_span_m / 2
    if far.any():
        raise SurveyError(
            f'The xyz of {numbered("point", np.array(names)[far])} would spread the survey over '
            f'{np.ptp(xyz, axis=0).max():.0f} m, {IN_METRES}'
        )
    if len(same := np.argwhere(np.triu(squareform(pdist(xyz)) == 0, 1))):
        raise SurveyError(
            f'Points {listed(names[n] for n in same[0])} have the same xyz. Correct one, or make '
            'them one point.'
        )
    require_spread(xyz, names, survey.sigma_m, config.spread)
    twice = [len(point.pixels) >= 2 for point in points]
    if sum(twice) < MIN_POINTS:
        once = [name for name, enough in zip(names, twice, strict=True) if not enough]
        raise SurveyError(
            f'{MIN_POINTS} points must each be clicked in two frames or more, from different '
            f'places. Click {numbered("point", once)} in more frames.'
        )


def in_a_line(xyz: Array, sigma_m: float, config: SpreadConfig) -> bool:
    length, width = np.linalg.svdvals(xyz - xyz.mean(0))[:2]
    loose = sigma_m > np.radians(config.line_deg) * width
    return bool(width <= length * (config.narrow_share if loose else config.line_share))


def require_spread(xyz: Array, names: list[str], sigma_m: float, config: SpreadConfig) -> None:
    if in_a_line(xyz, sigma_m, config):
        raise SurveyError(
            f'Points {listed(names)} lie in a line, so the turn about it is unknown. '
            'Add a point well to the side of that line.'
        )


def _check_axes(survey: Survey, measured: list[int]) -> None:
    axes = survey.axes
    origin = (axes and axes.origin) or survey.names[0]
    if others := [survey.names[n] for n in measured if survey.names[n] != origin]:
        raise SurveyError(
            f'With distances, only the origin, point {origin}, may have an xyz. Leave it out of '
            f'{numbered("point", others)}, or give it for {MIN_POINTS} points or more.'
        )
    if (count := len((axes and axes.panel) or survey.points)) < MIN_POINTS:
        raise SurveyError(
            f"The survey has {count} points in the panel's plane; {MIN_POINTS} or more are needed, "
            'not in a line. Add points.'
        )
    for name, point in zip(survey.names, survey.points, strict=True):
        if len(point.pixels) < 2:
            raise SurveyError(
                f'Point {name} must be clicked in two frames or more, from different places. '
                'Click it again, or remove it.'
            )


def _check_tag(tag: Tag, config: SurveyConfig) -> None:
    smallest, largest = config.plausible.tag_sizes_m
    if tag.size_m < smallest:
        raise SurveyError(f'A tag of {tag.size_m:g} m is too small. Give its side in metres.')
    lengths = {
        'size_m': (tag.size_m, largest),
        'paper_m': (max(tag.paper_m or (0,)), config.tag.paper_sizes * largest),
        'xyz': (max(map(abs, tag.xyz)), config.plausible.ranges_m[1]),
    }
    for key, (length, limit) in lengths.items():
        if length > limit:
            raise SurveyError(f'survey.tag.{key} has {length:g} m, {IN_METRES}')
    if tag.paper_m and min(tag.paper_m) < tag.size_m:
        raise SurveyError("survey.tag.paper_m is less than size_m. Give the whole sheet's size.")
    count = len(dictionary_of(tag).bytesList)
    if tag.id is not None and tag.id >= count:
        raise SurveyError(
            f'The family {tag.family} has no tag {tag.id}: its ids are 0 to {count - 1}. '
            'Correct the id or the family.'
        )
