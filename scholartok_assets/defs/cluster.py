"""Celery workers as a corpus's crew.

The process that makes the corpus keeps the home, and decides what is due. Each round of tasks is a Dagster run of its
own, with a step for each assignment, since only the results of one round tell whether another is needed.
"""

import logging
import re
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import dagster as dg

from scholartok_assets.corpus.assignments import assign, carry_out
from scholartok_assets.corpus.budget import Due
from scholartok_assets.corpus.handouts import Handouts
from scholartok_assets.corpus.progress import EncodingWatch
from scholartok_assets.corpus.scratch import Scratch
from scholartok_assets.corpus.tasks import AnyTask, Crew
from scholartok_assets.defs.broker import celery_executor, count_workers
from scholartok_assets.defs.failures import QUIET, failure_of, reporting
from scholartok_assets.places import as_place

log = logging.getLogger("scholartok")
ON_CLUSTER = "scholartok/fan_out"  # a run with this tag has the workers make its corpus
ROUND = "scholartok/round"
ASSUMED_WORKERS = 16


def _number(step: str) -> int:
    return int(step.rpartition("_")[2])


def round_job(out: str, kind: str, prefix: str, count: int) -> dg.JobDefinition:
    """Called by name on each worker."""

    @dg.op(name=kind, out=dg.Out(dg.Nothing))
    def work(context: dg.OpExecutionContext) -> None:
        with reporting(context.log):
            carry_out(as_place(out), f"{prefix}_{_number(context.op_handle.name)}")

    @dg.job(name=f"corpus_{kind}", executor_def=celery_executor())
    def job() -> None:
        for number in range(count):
            work.alias(f"{kind}_{number}")()

    return job


class Cluster(Crew):
    def __init__(self, instance: dg.DagsterInstance, parent_run: str | None = None) -> None:
        self._instance, self._handouts = instance, Handouts(self)
        self._tags = {"scholartok/for_run": parent_run} if parent_run else {}

    @cached_property
    def count(self) -> int:  # type: ignore[override]
        if count := count_workers():
            log.info("Handing the work to the cluster, which takes %d tasks at once", count)
        else:
            log.warning("Warning: no worker has answered. The run waits until `scholartok worker` is started.")
        return count or ASSUMED_WORKERS

    def encode(self, scratch: Scratch, due: Mapping[int, Due]) -> None:
        tasks, watch = self._handouts.tasks(scratch, due), EncodingWatch(scratch, due)
        self.run(scratch, tasks, lambda _: None, watch.glance)
        watch.look()
        self._handouts.clear_up(scratch)

    def _succeeded(self, prefix: str) -> list[int]:
        runs, success = (
            self._instance.get_run_ids(dg.RunsFilter(tags={ROUND: prefix})),
            dg.DagsterEventType.STEP_SUCCESS,
        )
        found = (record for run in runs for record in self._instance.get_records_for_run(run, of_type=success).records)
        return [_number(record.event_log_entry.step_key or "") for record in found]

    def run(
        self,
        scratch: Scratch,
        tasks: Sequence[AnyTask],
        done: Callable[[AnyTask], None],
        meanwhile: Callable[[], None] = lambda: None,
    ) -> None:
        if not tasks:
            return
        prefix, ended = secrets.token_hex(6), threading.Event()
        waiting = dict(enumerate(assign(scratch, tasks, self.count, prefix).values()))
        kind = re.sub("(?<!^)(?=[A-Z])", "_", type(tasks[0]).__name__).lower()
        arguments = {"out": str(scratch.out), "kind": kind, "prefix": prefix, "count": len(waiting)}
        job = dg.build_reconstructable_job(__name__, round_job.__name__, reconstructable_kwargs=arguments)

        def follow() -> None:
            is_last = False
            while not is_last:
                is_last = ended.wait(1)
                for number in self._succeeded(prefix):
                    for task in waiting.pop(number, ()):
                        done(task)
                meanwhile()

        with ThreadPoolExecutor(1) as pool:
            following = pool.submit(follow)
            try:
                tags = self._tags | {ROUND: prefix, "scholartok/corpus": str(scratch.out)}
                with dg.execute_job(job, self._instance, run_config=QUIET, tags=tags) as result:
                    if not result.success:
                        raise failure_of(result)
            finally:
                ended.set()
        following.result()
