"""Progress bars on a terminal, silence elsewhere."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar

from tqdm import tqdm

type Watcher = Callable[[str, float | None], None]
WATCHER: ContextVar[Watcher | None] = ContextVar('watcher', default=None)
"""Takes the bars' place. It is told the label and the share that is done, where that is known."""


def progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    if WATCHER.get():
        return _watched(items, label, total)
    return tqdm(items, label, total, leave=False, disable=None, delay=0.5)


def tell(label: str, share: float | None = None) -> None:
    """Tell the watcher, if there is one, of work that has no bar."""
    if watcher := WATCHER.get():
        watcher(label, share)


def _watched[T](items: Iterable[T], label: str, total: int | None) -> Iterator[T]:
    for done, item in enumerate(items):
        tell(label, done / total if total else None)
        yield item
    tell('')
