"""The valve frame of a survey by distances: an origin, the panel's plane, and a direction in it."""

import numpy as np

from ros2_posenet.config.survey import SpreadConfig
from ros2_posenet.geometry.covariance import similarity_covariance_in
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.labelling.sfm.scene import Scene
from ros2_posenet.labelling.survey.checks import require_spread
from ros2_posenet.labelling.survey.errors import SurveyError, listed
from ros2_posenet.labelling.survey.fit import Fit
from ros2_posenet.mapping.alignment import Similarity
from ros2_posenet.sensors.survey import Axes, Survey
from ros2_posenet.util.arrays import Array, norm, unit

_NUDGE_M = 1e-6


def with_axes(
    fit: Fit, survey: Survey, scene: Scene, config: SpreadConfig
) -> tuple[Similarity, Array, list[str]]:
    """Return valve_from_map, its covariance and notes, for a fit that has only scaled the map."""
    axes = survey.axes or Axes()
    number = survey.names.index
    origin = number(axes.origin or survey.names[0])
    panel_names = list(axes.panel or survey.names)
    panel = [number(name) for name in panel_names]
    require_spread(fit.points[panel], panel_names, survey.sigma_m, config)
    cameras = fit.valve_from_map.of_cameras(scene.camera_from_map[scene.located])
    # The panel's front is the side from which its points were clicked.
    inward = fit.valve_from_map.pose.rotate(fit.given.clicks.directions.mean(0))
    line = axes.right or axes.down

    def valve_from_scaled(points: Array) -> Pose:
        normal = np.linalg.svd(points[panel] - points[panel].mean(0))[2][2]
        x = normal * np.sign(normal @ inward)
        if line:
            along = unit(points[number(line[1])] - points[number(line[0])])
        else:
            along = cameras.rotation[:, 1].mean(0)
        across = np.cross(along, x)
        if norm(across) < config.min_direction:
            what = f'The line through {listed(line)}' if line else 'The way the camera was held'
            raise SurveyError(
                f"{what} tells no direction in the panel's plane. Name two points that lie side "
                'by side on the panel as survey.axes.right.'
            )
        y = unit(np.cross(x, across) if axes.right else across)
        return Pose(np.c_[x, y, np.cross(x, y)], points[origin]).inverse()

    pose = valve_from_scaled(fit.points)
    nudges = _NUDGE_M * np.eye(fit.points.size).reshape(-1, *fit.points.shape)
    changes = Pose.stack([valve_from_scaled(fit.points + nudge) for nudge in nudges]).minus(pose)
    changes[:, :3] -= np.cross(changes[:, 3:], pose.xyz)  # Now about the valve frame's origin.
    jacobian = np.zeros((7, len(fit.covariance)))
    jacobian[:6, 7:] = changes.T / _NUDGE_M
    jacobian[6, 6] = 1
    offset = Pose(np.eye(3), np.array(survey.points[origin].xyz or (0.0, 0.0, 0.0)))
    covariance = similarity_covariance_in(offset, jacobian @ fit.covariance @ jacobian.T)

    notes = []
    if not line:
        notes.append('Down is as the camera was usually held. survey.axes.right would fix it.')
    on_panel = pose.apply(fit.points[panel])
    if (relief_m := np.ptp(on_panel[:, 0])) > config.flat_share * np.ptp(on_panel, axis=0).max():
        notes.append(
            f'Points {listed(panel_names)} are {1e3 * relief_m:.0f} mm from lying in one plane, '
            'which may tilt x. Name those that lie flat on the panel as survey.axes.panel.'
        )
    return Similarity(1.0, offset @ pose) @ fit.valve_from_map, covariance, notes
