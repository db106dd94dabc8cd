"""What any placement must pass, whatever it came from."""

import numpy as np

from ros2_posenet.config.survey import PlausibleConfig, SpreadConfig
from ros2_posenet.labelling.survey.checks import IN_METRES
from ros2_posenet.labelling.survey.errors import SurveyError
from ros2_posenet.mapping.alignment import Similarity
from ros2_posenet.util.arrays import Array


def require_metres(valve_from_map: Similarity, depths: Array, config: PlausibleConfig) -> None:
    """`depths` are those of what was surveyed, in the map's unit."""
    range_m = valve_from_map.scale * float(np.median(depths))
    start = f"The survey's lengths put the camera {range_m:.3g} m from what was measured,"
    nearest_m, farthest_m = config.ranges_m
    if range_m > farthest_m:
        raise SurveyError(f'{start} {IN_METRES}')
    if range_m < nearest_m:
        raise SurveyError(f'{start} which is too near. Check their unit, and give metres.')


def looseness(covariance: Array) -> tuple[float, float]:
    """Return a similarity's RMS turn in degrees, and the sigma of its scale as a share."""
    variances = covariance.diagonal()
    return float(np.degrees(np.sqrt(variances[3:6].sum()))), float(np.sqrt(variances[6]))


def require_tight(covariance: Array, remedy: str, config: SpreadConfig) -> None:
    degrees, share = looseness(covariance)
    if not (degrees <= config.max_error_deg and share <= config.max_scale_sigma):
        raise SurveyError(
            f'The survey fixes the valve frame to only {degrees:.1f} degrees, and the scale to '
            f'{share:.1%}. {remedy}'
        )
