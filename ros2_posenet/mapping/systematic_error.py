"""Refuses a model whose labels leave it too uncertain to publish a pose."""

import logging

import numpy as np

from ros2_posenet.geometry.covariance import expected_error
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.localization.limits import Limits
from ros2_posenet.model.uncertainty import Sigmas, Uncertainty
from ros2_posenet.util.arrays import norm
from ros2_posenet.util.errors import DataError

log = logging.getLogger('ros2_posenet')
_DISAGREEMENT = (
    'The labels and the images disagree. Label again without --no-calibrate, which mends the '
    "lens, the delay and the camera's mount; if that was done, check the motion capture, and "
    'record a longer dive.'
)
_MOUNT = (
    "label_bags could not tell the camera's mount well. Measure vehicle_from_camera better, or "
    'record a longer dive with more turning.'
)
_SURVEY = (
    'The survey is too loose. Spread its points wider, click each in frames from further apart, '
    'and keep the origin near them; or print a larger tag. If you measured better than to a '
    'millimetre, say so with survey.sigma_m. Then label again.'
)
_LENS = (
    'The video leaves the lens in doubt. Give a calibration, or film from more angles and ranges.'
)
_UNSTEADY = (
    'The labels and the images disagree. Film more slowly, in steady light. If the sets have '
    'different surveys, label their recordings in one call, with one survey.'
)


def require_within_limits(
    uncertainty: Uncertainty, mount_sigmas: Sigmas, camera_from_valve: Pose, limits: Limits
) -> None:
    """Judge the error that every pose will have, at these poses' median distance to the valve.

    `mount_sigmas` is the part of uncertainty.camera that the labeller reported.
    """
    by_distance = norm(camera_from_valve.xyz).argsort()
    typical = camera_from_valve[by_distance[len(by_distance) // 2]]
    systematic_covariance = uncertainty.systematic_covariance(typical)
    metres, degrees = expected_error(systematic_covariance)
    size = f'{1e3 * metres:.2f} mm and {degrees:.3f} degrees at {norm(typical.xyz):.1f} m'
    if limits.allow(systematic_covariance):
        log.info(f'The labels leave an error of {size}, which every covariance includes.')
        return
    allowed = limits.max_error_m, limits.max_error_deg
    of_mount = Uncertainty(valve=(0, 0), camera=mount_sigmas).systematic_covariance(typical)
    rest = uncertainty.with_survey(None).systematic_covariance(typical)
    causes = {_MOUNT: of_mount, _DISAGREEMENT: np.abs(rest - of_mount)}
    if uncertainty.survey:
        of_survey = systematic_covariance - rest
        causes = {_SURVEY: of_survey, _LENS: of_mount, _UNSTEADY: causes[_DISAGREEMENT]}
    cause = max(causes, key=lambda cause: np.divide(expected_error(causes[cause]), allowed).max())
    raise DataError(
        f'This model would publish no pose: its labels leave an error of {size}, and the limits '
        f'are {1e3 * allowed[0]:g} mm and {allowed[1]:g} degrees. {cause} To accept such errors, '
        'raise --max-error-m and --max-error-deg, here and wherever the model runs.'
    )
