"""A run's side of the MLflow process."""

import json
import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from scholartok_assets.storage.disk import write_json
from scholartok_assets.storage.home import Home
from scholartok_assets.tracking.entries import Entry
from scholartok_assets.util.errors import ScholartokError
from scholartok_assets.util.text import without_passwords

log = logging.getLogger("scholartok")
_SETTINGS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20", "OPENBLAS_NUM_THREADS": "1"}
_TRAINING = "workflowType=machine_learning"  # without it, MLflow opens its pages about traces


def table_url(home: Home, experiment: str) -> str:
    return f"{home.address('mlflow')}/#/experiments/{experiment}/runs?{_TRAINING}"


@dataclass(frozen=True)
class Runs:
    home: Home
    experiment: str
    parent: str
    children: dict[str, str]

    def url(self, child: str | None = None) -> str:
        run = self.children.get(child or "", self.parent)
        return f"{self.home.address('mlflow')}/#/experiments/{self.experiment}/runs/{run}?{_TRAINING}"

    @property
    def comparison_url(self) -> str:
        lists = {"runs": list(self.children.values()), "experiments": [self.experiment]}
        query = urlencode({name: json.dumps(ids, separators=(",", ":")) for name, ids in lists.items()})
        return f"{self.home.address('mlflow')}/#/compare-runs?{query}&{_TRAINING}"

    @property
    def view_url(self) -> str:
        """The table of the children, with the entry's `columns`."""
        return f"{table_url(self.home, self.experiment)}&viewStateShareKey={self.parent}"


class Tracker:
    """Starts MLflow loading at once; the first call waits for it. The process ends when its input does."""

    def __init__(self, home: Home) -> None:
        self.home, self._failed, self._told_of_uploads = home, False, False
        self.last: Runs | None = None
        self._held: list[Entry] | None = None
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "scholartok_assets.tracking.process", str(home.root)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=_SETTINGS | dict(os.environ),
            start_new_session=True,  # Ctrl-C is for the run, which then closes this
        )

    def _call(self, name: str, argument: object) -> Any:
        assert self._process.stdout
        with suppress(BrokenPipeError):
            print(json.dumps([name, argument]), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline() or '{"error": "its process ended"}')
        if "error" in answer:
            cause = self._without_password(answer["error"])[:300]
            where = "MLFLOW_TRACKING_URI" if os.environ.get("MLFLOW_TRACKING_URI") else self.home.mlflow
            raise ScholartokError(f"MLflow cannot be used ({cause}). Check {where}.")
        return answer["result"]

    def _without_password(self, error: str) -> str:
        login = self.home.tracking_uri.partition("://")[2].rpartition("@")[0]
        return " ".join(without_passwords(error.replace(f"://{login}@", "://")).split())

    def experiment(self, name: str) -> str:
        return str(self._call("experiment", name))

    def relink(self, dagster_runs: list[str]) -> None:
        self._call("relink", dagster_runs)

    @contextmanager
    def holding(self) -> Iterator[list[Entry]]:
        """Entries are gathered and not recorded. A sweep's variants get rows under the sweep in place of those."""
        self._held = []
        try:
            yield self._held
        finally:
            self._held = None

    def _keep(self, entry: Entry, name: object) -> None:
        self.home.unsent.mkdir(parents=True, exist_ok=True)
        write_json(self.home.unsent / f"{name}.json", entry, indent=None)

    def _send(self, entry: Entry) -> Runs:
        answer = self._call("record", entry.model_dump())
        if error := answer.pop("upload_error"):
            self._keep(entry, entry.parent.key)
            if not self._told_of_uploads:
                log.warning(
                    "Warning: MLflow has the figures, but its artifact store did not take the files (%s). Check that "
                    "store and its credentials. The next run will send them.",
                    self._without_password(error)[:400],
                )
            self._told_of_uploads = True
        return Runs(self.home, **answer)

    def record(self, entry: Entry) -> Runs | None:
        """After one failure, MLflow is not asked again. Entries are then kept, and a later run sends them."""
        self.last = None
        if self._held is not None:
            self._held.append(entry)
            return None
        if not self._failed:
            try:
                self.last = self._send(entry)
            except ScholartokError as error:
                log.warning("Warning: %s The run goes on, and the next run will record it there.", error)
                self._failed = True
        if self._failed:
            self._keep(entry, time.time_ns())
        return self.last

    def close(self) -> None:
        """Every call has been answered by now, so nothing is lost."""
        self._process.kill()
        with suppress(BrokenPipeError), self._process:
            pass


_shared: dict[Home, Tracker] = {}


@contextmanager
def tracking(home: Home) -> Iterator[Tracker]:
    """The home's tracker. Entered early, it has MLflow load beside Dagster, and once for a whole sweep."""
    if home in _shared:
        yield _shared[home]
        return
    _shared[home] = Tracker(home)
    try:
        yield _shared[home]
    finally:
        _shared.pop(home).close()
