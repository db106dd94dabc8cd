"""Outputs that appear whole or not at all."""

import glob
import os
import platform
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ros2_posenet.core.errors import ConfigError

_SCRATCH = '.ros2_posenet-partial-'


def require_free(path: Path, overwrite: bool) -> None:
    if not overwrite and (any(path.iterdir()) if path.is_dir() else path.exists()):
        raise ConfigError(f'{path} already exists. Choose another output, or add --overwrite.')


def _owner() -> str:
    return f'{platform.node()}.{os.getpid()}'


def _sweep(home: Path) -> None:
    """Remove the scratch folders of runs on this machine that were killed."""
    for mark in home.glob(f'{_SCRATCH}*/{glob.escape(platform.node())}.*'):
        if not Path('/proc', mark.suffix[1:]).exists():
            shutil.rmtree(mark.parent, ignore_errors=True)


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose entries move into `folder` if the block succeeds.

    They replace entries of the same name. Nothing else in `folder` is touched.
    """
    folder = folder.absolute()
    home = next(parent for parent in (folder, *folder.parents) if parent.exists())
    if not home.is_dir():
        raise ConfigError(f'{home} is a file, where a folder is needed. Choose another output.')
    _sweep(home)
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=home) as name:
        Path(name, _owner()).touch()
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


def seal(path: Path, comment: str) -> None:
    """End a file with its checksum, in a comment such as '# {}', so that an edit shows."""
    with path.open('a') as file:
        print(comment.format(f'crc32 {zlib.crc32(path.read_bytes()):08x}'), file=file)


def is_sealed(path: Path) -> bool:
    """Tell whether a file is as we wrote it, so that replacing it loses nobody's work."""
    if not path.is_file():
        return False
    *lines, last = path.read_bytes().splitlines(keepends=True) or [b'']
    return f'crc32 {zlib.crc32(b"".join(lines)):08x}'.encode() in last
