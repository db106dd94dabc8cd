"""A folder of files with a card that gives their format version and checksums."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field, ValidationError

from ros2_posenet.util.errors import ModelError
from ros2_posenet.util.migrations import Migration, latest_version, migrate
from ros2_posenet.util.settings import Settings, explain

_REMEDY = 'Copy the whole model folder again, or train it again.'


@dataclass(frozen=True, eq=False)
class Stored:
    """A folder as it was read, for migrations to change."""

    card: dict[str, Any]
    files: dict[str, bytes]


class Card(Settings):
    FILE: ClassVar[str]
    WRITER: ClassVar[str]  # The command that makes such a folder.
    READ: ClassVar[tuple[str, ...]]  # The other files, where the card lists them.
    SPARE: ClassVar[tuple[str, ...]] = ()  # Those that may have been left behind.
    MIGRATIONS: ClassVar[tuple[Migration[Stored], ...]]
    sha256: dict[str, str] = Field(default_factory=dict)

    def needs(self) -> set[str]:
        """Return the names of the files without which the model is of no use."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class ModelFolder[C: Card]:
    """In memory it is always in the latest version."""

    CARD: ClassVar[type[Any]]
    card: C
    files: dict[str, bytes]

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read a model whole, refusing one that is damaged or from a newer release."""
        kind: type[C] = cls.CARD
        path = folder / kind.FILE
        if not path.is_file():
            raise ModelError(
                f'{folder} is not a model: it has no {kind.FILE}. '
                f'Give the folder that {kind.WRITER} wrote.'
            )
        try:
            stored = _read_latest(folder, kind)
            card = kind.model_validate(stored.card)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            cause = explain(error) if isinstance(error, ValidationError) else f'{error}.'
            raise ModelError(f'{path} is damaged: {cause} {_REMEDY}') from None
        if unlisted := card.needs() - stored.files.keys():
            raise ModelError(f'{path} is damaged: it does not list {min(unlisted)}. {_REMEDY}')
        return cls(card, stored.files)

    def save(self, folder: Path) -> None:
        for name, content in self.files.items():
            (folder / name).write_bytes(content)
        checksums = {name: _checksum(content) for name, content in self.files.items()}
        card = self.card.model_copy(update={'sha256': checksums})
        keys = {'format_version': latest_version(card.MIGRATIONS)}
        keys |= card.model_dump(mode='json', exclude_none=True)
        (folder / card.FILE).write_text(json.dumps(keys, indent=1) + '\n')


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read_latest(folder: Path, kind: type[Card]) -> Stored:
    card = {**json.loads((folder / kind.FILE).read_bytes())}
    version = card.pop('format_version')
    if version > latest_version(kind.MIGRATIONS):
        raise ModelError(f'{folder} comes from a newer ros2_posenet. Upgrade to use it.')
    if version < 1:
        raise ValueError(f'there is no format_version {version}')
    stored = Stored(card, _read_files(folder, kind, card['sha256']))
    migrate(stored, version, kind.MIGRATIONS)
    return stored


def _read_files(folder: Path, kind: type[Card], checksums: dict[str, str]) -> dict[str, bytes]:
    files = {}
    for name in kind.READ:
        path = folder / name
        if name not in checksums or (name in kind.SPARE and not path.is_file()):
            continue
        if not path.is_file():
            raise ModelError(f'{path} is missing. {_REMEDY}')
        files[name] = path.read_bytes()
        if _checksum(files[name]) != checksums[name]:
            raise ModelError(f'{path} is damaged: its checksum is wrong. {_REMEDY}')
    return files
