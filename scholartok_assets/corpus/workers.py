"""Encoding input files on this machine's cores: a process for each file, and threads for the cores that are left."""

import functools
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from scholartok_assets.corpus.encode import encode_subset
from scholartok_assets.corpus.progress import Meter
from scholartok_assets.corpus.scratch import Scratch
from scholartok_assets.errors import ScholartokError, combine, explain
from scholartok_assets.text import size

_scratch = functools.cache(Scratch)


def limit_threads(count: int) -> None:
    """The encoders read these once, when they first need a thread."""
    os.environ.update(FASTOKENS_BPE_THREADS=str(count), RAYON_NUM_THREADS=str(count))
    if count == 1:
        os.environ["TOKENIZERS_PARALLELISM"] = "false"


def _can_fork() -> bool:
    """Forking spares each worker its imports. It is safe only while there is no other thread, and no connection."""
    try:
        threads = [path.read_text().strip() for path in Path("/proc/self/task").glob("*/comm")]
    except OSError:  # one has just ended
        return False
    # Arrow's allocator starts that one on import, and is made to be forked.
    return len([name for name in threads if name != "jemalloc_bg_thd"]) == 1 and "httpx" not in sys.modules


def _start_worker(threads: int) -> None:
    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    limit_threads(threads)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=follow_parent, daemon=True).start()


def _encode_in_worker(out: Path, index: int, limit: float) -> None:
    encode_subset(_scratch(out), index, limit)


def encode_subsets(scratch: Scratch, limits: Mapping[int, float], workers: int) -> None:
    """A bad file stops no other; all are named together at the end."""
    # Once it has freed a block this large, glibc keeps each batch's memory for the next: a third of the page faults.
    bytes(30 << 20)
    subsets = scratch.plan.subsets
    meter = Meter("Encoding", sum(subsets[index].file.size for index in limits), size)
    seen = dict.fromkeys(limits, (0, 0, 0))  # parts, bytes, tokens

    def look(index: int, *, fresh: bool = True) -> None:
        count, position, tokens = seen[index]
        if parts := scratch.parts(subsets[index], count):
            seen[index] = count + len(parts), parts[-1].input_bytes, parts[-1].tokens
            meter.add(parts[-1].input_bytes - position, parts[-1].tokens - tokens, fresh=fresh)

    for index in limits:
        look(index, fresh=False)
    processes = 1 if multiprocessing.current_process().daemon else min(workers, len(limits))  # a daemon may start none
    stop = threading.Event()
    pool: Executor
    if processes > 1:
        context = multiprocessing.get_context("fork" if _can_fork() else "spawn")
        pool = ProcessPoolExecutor(processes, context, _start_worker, (workers // processes,))
        work = functools.partial(_encode_in_worker, scratch.out)
    else:
        pool, work = ThreadPoolExecutor(1), functools.partial(encode_subset, scratch, stop=stop)
    largest_first = sorted(limits, key=lambda index: -subsets[index].file.size)
    tasks = {pool.submit(work, index, limits[index]): index for index in largest_first}
    try:
        pending = set(tasks)
        while pending:
            ended, pending = wait(pending, timeout=1)
            for task in ended.union(task for task in pending if task.running()):
                look(tasks[task])
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    failures = []
    for error in filter(None, (task.exception() for task in sorted(tasks, key=tasks.__getitem__))):
        if isinstance(error, BrokenProcessPool):
            error = ScholartokError(
                "A worker was killed, perhaps for lack of memory. Run the same command to go on, with fewer workers."
            )
        if not (known := explain(error)):
            raise error
        failures.append(known)
    if failures:
        raise combine(failures)
