"""The folder that holds everything a user's runs make."""

import os
from dataclasses import dataclass
from pathlib import Path

from scholartok_assets.errors import InputError


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def find(cls, chosen: str | Path | None = None) -> "Home":
        root = Path(chosen or os.environ.get("SCHOLARTOK_HOME") or "data").expanduser().resolve()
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

    def refresh_lock(self, recipe_id: str) -> Path:
        return self.locks / f"refresh-{recipe_id}"

    def releases(self, recipe_id: str) -> Path:
        return self.root / "releases" / recipe_id

    def corpus(self, recipe_id: str, version: str) -> Path:
        return self.root / "corpora" / recipe_id / version

    def state(self, recipe_id: str) -> Path:
        """What is true of this home alone, and so stays out of releases: local paths, the last refresh."""
        return self.root / "state" / recipe_id

    def ledger(self, recipe_id: str, version: str) -> Path:
        return self.state(recipe_id) / "releases" / f"{version}.json"
