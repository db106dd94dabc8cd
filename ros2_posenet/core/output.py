"""Outputs that appear whole or not at all."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ros2_posenet.core.errors import ConfigError


def require_free(path: Path, overwrite: bool) -> None:
    if not overwrite and (any(path.iterdir()) if path.is_dir() else path.exists()):
        raise ConfigError(f'{path} already exists. Choose another output, or add --overwrite.')


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose entries move into `folder` if the block succeeds.

    They replace entries of the same name. Nothing else in `folder` is touched.
    """
    folder = folder.absolute()
    home = next(parent for parent in (folder, *folder.parents) if parent.exists())
    if not home.is_dir():
        raise ConfigError(f'{home} is a file, where a folder is needed. Choose another output.')
    with tempfile.TemporaryDirectory(prefix='.partial-', dir=home) as name:
        new, old = Path(name, 'new'), Path(name, 'old')
        new.mkdir()
        old.mkdir()
        yield new
        folder.parent.mkdir(parents=True, exist_ok=True)
        if not folder.exists():
            new.rename(folder)
            return
        for entry in sorted(new.iterdir()):
            target = folder / entry.name
            if entry.is_dir() and target.exists():
                target.rename(old / entry.name)
            entry.replace(target)
