"""Progress bars on a terminal, silence elsewhere."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar('T')


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    return tqdm(items, label, total, leave=False, disable=None, delay=0.5)
