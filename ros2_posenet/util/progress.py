"""Progress bars on a terminal, silence elsewhere."""

from collections.abc import Iterable

from tqdm import tqdm


def progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    return tqdm(items, label, total, leave=False, disable=None, delay=0.5)
