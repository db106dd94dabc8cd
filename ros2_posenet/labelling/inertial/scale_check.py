"""Holds the survey's scale against the accelerometer's."""

import math

from ros2_posenet.config.inertial import InertialConfig
from ros2_posenet.labelling.inertial.accelerometer import Scale
from ros2_posenet.util.errors import ConfigError

_UNITS_M = {'millimetres': 0.001, 'centimetres': 0.01, 'inches': 0.0254, 'feet': 0.3048}


def check_scale(scale: Scale, name: str, config: InertialConfig) -> list[str]:
    """Refuse a survey that the IMU clearly contradicts. Return a note on a doubtful one."""
    nearest = min(max(1.0, scale.value), scale.if_poses_noisy)
    sigmas = abs(math.log(nearest)) / scale.chance
    said = (
        f"The accelerometer finds the survey's lengths {1 / scale.value:.3g} "
        f'(+- {scale.sigma / scale.value**2:.2g}) times the true ones'
    )
    far = abs(math.log(scale.value)) > math.log(config.wrong_scale_ratio)
    if far and sigmas > config.wrong_scale_sigmas:
        units = (u for u, m in _UNITS_M.items() if abs(scale.value / m - 1) < config.unit_tolerance)
        like = next((f', as if they were {unit}' for unit in units), '')
        raise ConfigError(
            f'{said} in {name}{like}. Measure them again, and give metres. If they are right, '
            'leave imu out of the rig file.'
        )
    if sigmas > config.doubtful_scale_sigmas:
        return [f'{said[0].lower()}{said[1:]}; measure them again']
    return []
