"""A run's side of the MLflow process."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from scholartok_assets.errors import ScholartokError
from scholartok_assets.home import Home


@dataclass(frozen=True)
class Runs:
    experiment: str
    parent: str
    children: dict[str, str]

    def url(self, home: Home, child: str | None = None) -> str:
        run = self.children[child] if child else self.parent
        return f"{home.address('mlflow')}/#/experiments/{self.experiment}/runs/{run}"

    def comparison_url(self, home: Home) -> str:
        runs = ",".join(f"%22{run}%22" for run in self.children.values())
        return f"{home.address('mlflow')}/#/compare-runs?runs=%5B{runs}%5D&experiments=%5B%22{self.experiment}%22%5D"


class Tracker:
    """Starts MLflow loading at once; the first call waits for it. The process ends when its input does."""

    def __init__(self, home: Home) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "scholartok_assets.tracking.process", str(home.root)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "OPENBLAS_NUM_THREADS": "1", **os.environ},
            start_new_session=True,  # Ctrl-C is for the run, which then closes this
        )

    def call(self, name: str, /, **arguments: object) -> Any:
        assert self._process.stdout
        with suppress(BrokenPipeError):
            print(json.dumps([name, arguments]), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline() or '{"error": "its process ended"}')
        if "error" in answer:
            cause = re.sub(r"://[^/\s]*@", "://", answer["error"])[:500]  # a URI may hold a password
            raise ScholartokError(
                f"MLflow could not record the run: {cause}. Results are kept: check MLFLOW_TRACKING_URI and run again."
            )
        return answer["result"]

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
