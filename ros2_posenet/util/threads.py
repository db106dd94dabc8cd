"""Runs work on every core."""

import multiprocessing
import os
import pickle
import signal
import tempfile
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
from threadpoolctl import threadpool_limits

_work: Callable[[Any], Any] | Exception  # In a worker process.


def core_count() -> int:
    return len(os.sched_getaffinity(0))


def thread_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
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


def process_map[T, R](
    make: Callable[[], Callable[[T], R]], items: Sequence[T], most: int = 16
) -> Iterator[R]:
    """Yield results in order. Each process calls `make` once, for the function that it applies."""
    workers = min(core_count(), 1 + len(items) // 60, most)
    # By file: Python would wait for ever to pipe a large `make` to a worker that died at its start.
    with tempfile.NamedTemporaryFile() as file:
        pickle.dump(make, file)
        file.flush()
        context = multiprocessing.get_context('spawn')
        pool = ProcessPoolExecutor(workers, context, _start, (Path(file.name),))
        try:
            yield from pool.map(_apply, items, chunksize=16)
        finally:
            pool.shutdown(cancel_futures=True)


def _start(path: Path) -> None:
    global _work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    cv2.setNumThreads(1)  # Each worker has one core.
    threadpool_limits(1)
    try:
        _work = pickle.loads(path.read_bytes())()
    except Exception as error:  # Raised here, it would only break the pool.
        _work = error


def _apply(item: Any) -> Any:
    if isinstance(_work, Exception):
        raise _work
    return _work(item)


def read_ahead[T](items: Iterator[T], depth: int = 4) -> Generator[T]:
    """Yield items, none of them None, that another thread produces meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(next, items, None) for _ in range(depth))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item
