"""The only importer of mlflow. It runs as a process of its own, and answers one line of JSON with another.

Loading MLflow and creating its store take seconds and 250 MiB. Apart, they overlap with sampling.
"""

import json
import logging
import os
import re
import sqlite3
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import sqlalchemy
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag, ViewType
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from scholartok_assets.storage.disk import locked, read_json, replacing
from scholartok_assets.storage.home import Home
from scholartok_assets.tracking.entries import Entry, RunEntry
from scholartok_assets.util.errors import explain
from scholartok_assets.util.records import digest

KEY, RECIPE, RAN_AT, FILES = (f"scholartok.{name}" for name in ("key", "recipe", "ran_at", "files"))
NOTE, DAGSTER_RUN, DAGSTER_URL = "mlflow.note.content", "dagster.run_id", "dagster.run_url"
_OWN_LINK = re.compile(r"http://127\.0\.0\.1:\d+(?=(/runs/)|/\S*/report\.html)")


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


def _follow_move(home: Home) -> None:
    """MLflow keeps absolute addresses for its files. Its default experiment, 0, tells where the home was."""
    now = (home.mlflow / "artifacts").as_uri()
    with closing(sqlite3.connect(home.mlflow / "mlflow.db", timeout=60)) as database, database:
        (default,) = database.execute("SELECT artifact_location FROM experiments WHERE experiment_id = 0").fetchone()
        if (then := default.removesuffix("/0")) != now:
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                database.execute(
                    f"UPDATE {table} SET {column} = ?1 || substr({column}, length(?2) + 1) "
                    f"WHERE instr({column}, ?2) = 1",
                    (now, then),
                )


def _edited(before: dict[str, str], now: dict[str, str]) -> str:
    """The first few keys that differ, by their last words."""
    keys = (key.rpartition(".")[2] for key in now | before if before.get(key) != now.get(key))
    return ", ".join(list(dict.fromkeys(keys))[:3])


