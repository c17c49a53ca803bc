"""The folder that holds everything a user's runs make."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from scholartok_assets.storage.disk import read_json
from scholartok_assets.util.errors import InputError, refuse_url

DEFAULT_PORTS = {"dagster": 3000, "mlflow": 5000, "reports": 3001}


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def find(cls, chosen: str | Path | None = None) -> "Home":
        written = chosen or os.environ.get("SCHOLARTOK_HOME") or "data"
        refuse_url(written, "Name a local folder with --home or SCHOLARTOK_HOME")
        root = Path(written).expanduser().resolve()
        if root.exists() and not root.is_dir():
            raise InputError(f"The home {root} is a file. Name a folder with --home or SCHOLARTOK_HOME.")
        return cls(root)

    @property
    def store(self) -> Path:
        return self.root / "store"

    @property
    def locks(self) -> Path:
        return self.root / "state" / ".locks"

    @property
    def store_lock(self) -> Path:
        """Runs share it, and pruning takes it alone."""
        return self.locks / "store"

    def owns(self, name: str) -> bool:
        """Whether this really is a home, and that one of its folders, which are never read as a source."""
        folders = ("store", "state", "releases", "corpora", "dagster", "mlflow", "comparisons")
        return name in folders and (self.locks.exists() or (self.store / ".locks").exists())

    def refresh_lock(self, recipe_id: str) -> Path:
        return self.locks / f"refresh-{recipe_id}"

    @property
    def mlflow(self) -> Path:
        return self.root / "mlflow"

    @property
    def unsent(self) -> Path:
        """What MLflow could not be told, until it can."""
        return self.root / "state" / ".unsent"

    @staticmethod
    def sqlite_uri(path: Path) -> str:
        return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")

    @property
    def tracking_uri(self) -> str:
        return os.environ.get("MLFLOW_TRACKING_URI") or self.sqlite_uri(self.mlflow / "mlflow.db")

    @property
    def ports(self) -> Path:
        """Where `scholartok ui` last served, for the links that runs record."""
        return self.root / "state" / ".ports.json"

    def address(self, service: Literal["dagster", "mlflow", "reports"]) -> str:
        if service == "mlflow" and self.tracking_uri.startswith("http"):
            scheme, _, rest = self.tracking_uri.partition("://")
            return f"{scheme}://{rest.rpartition('@')[2]}".rstrip("/")
        return f"http://127.0.0.1:{self.port(service)}"

    def port(self, service: str) -> int:
        saved: dict[str, int] = read_json(self.ports) if self.ports.exists() else {}
        return (DEFAULT_PORTS | saved)[service]

    def releases(self, recipe_id: str) -> Path:
        return self.root / "releases" / recipe_id

    def corpora(self, recipe_id: str) -> Path:
        return self.root / "corpora" / recipe_id

    def corpora_elsewhere(self, recipe_id: str) -> Path:
        """For each corpus that has an `out`, a folder with copies of what describes it."""
        return self.state(recipe_id) / "corpora"

    def state(self, recipe_id: str) -> Path:
        """What is true of this home alone, and so stays out of releases: local paths, the last refresh."""
        return self.root / "state" / recipe_id

    def ledger(self, recipe_id: str, version: str) -> Path:
        return self.state(recipe_id) / "releases" / f"{version}.json"
