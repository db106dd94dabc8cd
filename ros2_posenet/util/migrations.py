"""Stored formats only ever gain versions. Each has one tested step from the version before."""

from collections.abc import Callable, Sequence

type Migration[T] = Callable[[T], None]
"""Changes in memory what was read in one version, so that it is in the next."""


def latest_version[T](migrations: Sequence[Migration[T]]) -> int:
    return len(migrations) + 1


def migrate[T](stored: T, version: int, migrations: Sequence[Migration[T]]) -> None:
    """`migrations[0]` leads from version 1 to version 2."""
    for step in migrations[version - 1 :]:
        step(stored)


def only_adds_keys(stored: object) -> None:
    """The step to a version whose new keys all have defaults that suit older files."""
