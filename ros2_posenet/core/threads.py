"""Runs OpenCV and ONNX Runtime work, which releases the interpreter lock, on every core."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar('T')
R = TypeVar('R')


def core_count() -> int:
    return len(os.sched_getaffinity(0))


def thread_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield results in order. Unlike Executor.map, read only a few items ahead."""
    workers = min(core_count(), 8)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def read_ahead(items: Iterator[T], depth: int = 4) -> Iterator[T]:
    """Yield items, none of them None, that another thread produces meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(next, items, None) for _ in range(depth))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item
