"""The only importer of mlflow. It runs as a process of its own, and answers one line of JSON with another.

Loading MLflow and creating its store take seconds and 250 MiB. Apart, they overlap with sampling.
"""

import json
import logging
import os
import sqlite3
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from scholartok_assets.errors import explain
from scholartok_assets.home import Home
from scholartok_assets.store import locked, replacing

KEY, LOGGED = "scholartok.key", "scholartok.logged"


def _create_store(home: Home) -> None:
    """Under another name, so that a kill cannot leave it half migrated, and so without waiting for the disk."""
    artifacts = home.mlflow / "artifacts"
    artifacts.mkdir(parents=True, exist_ok=True)
    with replacing(home.mlflow / "mlflow.db") as partial:

        def hurry(connection: sqlite3.Connection, _: object) -> None:
            connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")

        sqlalchemy.event.listen(sqlalchemy.Engine, "connect", hurry)
        SqlAlchemyStore(Home.sqlite_uri(partial), artifacts.as_uri()).engine.dispose()
        sqlalchemy.event.remove(sqlalchemy.Engine, "connect", hurry)


def _slices(items: list[Any], size: int) -> Iterator[list[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))


class Session:
    def __init__(self, home: Home) -> None:
        self.home, self.lock = home, home.locks / "mlflow"
        with locked(self.lock):
            if not os.environ.get("MLFLOW_TRACKING_URI") and not (home.mlflow / "mlflow.db").exists():
                _create_store(home)
            self.client = MlflowClient(home.tracking_uri)
            self.client.search_experiments(max_results=1)

    def ready(self) -> None:
        """Answering at all shows that the store exists and opens."""

    def _experiment(self, name: str) -> str:
        if not (found := self.client.get_experiment_by_name(name)):
            # Without a location, a local store would put files in ./mlruns. A server chooses its own.
            served = self.home.tracking_uri.startswith(("http", "databricks"))
            location = None if served else (self.home.mlflow / "artifacts").as_uri()
            return self.client.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})
        if found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)

    def _run(self, experiment: str, key: str, name: str, tags: Mapping[str, str]) -> str:
        found = self.client.search_runs([experiment], f"tags.`{KEY}` = '{key}'", max_results=1)
        return str(
            (
                found[0] if found else self.client.create_run(experiment, tags={KEY: key, **tags}, run_name=name)
            ).info.run_id
        )

    def open(
        self, experiment: str, key: str, name: str, tags: dict[str, str], children: dict[str, list[str]]
    ) -> dict[str, Any]:
        """Find or create the runs. `children` has each one's key and name."""
        with locked(self.lock):
            experiment = self._experiment(experiment)
            parent = self._run(experiment, key, name, tags)
            runs = {
                child: self._run(experiment, own[0], own[1], tags | {"mlflow.parentRunId": parent})
                for child, own in children.items()
            }
        return {"experiment": experiment, "parent": parent, "children": runs}

    def log(
        self,
        run: str,
        key: str,
        params: dict[str, str],
        metrics: list[list[Any]],
        tags: dict[str, str],
        files: list[str],
    ) -> None:
        """Unless the run already holds what `key` stands for."""
        with locked(self.lock):
            held = self.client.get_run(run).data
            if held.tags.get(LOGGED) == key:
                return
            now = int(time.time() * 1000)
            for some in _slices(
                [Param(name, value[:6000]) for name, value in params.items() if name not in held.params], 100
            ):
                self.client.log_batch(run, params=some)
            for some in _slices(
                [Metric(name, value, now, step) for name, value, step in metrics if held.metrics.get(name) != value],
                1000,
            ):
                self.client.log_batch(run, metrics=some)
            for file in files:
                self.client.log_artifact(run, file)
            self.client.set_terminated(run, "FINISHED")
            self.client.log_batch(
                run, tags=[RunTag(name, value[:5000]) for name, value in (tags | {LOGGED: key}).items()]
            )

    def abandon(self, runs: list[str], status: str) -> None:
        """End those runs that have no results."""
        for run in runs:
            if LOGGED not in self.client.get_run(run).data.tags:
                self.client.set_terminated(run, status)


def serve(home: Home) -> None:
    logging.disable(logging.WARNING)
    answers, sys.stdout = sys.stdout, sys.stderr  # MLflow prints links to standard output
    session: Session | Exception
    try:
        session = Session(home)
    except Exception as error:
        session = error
    with closing(answers):
        for line in sys.stdin:
            call, arguments = json.loads(line)
            try:
                if isinstance(session, Exception):
                    raise session
                answer = {"result": getattr(session, call)(**arguments)}
            except Exception as error:
                answer = {"error": str(explain(error) or error)}
            print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve(Home(Path(sys.argv[1])))
