"""Runs whose process has ended. Dagster itself would show them as running for ever."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg

from scholartok_assets.storage.disk import locked
from scholartok_assets.storage.home import Home

_UNENDED = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]


def _lock(home: Home, run_id: str) -> Path:
    return home.locks / f"run-{run_id}"


@contextmanager
def alive(home: Home, run_id: str) -> Iterator[None]:
    """A run holds this lock while it works. A kill releases it, and leaves its file."""
    with locked(_lock(home, run_id), shared=True):
        yield
    _lock(home, run_id).unlink(missing_ok=True)


def end_dead_runs(home: Home, instance: dg.DagsterInstance, location: str) -> None:
    """For when no server runs. Another deployment may share the instance, so only this home's runs are judged."""
    is_own = Path(instance.root_directory).is_relative_to(home.root)
    for run in instance.get_runs(dg.RunsFilter(statuses=_UNENDED)):
        origin, lock = run.remote_job_origin, _lock(home, run.run_id)
        if lock.exists() or (is_own and origin and origin.location_name == location):
            with suppress(BlockingIOError), locked(lock, wait=False):
                instance.report_run_canceled(run, "Its process was ended. Launch it again, and it goes on from there.")
                lock.unlink(missing_ok=True)
