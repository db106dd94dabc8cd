"""Puts the user's own mesh into the valve frame."""

import numpy as np
import trimesh

from ros2_posenet.data.mesh import load_mesh
from ros2_posenet.sensors.survey import METRES_PER_UNIT
from ros2_posenet.sensors.transform import Transform
from ros2_posenet.sim.settings import DiveSettings
from ros2_posenet.util.errors import ConfigError

_SMALLEST_M = 0.03
_LARGEST_M = 10.0


def place_mesh(settings: DiveSettings) -> trimesh.Trimesh:
    assert settings.mesh
    mesh = load_mesh(settings.mesh).apply_scale(METRES_PER_UNIT[settings.mesh_unit])
    if not _SMALLEST_M <= (size := float(mesh.extents.max())) <= _LARGEST_M:
        raise ConfigError(
            f'{settings.mesh} would be {size:.3g} m across; {_SMALLEST_M:g} to {_LARGEST_M:g} m '
            'is plausible. Give its unit of length with --mesh-unit, such as mm.'
        )
    valve_from_mesh = Transform(xyz=settings.mesh_xyz, rpy_deg=settings.mesh_rpy_deg).pose
    mesh.vertices = valve_from_mesh.apply(mesh.vertices)
    low, high = mesh.bounds
    nearest_m = settings.ranges_m[0]
    if np.maximum(low, -high).max() > 0.1 or low[0] < -0.7 * nearest_m:
        raise ConfigError(
            f'{settings.mesh} spans {low.round(2).tolist()} to {high.round(2).tolist()} m, but the '
            f'camera looks along x at the origin, from {nearest_m:g} m. Put the valve there with '
            '--mesh-xyz and --mesh-rpy-deg, or raise --nearest-m.'
        )
    return mesh
