"""What MLflow is to hold. It is sent to the MLflow process as JSON, or kept as that until MLflow can be reached."""

from typing import Literal

from scholartok_assets.util.records import Record, Versioned

Purpose = Literal["run", "refresh", "experiment", "corpus", "sweep"]


class Dataset(Record):
    name: str
    digest: str
    source_type: str
    source: str


class RunEntry(Record):
    key: str  # the same results always go to the same run
    params: dict[str, str]
    metrics: dict[str, float]
    curves: dict[str, list[tuple[int, float]]] = {}
    tags: dict[str, str]
    note: str = ""
    files: list[str] = []  # of a folder, all that it holds
    files_key: str = ""
    dagster_run: str = ""  # if it is not the entry's


class Entry(Versioned):
    """A parent run and its children, as far as they have been made."""

    experiment: str
    recipe_id: str
    purpose: Purpose
    overrides: str  # or a sweep's keys
    ran_at: str = ""
    dagster_run: str
    datasets: list[Dataset]
    parent: RunEntry
    children: dict[str, RunEntry]
    columns: list[str] = []  # metrics, for a saved view of the children: the first sorts, and the others show