class Client:
    """Every call may be repeated, or cut short and repeated: it adds only what a run lacks."""

    def __init__(self, home: Home) -> None:
        self.home, self.lock = home, home.locks / "mlflow"
        self.upload_error: str | None = None  # after one, no more files are sent
        with locked(self.lock):
            if not os.environ.get("MLFLOW_TRACKING_URI"):
                (_follow_move if (home.mlflow / "mlflow.db").exists() else _create_store)(home)
            self.mlflow = MlflowClient(home.tracking_uri)
            self.mlflow.search_experiments(max_results=1)

    def experiment(self, name: str) -> str:
        with locked(self.lock):
            return self._experiment(name)

    def record(self, entry: dict[str, Any]) -> dict[str, Any]:
        with locked(self.lock):
            for unsent in sorted(self.home.unsent.glob("[!.]*")):
                with suppress(Exception):  # it stays for a later run, and must not cost this one its record
                    self._record(Entry.model_validate(read_json(unsent)))
                    if not self.upload_error:
                        unsent.unlink()
            return self._record(Entry.model_validate(entry)) | {"upload_error": self.upload_error}

    def relink(self, dagster_runs: list[str]) -> None:
        """Lead the links of the runs that these have recorded to the ports on which the home is now served."""
        own, token = set(dagster_runs), None
        dagster, reports = self.home.address("dagster"), self.home.address("reports")
        experiments = [one.experiment_id for one in self.mlflow.search_experiments()]
        while page := self.mlflow.search_runs(experiments, f"tags.`{KEY}` != ''", page_token=token):
            for run in (run for run in page if run.data.tags.get(DAGSTER_RUN) in own):
                held = {name: run.data.tags.get(name, "") for name in (NOTE, DAGSTER_URL)}
                for name, then in held.items():
                    if (now := _OWN_LINK.sub(lambda link: dagster if link[1] else reports, then)) != then:
                        self.mlflow.set_tag(run.info.run_id, name, now)
            if not (token := page.token):
                break

    def _experiment(self, name: str) -> str:
        if not (found := self.mlflow.get_experiment_by_name(name)):
            # Without a location, a local store would put files in ./mlruns. A server chooses its own.
            served = self.home.tracking_uri.startswith(("http", "databricks"))
            location = None if served else (self.home.mlflow / "artifacts").as_uri()
            return self.mlflow.create_experiment(name, location, {"mlflow.experimentKind": "custom_model_development"})
        if found.lifecycle_stage == "deleted":
            self.mlflow.restore_experiment(found.experiment_id)
        return str(found.experiment_id)

    def _find(self, experiment: str, tag: str, value: str) -> Run | None:
        """Deleted runs count too, since a new parent would leave the old one's children without any."""
        last_first = [f"tags.`{RAN_AT}` DESC"]
        found = self.mlflow.search_runs([experiment], f"tags.`{tag}` = '{value}'", ViewType.ALL, 1, last_first)
        return next(iter(found), None)

    def _name(self, experiment: str, entry: Entry) -> str:
        """What kind of run it is comes first, since MLflow's table shows little more."""
        kind = f"{entry.purpose} {entry.overrides}".strip()
        if kind == "run":
            last = self._find(experiment, RECIPE, digest(entry.recipe_id)[:20])
            kind = f"edit {_edited(last.data.params, entry.parent.params)}".strip() if last else "first run"
        return f"{kind} {entry.parent.key[:6]}" + (f" of {entry.recipe_id}" * (entry.experiment != entry.recipe_id))

    def _record(self, entry: Entry) -> dict[str, Any]:
        experiment = self._experiment(entry.experiment)
        parent = self._find(experiment, KEY, entry.parent.key) or self.mlflow.create_run(
            experiment, tags={KEY: entry.parent.key}, run_name=self._name(experiment, entry)
        )
        ran_at = max(entry.ran_at, parent.data.tags.get(RAN_AT, ""))
        own_recipe = {RECIPE: digest(entry.recipe_id)[:20], RAN_AT: ran_at}
        self._fill(parent, entry.parent, entry, own_recipe if entry.purpose in ("run", "refresh") else {})
        children, filled = {}, [(parent, entry.parent)]
        for name, child in entry.children.items():
            nested = {"mlflow.parentRunId": parent.info.run_id}
            run = self._find(experiment, KEY, child.key) or self.mlflow.create_run(
                experiment, tags={KEY: child.key, **nested}, run_name=f"{name} ({parent.info.run_name})"
            )
            self._fill(run, child, entry, nested)
            children[name] = run.info.run_id
            filled.append((run, child))
        if entry.columns:
            self._save_view(parent, entry.columns)
        for run, own in filled:
            self._upload(run, own)
        return {"experiment": experiment, "parent": parent.info.run_id, "children": children}

    def _fill(self, run: Run, own: RunEntry, entry: Entry, tags: dict[str, str]) -> None:
        run_id, held, now = run.info.run_id, run.data, int(time.time() * 1000)
        if run.info.lifecycle_stage == "deleted":
            self.mlflow.restore_run(run_id)
        if not run.inputs or not run.inputs.dataset_inputs:
            context = [InputTag("mlflow.data.context", "training")]
            self.mlflow.log_inputs(run_id, [DatasetInput(Dataset(**dict(one)), context) for one in entry.datasets])
        tags = tags | own.tags
        metrics = [
            Metric(name, value, now, 0) for name, value in own.metrics.items() if held.metrics.get(name) != value
        ]
        for name in own.curves.keys() - held.metrics.keys():
            metrics += [Metric(name, value, now, step) for step, value in own.curves[name]]
        # The link leads to the Dagster run that last added a result, and a release is the last result of all.
        if "release" not in held.tags and (metrics or "release" in tags or DAGSTER_RUN not in held.tags):
            dagster_run = own.dagster_run or entry.dagster_run
            url = f"{self.home.address('dagster')}/runs/{dagster_run}"
            note = f"{own.note}\n\n[Open the Dagster run]({url})".strip()
            tags |= {DAGSTER_RUN: dagster_run, DAGSTER_URL: url, NOTE: note}
        self.mlflow.log_batch(
            run_id,
            metrics,
            [Param(name, value) for name, value in own.params.items() if name not in held.params],
            [RunTag(name, value) for name, value in tags.items() if held.tags.get(name) != value],
        )
        if run.info.status != "FINISHED":
            self.mlflow.set_terminated(run_id, "FINISHED")

    def _save_view(self, parent: Run, metrics: list[str]) -> None:
        """As the Share button does. A link alone cannot choose the table's columns."""
        run_id, columns = parent.info.run_id, [f"metrics.`{name}`" for name in metrics]
        view = {"searchFilter": f"tags.`mlflow.parentRunId` = '{run_id}'", "selectedColumns": columns[1:]}
        state = json.dumps(view | {"orderByKey": columns[0], "orderByAsc": True})
        self.mlflow.set_experiment_tag(parent.info.experiment_id, f"mlflow.sharedViewState.{run_id}", state)

    def _upload(self, run: Run, own: RunEntry) -> None:
        """Files go to another store than the figures, which may fail alone."""
        is_due = own.files and run.data.tags.get(FILES) != own.files_key and all(map(os.path.exists, own.files))
        if self.upload_error or not is_due:
            return
        try:
            for file in own.files:
                (self.mlflow.log_artifacts if os.path.isdir(file) else self.mlflow.log_artifact)(run.info.run_id, file)
        except Exception as error:  # each kind of store raises its own
            self.upload_error = f"{run.info.artifact_uri.rpartition(run.info.run_id)[0]}: {explain(error) or error}"
        else:
            self.mlflow.set_tag(run.info.run_id, FILES, own.files_key)


def serve(home: Home) -> None:
    # What MLflow prints and logs may hold the password of its address. Its errors are among the answers.
    logging.disable()
    answers = sys.stdout
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    client: Client | Exception
    try:
        client = Client(home)
    except Exception as error:
        client = error
    with closing(answers):
        for line in sys.stdin:
            call, argument = json.loads(line)
            try:
                if isinstance(client, Exception):
                    raise client
                answer = {"result": getattr(client, call)(argument)}
            except Exception as error:
                answer = {"error": str(explain(error) or error)}
            print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve(Home(Path(sys.argv[1])))
