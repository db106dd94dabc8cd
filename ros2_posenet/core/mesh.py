"""The shape of a valve and what carries it."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ros2_posenet.core.errors import ConfigError

if TYPE_CHECKING:
    import trimesh

MAX_FACES, _MAX_BYTES = 2_000_000, 300_000_000


def load_mesh(path: Path) -> trimesh.Trimesh:
    """Read a file's triangles as one mesh, without colours, in the file's own units and axes."""
    import trimesh  # Half a second, and only meshes need it.

    remedy = 'Export the valve and its panel as STL, OBJ or GLB.'
    if not path.is_file() or path.suffix.lower() not in ('.stl', '.obj', '.glb', '.ply'):
        raise ConfigError(f'{path} is not a mesh file. {remedy}')
    if path.stat().st_size > _MAX_BYTES:
        raise ConfigError(f'{path} is over {_MAX_BYTES / 1e6:.0f} MB. Export it more coarsely.')
    try:
        triangles = trimesh.load_mesh(path, process=False, skip_materials=True).triangles
    except Exception as error:  # Each format's parser raises its own.
        raise ConfigError(f'Cannot read {path} ({type(error).__name__}). {remedy}') from None
    if not 0 < len(triangles) <= MAX_FACES or not np.isfinite(triangles).all():
        raise ConfigError(
            f'{path} holds {len(triangles)} triangles; 1 to {MAX_FACES} whole ones are needed. '
            + remedy
        )
    mesh = trimesh.Trimesh(**trimesh.triangles.to_kwargs(triangles))
    mesh.update_faces(mesh.area_faces > 0)
    return mesh
