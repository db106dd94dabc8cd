"""A locked scratch folder, whose files then replace those of an output in one step.

No system call replaces several files at once, so they pass through one symbolic link:

1. `old/` gets a hard link to each file that is to go, and the link `current` points to `old/`.
2. Each name in the output becomes a link through `current`. Readers still see the old files.
3. `current` is turned to `new/`. This is the one step in which the result appears.
4. Each link is replaced by the file that it leads to.

Step 4 never changes what a reader sees, so it also tidies up after a kill at any point.

FAT, exFAT and many network shares have no links. There the old files move to `removed/`, the file
`ready` marks that they all have, and the new ones move in. A kill leaves files missing until the
next run puts them in place, but never an old one beside a new one.
"""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, BinaryIO

from ros2_posenet.util.errors import ConfigError

_PREFIX = '.ros2_posenet-partial-'


def files_under(path: Path) -> list[Path]:
    """Return a file, or all the files below a folder. A link counts as a file."""
    if path.is_dir(follow_symlinks=False):
        return [folder / name for folder, _, names in path.walk() for name in names]
    return [path] if path.exists(follow_symlinks=False) else []


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


@dataclass(frozen=True)
class Stage:
    scratch: Path
    folder: Path  # The output's.

    @property
    def new(self) -> Path:
        """Where the result is written."""
        return self.scratch / 'new'

    def names(self, version: str = 'new') -> set[Path]:
        root = self.scratch / version
        return {path.relative_to(root) for path in files_under(root)}

    def commit(self, outdated: Collection[Path]) -> None:
        """Show the new files in the output, and hide the `outdated` names. `settle` follows."""
        if not self.folder.exists():
            _move(self.new, self.folder)
            return
        written = self.names()
        names = sorted({*written, *outdated})
        present = [name for name in names if (self.folder / name).exists(follow_symlinks=False)]
        if present:  # A power cut must not leave empty files in the place of whole ones.
            for name in written:
                with (self.new / name).open('rb') as file:
                    os.fsync(file.fileno())
        for name in written:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            self._keep_old(present)
        except OSError:
            for name in present:
                _move(self.folder / name, self.scratch / 'removed' / name)
            (self.scratch / 'ready').touch()
            return
        for name in names:
            self._link(self.folder / name, self.scratch / 'current' / name)
        self._link(self.scratch / 'current', self.new)

    def _keep_old(self, present: list[Path]) -> None:
        for name in present:
            (kept := self.scratch / 'old' / name).parent.mkdir(parents=True, exist_ok=True)
            os.link(self.folder / name, kept, follow_symlinks=False)
        self._link(self.scratch / 'current', self.scratch / 'old')

    def _link(self, path: Path, target: Path) -> None:
        (link := self.scratch / 'link').symlink_to(target.relative_to(path.parent, walk_up=True))
        link.replace(path)

    def settle(self) -> None:
        """Leave plain files in the output: the new ones if the switch was made, else the old."""
        version = 'new' if (self.scratch / 'ready').exists() else 'removed'
        for name in sorted(self.names(version)):
            if not (self.folder / name).exists(follow_symlinks=False):
                _move(self.scratch / version / name, self.folder / name)
        for name in self.names('old') | self.names('new'):
            path = self.folder / name
            shown = self.scratch / 'current' / name
            if not (path.is_symlink() and self.scratch.name in path.readlink().parts):
                continue
            if shown.exists(follow_symlinks=False):
                shown.replace(path)
                continue
            path.unlink()
            with suppress(OSError):  # Its folders go too, if they are now empty.
                for parent in name.parents[:-1]:
                    (self.folder / parent).rmdir()


def _try_lock(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return os.fstat(file.fileno()).st_nlink > 0  # Otherwise its last holder has just removed it.


def _clear(scratch: Path) -> None:
    """Empty a scratch folder whose lock we hold. The lock file names the output."""
    folder = scratch.parent / os.fsdecode((scratch / 'lock').read_bytes())
    Stage(scratch, folder).settle()
    for name in ('old', 'removed', 'new'):
        shutil.rmtree(scratch / name, ignore_errors=True)
    for name in ('current', 'link', 'ready'):  # Last: without `ready`, `removed` would return.
        (scratch / name).unlink(missing_ok=True)


def _sweep(home: Path) -> None:
    """Remove what killed runs left here. A run whose lock file is empty may be about to lock."""
    for scratch in home.glob(f'{_PREFIX}*'):
        with suppress(OSError), (scratch / 'lock').open('r+b') as lock:  # It may be another user's.
            if lock.read() and _try_lock(lock):
                _clear(scratch)
                shutil.rmtree(scratch)


def _scratch_for(folder: Path, key: str) -> Path:
    """Return the one that every writer of this output finds, whichever of its folders exist yet."""
    candidates = []
    for home in (home for home in (folder, *folder.parents) if home.exists()):
        if not home.is_dir():
            raise ConfigError(f'{home} is a file, where a folder is needed. Choose another output.')
        digest = hashlib.sha256(bytes(folder.relative_to(home) / key)).hexdigest()
        candidates.append(home / f'{_PREFIX}{digest[:16]}')
    return next(filter(Path.exists, candidates), candidates[0])


@contextmanager
def open_stage(folder: Path, key: str = '') -> Iterator[Stage]:
    """Lock an output until the block ends. `key` tells apart outputs that share a folder."""
    resolved = folder.resolve()
    scratch = _scratch_for(resolved, key)
    scratch.mkdir(exist_ok=True)
    with (scratch / 'lock').open('ab') as lock:
        if not _try_lock(lock):
            raise ConfigError(
                f'Another command is writing {folder / key}. Wait for it to end, or choose '
                'another output.'
            )
        try:
            _clear(scratch)
            _sweep(scratch.parent)
            lock.truncate(0)
            lock.write(bytes(resolved.relative_to(scratch.parent)))
            lock.flush()
            (stage := Stage(scratch, resolved)).new.mkdir()
            yield stage
        finally:
            _clear(scratch)
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write one file, without a lock. A kill or a power cut leaves the old one or the new."""
    partial = path.with_name(f'{path.name}.partial')
    with partial.open('wb') as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
