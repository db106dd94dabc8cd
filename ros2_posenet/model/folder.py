"""A folder of files with a card that gives their format version and checksums."""

import hashlib
import json
from pathlib import Path
from typing import ClassVar

from pydantic import Field, ValidationError

from ros2_posenet.util.errors import ModelError
from ros2_posenet.util.settings import Settings, explain

_REMEDY = 'Copy the whole model folder again, or train it again.'


class Card(Settings):
    FILE: ClassVar[str]
    WRITER: ClassVar[str]
    SPARE: ClassVar[tuple[str, ...]] = ()  # Files that may have been left behind.
    format_version: int = 2
    sha256: dict[str, str] = Field(default_factory=dict)

    def needs(self) -> set[str]:
        """Return the names of the other files."""
        raise NotImplementedError


def _version(kind: type[Card]) -> int:
    return int(kind.model_fields['format_version'].default)


def read_folder[C: Card](folder: Path, kind: type[C]) -> tuple[C, dict[str, bytes]]:
    """Read a model whole, refusing one that is damaged or from a newer release."""
    if not (path := folder / kind.FILE).is_file():
        raise ModelError(
            f'{folder} is not a model: it has no {kind.FILE}. '
            f'Give the folder that {kind.WRITER} wrote.'
        )
    try:
        content = json.loads(path.read_bytes())
        if content['format_version'] > _version(kind):
            raise ModelError(f'{folder} comes from a newer ros2_posenet. Upgrade to use it.')
        card = kind.model_validate(content)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else f'{error}.'
        raise ModelError(f'{path} is damaged: {cause} {_REMEDY}') from None
    files = {}
    for name in sorted(card.needs()):
        if not (folder / name).is_file():
            if name in kind.SPARE:
                continue
            raise ModelError(f'{folder / name} is missing. {_REMEDY}')
        files[name] = (folder / name).read_bytes()
        if hashlib.sha256(files[name]).hexdigest() != card.sha256.get(name):
            raise ModelError(f'{folder / name} is damaged: its checksum is wrong. {_REMEDY}')
    return card, files


def write_folder(folder: Path, card: Card, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).write_bytes(content)
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    # A card that was read from an older file is written with today's keys.
    written = card.model_copy(update={'sha256': sums, 'format_version': _version(type(card))})
    text = written.model_dump_json(indent=1, exclude_none=True)
    (folder / card.FILE).write_text(text + '\n')
