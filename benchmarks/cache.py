"""Keeps what is slow to make, under a key of its inputs and of the source that makes it."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic_core import to_json

ROOT = Path(__file__).parent.parent
_KEY_DIGITS = 16


def source(*patterns: str) -> list[Path]:
    """Return the project's files that match the patterns, each of which must match some."""
    files = []
    for pattern in patterns:
        if not (matches := sorted(ROOT.glob(pattern))):
            raise FileNotFoundError(f'No source matches {pattern}. Name where it has moved.')
        files += matches
    return files


def product_source() -> list[Path]:
    """Return the source of every command, and the versions of its libraries."""
    return source('ros2_posenet/**/*.py', 'training/**/*.py', 'requirements/lock.txt')


def keyed(path: Path, inputs: object, files: Iterable[Path]) -> Path:
    """Return `path` with a key in its name.

    Args:
        path: Where the entry would be without a key.
        inputs: Values that pydantic can write as JSON. Another entry is given by its keyed path.
        files: The source and the data, whose content counts.
    """
    digest = hashlib.sha256(to_json(inputs))
    for file in files:
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return path.with_name(f'{path.stem}-{digest.hexdigest()[:_KEY_DIGITS]}{path.suffix}')


def cached(
    path: Path, inputs: object, files: Iterable[Path], make: Callable[[Path], object]
) -> Path:
    """Return the keyed file or folder, which `make` writes if it is missing.

    It is written elsewhere and then renamed, so an interrupted entry never counts.
    """
    entry = keyed(path, inputs, files)
    if not entry.exists():
        entry.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix='.draft-', dir=entry.parent) as folder:
            draft = Path(folder) / entry.name
            make(draft)
            draft.rename(entry)
    return entry
