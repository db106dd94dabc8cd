"""The part of the labelling report that shows a reconstruction: path, points, survey and gaps."""

import numpy as np

from ros2_posenet.labelling.survey.report import add_survey, survey_lines
from ros2_posenet.labelling.surveyed import PlacedScene
from ros2_posenet.labelling.viewpoints import Viewpoints, what_to_film
from ros2_posenet.reporting.page import Report, new_figure, plain_label
from ros2_posenet.util.arrays import evenly_spaced, norm

_MAX_DOTS = 5000
_SHOWN_RANGES = 1.5  # Points further from the centre would shrink the panel to a speck.
_UPRIGHT = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])  # To right, into the panel, and up.


def _advice(placed: PlacedScene) -> str:
    poses = placed.camera_from_valve[placed.scene.located]
    if missing := what_to_film(Viewpoints.of(poses, placed.placement.centre)):
        return f'If the vehicle will work there, also film the panel {"; ".join(missing)}.'
    return 'The panel was filmed from all sides, from near and from far.'


def scene_lines(placed: PlacedScene) -> list[str]:
    """Return what the terminal shows."""
    return [*survey_lines(placed.placement, placed.scene), _advice(placed)]


def add_scene(report: Report, placed: PlacedScene) -> None:
    report.heading('What to film next')
    report.text(_advice(placed))
    _draw(report, placed)
    add_survey(report, placed.placement, placed.scene)


def _draw(report: Report, placed: PlacedScene) -> None:
    centre = placed.placement.centre
    path = placed.camera_from_valve.inverse().xyz  # NaN breaks the line where frames are missing.
    reach_m = _SHOWN_RANGES * np.nanmedian(norm(path - centre))
    points = placed.points[norm(placed.points - centre) < reach_m]
    path = path[evenly_spaced(len(path), _MAX_DOTS)]
    points = points[evenly_spaced(len(points), _MAX_DOTS)]

    figure, (unused, front) = new_figure(1, 2, 4.8)
    unused.remove()
    space = figure.add_subplot(1, 2, 1, projection='3d')
    space.plot(*(points @ _UPRIGHT.T).T, '.', markersize=1.5, color='0.35', label='points')
    space.plot(*(path @ _UPRIGHT.T).T, linewidth=0.8, label='camera')
    space.plot(0, 0, 0, 'o', color='tab:orange', label='origin')
    space.set(title='In 3D', xlabel='y (m)', ylabel='x (m)', zlabel='-z (m)')
    space.set_aspect('equal')
    space.set_box_aspect(space.get_box_aspect(), zoom=0.85)  # Leaves room for the labels.
    space.locator_params(nbins=4)
    space.legend(loc='upper left')

    dots = front.scatter(points[:, 1], points[:, 2], 3, points[:, 0])
    figure.colorbar(dots, label='x, into the panel (m)')
    front.plot(0, 0, 'o', color='tab:orange')
    for point in placed.placement.points:
        front.plot(*point.found[1:], '+', color='tab:red', markersize=10)
        front.annotate(plain_label(point.name), point.found[1:], (4, 4), textcoords='offset points')
    front.set(title='The points, from the front', xlabel='y (m)', ylabel='z (m)')
    front.set_aspect('equal', 'datalim')
    front.invert_yaxis()
    report.heading('The path and the map')
    report.figure(figure, "The camera's path and the map's points, with the survey's in red")
