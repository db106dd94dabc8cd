"""Squares the valve frame to a flat panel, which the map knows far better than a survey does.

Clicks tell depth worst, so a survey's largest error is a tilt. But x is by definition the panel's
normal, and hundreds of mapped points give that. It enters as one Kalman update.
"""

from dataclasses import replace

import numpy as np

from ros2_posenet.config.survey import SurveyConfig
from ros2_posenet.geometry.covariance import point_jacobians
from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.labelling.survey.errors import SurveyError, listed
from ros2_posenet.labelling.survey.placement import Placement
from ros2_posenet.labelling.survey.planes import largest_plane
from ros2_posenet.mapping.alignment import Similarity
from ros2_posenet.util.arrays import norm

_X = np.array([1.0, 0, 0])
_TILT = slice(4, 6)  # The turns about y and z.


def squared_to_panel(placement: Placement, scene: Scene, config: SurveyConfig) -> Placement:
    """Return it unchanged, unless a plane around the survey is normal to x within its error."""
    rules = config.squaring
    centre = placement.centre
    range_m = float(norm(placement.typical_pose(scene).apply(centre)))
    points = placement.valve_from_map.of_points(scene.points)
    surveyed_m = max(float(norm(point.found - centre)) for point in placement.points)
    points = points[norm(points - centre) < max(surveyed_m, rules.reach * range_m)]
    plane = largest_plane(points, config.planes.tolerance * range_m, config.planes)
    if not plane or plane.inliers.mean() < rules.min_share:
        return placement
    turn = np.cross(plane.normal * np.sign(plane.normal[0]), _X)[1:]
    tilt_deg = np.degrees(np.arctan2(norm(turn), abs(plane.normal[0])))
    if tilt_deg > rules.max_tilt_deg:
        return placement

    # Neighbours err alike, and a panel is never quite flat, so few of its points count.
    of_fit = plane.spread[2] / plane.spread[1] / np.sqrt(rules.independent_points)
    prior = placement.covariance
    innovation = prior[_TILT, _TILT] + np.eye(2) * (np.radians(rules.sigma_deg) ** 2 + of_fit**2)
    chi2 = turn @ np.linalg.solve(innovation, turn)
    tilted = f'the flat surface around them is {tilt_deg:.1f} degrees from square to x'
    if placement.widening > rules.rough_widening:
        if chi2 > rules.rough_gate_chi2:
            raise SurveyError(
                f'One of the points {listed(each.name for each in placement.points)} is misclicked '
                f'or mismeasured: they fit each other badly, and {tilted}. Click each in a third '
                'frame, and check their x. If the panel is tilted, set square_to_panel: false.'
            )
    elif chi2 > rules.gate_chi2:
        note = f"By the survey's points, {tilted}. If it should be square, check them."
        return replace(placement, notes=[*placement.notes, note])

    gain = np.linalg.solve(innovation, prior[_TILT]).T
    step = gain @ turn
    # If the panel is not square after all, the step is itself the error.
    covariance = prior - gain @ prior[_TILT] + rules.doubt * np.outer(step, step)
    change = Similarity.about(centre, np.r_[point_jacobians(centre) @ step, step[3:]])
    return replace(
        placement,
        valve_from_map=change @ placement.valve_from_map,
        covariance=covariance,
        source=f"{placement.source} and the panel's plane",
        points=[replace(each, found=change.of_points(each.found)) for each in placement.points],
    )
