"""Which files a command may replace. Every command writes through this.

- An input is never replaced.
- Unasked, a command replaces only files that it wrote itself and that are unchanged since.
- A result appears whole or not at all, and a second writer is refused (staging.py).
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ros2_posenet.util.errors import ConfigError
from ros2_posenet.util.staging import Stage, files_under, open_stage

type _Origins = dict[str, tuple[str, str]]  # By file name: who wrote it, and its SHA-256.


def _sha256(path: Path) -> str:
    with path.open('rb') as file:
        return hashlib.file_digest(file, 'sha256').hexdigest()


@dataclass(frozen=True, kw_only=True)
class Output:
    """What one run of a command writes. Names are relative to `folder`."""

    writer: str
    folder: Path
    results: Collection[str] = ()
    """Files that a rerun may replace. Any that are not named here are checked only at the end."""
    costly: Collection[str] = ()
    """Files and whole folders that only `overwrite` replaces; or removes, if none is written."""
    inputs: Collection[Path | None] = ()
    overwrite: bool = False
    key: str = ''
    """Tells apart outputs that share a folder and may be written at the same time."""

    def check(self) -> None:
        """Refuse now, before any work, what would be refused at the end."""
        self._require_replaceable(map(Path, self.results))

    @contextmanager
    def write(self) -> Iterator[Path]:
        """Yield a scratch folder, whose files move into the output if the block succeeds."""
        with open_stage(self.folder, self.key) as stage:
            self.check()
            yield stage.new
            if stage.names():
                self._commit(stage)

    @property
    def _record(self) -> str:
        return '.' + '.'.join(filter(None, (self.key, 'ros2_posenet.json')))

    def _origins(self) -> _Origins:
        try:
            return TypeAdapter(_Origins).validate_json((self.folder / self._record).read_bytes())
        except FileNotFoundError, NotADirectoryError, ValidationError:
            return {}

    def _is_input(self, path: Path) -> bool:
        inputs = (each for each in self.inputs if each and each.exists())
        return path.exists() and any(map(path.samefile, inputs))

    def _is_own(self, name: Path, origins: _Origins) -> bool:
        path = self.folder / name
        writer, sha256 = origins.get(str(name), ('', ''))
        plain = path.is_file(follow_symlinks=False)
        return writer == self.writer and plain and _sha256(path) == sha256

    def _is_costly(self, name: Path) -> bool:
        return name.parts[0] in self.costly

    def _costly_files(self) -> list[Path]:
        found = (path for name in self.costly for path in files_under(self.folder / name))
        return [path.relative_to(self.folder) for path in found]

    def _require_replaceable(self, names: Iterable[Path]) -> None:
        wanted = dict.fromkeys([*self._costly_files(), *names])
        present = [name for name in wanted if (self.folder / name).exists(follow_symlinks=False)]
        for name in wanted:
            if self._is_input(path := self.folder / name):
                raise ConfigError(
                    f'{path} is an input of this command, and would be replaced by its output. '
                    'Choose another output.'
                )
            for parent in (self.folder / parent for parent in name.parents[:-1]):
                if parent.is_symlink() or parent.is_file():
                    raise ConfigError(f'{parent} is not a plain folder. Move it out of the way.')
            if path.is_dir(follow_symlinks=False):
                raise ConfigError(f'{path} is a folder, where a file goes. Move it out of the way.')
        origins = self._origins()
        for name in () if self.overwrite else present:
            if self._is_costly(name):
                problem = f'{self.folder / name.parts[0]} already exists'
            elif not self._is_own(name, origins):
                path = self.folder / name
                problem = f'{path} already exists, and is not as {self.writer} wrote it'
            else:
                continue
            raise ConfigError(f'{problem}. Choose another output, or add --overwrite.')

    def _commit(self, stage: Stage) -> None:
        written = stage.names()
        origins = self._origins()
        self._require_replaceable(sorted(written))  # Again: the work may have taken hours.
        # An earlier run's other results would pass for part of this one.
        outdated = [
            name
            for name in set(map(Path, origins)) - written
            if (self.folder / name).resolve().is_relative_to(stage.folder)
            and self._is_own(name, origins)
            and not self._is_input(self.folder / name)
        ]
        if results := [name for name in sorted(written) if not self._is_costly(name)]:
            origins = {name: origin for name, origin in origins.items() if origin[0] != self.writer}
            origins |= {str(name): (self.writer, _sha256(stage.new / name)) for name in results}
            (stage.new / self._record).write_text(json.dumps(origins, indent=1) + '\n')
        stage.commit([*outdated, *self._costly_files()])
