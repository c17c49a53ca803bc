"""Where a corpus's text is from, as its manifest, its cards and its report tell it. No path of this machine is told."""

import itertools
from collections.abc import Mapping
from pathlib import Path

from scholartok_assets.recipe.addresses import is_url
from scholartok_assets.recipe.schema import Source
from scholartok_assets.sources.discovery.cards import CARD, card_licenses
from scholartok_assets.sources.discovery.pin import Pin
from scholartok_assets.storage.store import Hints
from scholartok_assets.util.records import Record

MOST_LISTED = 100  # sources in a table


class SourceOrigin(Record):
    place: str
    commit: str | None  # of a Hub dataset
    card_licenses: list[str]
    allowed_licenses: list[str]  # if its rows were filtered by theirs
    where: str | None

    @classmethod
    def of(cls, source: Source, pin: Pin, store: Hints) -> "SourceOrigin":
        place, card = "installed packages", ""
        if source.repo:
            from scholartok_assets.sources.discovery.hub import hub_card  # its client costs local reads 0.4 s

            place, card = source.repo, hub_card(source, source.repo, pin.revision, store)
        elif source.path and is_url(source.path):
            place = source.path
        elif source.path:
            place, file = "local files", Path(source.path, CARD)
            card = file.read_text("utf-8-sig", "replace") if file.is_file() else ""
        return cls(
            place=source.source_url if source.source_url and not source.repo else place,
            commit=pin.revision if source.repo else None,
            card_licenses=card_licenses(card),
            allowed_licenses=list(source.allowed_spdx_licenses),
            where=source.where,
        )

    @property
    def licenses(self) -> str:
        stated, allowed = ", ".join(self.card_licenses), ", ".join(self.allowed_licenses)
        return "; ".join(filter(None, [stated, allowed and f"only rows under {allowed}"])) or "not stated"


def origins_table(origins: Mapping[str, SourceOrigin]) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
    rows: list[tuple[str, ...]] = [
        (name, origin.place, origin.commit or "", origin.licenses, origin.where or "all")
        for name, origin in itertools.islice(origins.items(), MOST_LISTED)
    ]
    if len(origins) > MOST_LISTED:
        rows.append((f"{len(origins) - MOST_LISTED:,} more", "see manifest.json", "", "", ""))
    return ("Source", "From", "Commit", "Licences", "Rows"), rows
