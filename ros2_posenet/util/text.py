"""Reads the text files that users bring."""

from pathlib import Path

_ENCODINGS = ['utf_8', 'utf_16', 'cp1252', 'latin_1']  # The last takes any bytes.
_ANY_MESS = 100.0  # A table of numbers looks like no language, and is text all the same.


def read_text(path: Path) -> str:
    """Return a file as any common editor may have saved it."""
    from charset_normalizer import from_path  # The node starts sooner without it.

    return str(from_path(path, cp_isolation=_ENCODINGS, threshold=_ANY_MESS).best())
