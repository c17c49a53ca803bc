"""Those who do a corpus's tasks: an executor, which is this process, a pool of processes, or a cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import connection
from typing import Any, TypeVar

from scholartok_assets.util.errors import ScholartokError, combine, explain
from scholartok_assets.util.machine import limit_threads

A = TypeVar("A")
R = TypeVar("R")


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: Callable[[], int]  # a cluster's may change

    def as_completed(
        self, function: Callable[[A], R], arguments: Iterable[A], meanwhile: Callable[[list[A]], None] = lambda _: None
    ) -> Iterator[tuple[A, Future[R]]]:
        """Arguments are taken only as workers come free. `meanwhile` is told now and then which are under way."""
        running: dict[Future[R], A] = {}

        def finished(seconds: float) -> Iterator[tuple[A, Future[R]]]:
            done, _ = wait(running, seconds, FIRST_COMPLETED)
            if seconds and not done:
                meanwhile(list(running.values()))
            return ((running.pop(future), future) for future in done)

        for argument in arguments:
            running[self.executor.submit(function, argument)] = argument
            del argument  # it may be huge
            yield from finished(0)
            while len(running) > self.count() * 5 // 4:
                yield from finished(1)
        while running:
            yield from finished(1)


def raise_together(errors: Iterable[BaseException]) -> None:
    """A bug is raised as it is. Failures that a person can act on become one message."""
    known = []
    for error in errors:
        if not (explained := explain(error)):
            raise error
        known.append(explained)
    if known:
        raise combine(known)


class InProcess(Executor):
    def submit(self, function: Callable[..., R], /, *arguments: Any, **keywords: Any) -> Future[R]:
        future = Future[R]()
        try:
            future.set_result(function(*arguments, **keywords))
        except Exception as error:
            future.set_exception(error)
        return future


def _start_worker(lifeline: connection.Connection) -> None:
    """It ends at once when the process that has started it closes the line, or dies."""

    def follow_parent() -> None:
        connection.wait([lifeline])
        os._exit(1)

    limit_threads(1)
    threading.Thread(target=follow_parent, daemon=True).start()


class _Pool(ProcessPoolExecutor):
    def submit(self, function: Callable[..., R], /, *arguments: Any, **keywords: Any) -> Future[R]:
        """This starts the workers, which inherit the mask. So Ctrl-C never reaches them, even while they load."""
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            return super().submit(function, *arguments, **keywords)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def local_workers(count: int) -> Iterator[Workers]:
    if count == 1 or multiprocessing.current_process().daemon:  # a daemon may have no children
        yield Workers(InProcess(), lambda: 1)
        return
    context = multiprocessing.get_context("spawn")  # a fork server's socket cannot lie in a long TMPDIR
    theirs, ours = context.Pipe(duplex=False)
    with theirs, _Pool(count, context, _start_worker, (theirs,)) as pool:
        try:
            yield Workers(pool, lambda: count)
        except BrokenProcessPool:
            raise ScholartokError(
                "A worker was killed, perhaps for lack of memory. Run the same command to go on, with fewer workers."
            ) from None
        finally:
            ours.close()
