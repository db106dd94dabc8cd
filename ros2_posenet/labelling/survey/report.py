"""The survey's residuals and uncertainty, for the labelling report and for the terminal."""

from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.labelling.survey.placement import Placement, PointResidual
from ros2_posenet.reporting.page import Report
from ros2_posenet.util.arrays import norm


def survey_lines(placement: Placement, scene: Scene) -> list[str]:
    """Return what the terminal shows, the placement's notes included."""
    return [*_summary(placement, scene), *placement.notes]


def add_survey(report: Report, placement: Placement, scene: Scene) -> None:
    report.heading('The survey')
    report.text(' '.join(_summary(placement, scene)))
    for note in placement.notes:
        report.warning(note)
    if placement.points:
        titles = ['Point', 'Found at (m)', 'From its xyz (mm)', 'Frames', 'Worst click (px)', 'In']
        report.table([titles, *map(_point_row, placement.points)])
    if placement.distances:
        rows = [
            [' to '.join(each.between), f'{1e3 * each.measured_m:.1f}', f'{1e3 * each.found_m:.1f}']
            for each in placement.distances
        ]
        report.table([['Distance', 'Measured (mm)', 'Found (mm)'], *rows])


def _point_row(point: PointResidual) -> list[object]:
    frame, error_px = max(point.errors_px.items(), key=lambda click: click[1])
    return [
        point.name,
        ', '.join(f'{metres + 0.0:.4f}' for metres in point.found.round(4)),
        '' if point.error_m is None else f'{1e3 * point.error_m:.1f}',
        len(point.errors_px),
        f'{error_px:.1f}',
        f'frame {frame}',
    ]


def _summary(placement: Placement, scene: Scene) -> list[str]:
    pose = placement.typical_pose(scene)
    metres, degrees = placement.expected_error(pose)
    lines = [
        f'Placed by {placement.source}, to {1e3 * metres:.1f} mm and {degrees:.2f} degrees at '
        f'{norm(pose.xyz):.1f} m, and the scale to {placement.scale_sigma:.2%}. '
        "Every pose's covariance will include that."
    ]
    errors_m = {each.name: each.error_m for each in placement.points if each.error_m is not None}
    if errors_m:
        name = max(errors_m, key=errors_m.__getitem__)
        lines.append(f'The largest residual is {1e3 * errors_m[name]:.1f} mm, at point {name}.')
    return lines
