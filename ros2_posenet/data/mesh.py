"""The shape of a valve and what carries it."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ros2_posenet.util.errors import ConfigError
from ros2_posenet.util.text import read_text

if TYPE_CHECKING:
    import trimesh

MAX_FACES = 2_000_000
_MAX_BYTES = 300_000_000
_STL_HEADER_BYTES = 84
_STL_FACE_BYTES = 50


def _is_text(path: Path) -> bool:
    """Only its size tells a binary STL file, whose header may begin like a text one's."""
    if path.suffix.lower() != '.stl':
        return path.suffix.lower() == '.obj'
    with path.open('rb') as file:
        faces = int.from_bytes(file.read(_STL_HEADER_BYTES)[-4:], 'little')
    return path.stat().st_size != _STL_HEADER_BYTES + _STL_FACE_BYTES * faces


def _tidied(path: Path) -> io.BytesIO:
    """trimesh passes over lines with tabs or indents, and so loses vertices in silence."""
    lines = (' '.join(line.split()) for line in read_text(path).splitlines())
    return io.BytesIO('\n'.join(lines).encode())


def load_mesh(path: Path) -> trimesh.Trimesh:
    """Read a file's triangles as one mesh, without colours, in the file's own units and axes."""
    import trimesh  # Half a second, and only meshes need it.

    remedy = 'Export the valve and its panel as STL, OBJ or GLB.'
    if not path.is_file() or path.suffix.lower() not in ('.stl', '.obj', '.glb', '.ply'):
        raise ConfigError(f'{path} is not a mesh file. {remedy}')
    if path.stat().st_size > _MAX_BYTES:
        raise ConfigError(f'{path} is over {_MAX_BYTES / 1e6:.0f} MB. Export it more coarsely.')
    try:
        source = _tidied(path) if _is_text(path) else path
        kind = path.suffix.lower()[1:]
        triangles = trimesh.load_mesh(source, kind, process=False, skip_materials=True).triangles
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
