"""One run's text: its sources' pins, their samples and the mixture."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import TypeVar

from scholartok_assets.errors import ScholartokError, combine, explain
from scholartok_assets.recipe.known import read_options
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.sampling.mixture import (
    MIXTURE,
    Mixture,
    MixtureSettings,
    SpareExhaustedError,
    mix_samples,
    read_mixture,
)
from scholartok_assets.sampling.sample import SAMPLE, SPARE_PERCENT, SampleSettings, read_scan, sample
from scholartok_assets.sampling.split import Split
from scholartok_assets.sources.pin import Pin, pin
from scholartok_assets.sources.scan import scan
from scholartok_assets.store import Result, Store
from scholartok_assets.text import size
from scholartok_assets.training.fit import TrainingText

log = logging.getLogger("scholartok")
T = TypeVar("T")

SOURCES_AT_ONCE = 12
PROGRESS_SECONDS = 5


def for_each_source(
    names: Iterable[str], work: Callable[[str], T], stop: Event | None = None
) -> Iterator[tuple[str, T]]:
    """Results as they finish. A source that fails stops no other; all failures are raised together at the end."""
    failures: dict[str, ScholartokError] = {}
    with ThreadPoolExecutor(SOURCES_AT_ONCE) as pool:
        pending = {pool.submit(work, name): name for name in names}
        try:
            for done in as_completed(pending):
                name, error = pending[done], done.exception()
                if error is None:
                    yield name, done.result()
                elif known := explain(error):
                    failures[name] = type(known)(f"Source {name}: {known}")
                else:
                    raise error
        except BaseException:
            (stop or Event()).set()
            raise
    if failures:
        raise combine([failures[name] for name in pending.values() if name in failures])


class Data:
    """`revisions` replace the recipe's pins, by source name."""

    def __init__(
        self, recipe: Recipe, store: Store, revisions: Mapping[str, str], pins: dict[str, Pin] | None = None
    ) -> None:
        self.recipe, self.store, self.revisions = recipe, store, revisions
        self.names = [source.name for source in recipe.sources]
        self._pins = pins or {}
        self._stop = Event()

    def pin(self, name: str) -> Pin:
        if name not in self._pins:
            source, revision = self.recipe.source(name), self.revisions.get(name)
            if revision and not source.repo:  # a refresh could not reach these files, and keeps their last sample
                self._pins[name] = Pin(revision, revision, (), read_options(source))
            else:
                source = source.model_copy(update={"revision": revision}) if revision else source
                self._pins[name] = pin(source, self.store, self.recipe.locate)
        return self._pins[name]

    @cached_property
    def pins(self) -> dict[str, Pin]:
        found = dict(for_each_source(self.names, self.pin))
        return {name: found[name] for name in self.names}

    def _sample(self, name: str, spare_percent: int = SPARE_PERCENT) -> Result:
        pinned, order = self.pin(name), replace(SampleSettings.of(self.recipe, name), spare_percent=spare_percent)
        next_report = time.monotonic() + PROGRESS_SECONDS

        def progress(rows: int, share: float) -> None:
            nonlocal next_report
            if self._stop.is_set():
                raise KeyboardInterrupt
            if time.monotonic() > next_report:
                next_report = time.monotonic() + PROGRESS_SECONDS
                log.info("%s: %.0f%% sampled, after %s rows", name, 100 * share, f"{rows:,}")

        def draw(folder: Path) -> None:
            with closing(scan(pinned, order.seed)) as items:
                sample(items, order, folder, progress)
            found = read_scan(folder)
            log.info("%s: sampled %s from %s rows", name, size(sum(found.bytes.values())), f"{found.scanned:,}")

        return self.store.result(SAMPLE, (pinned.fingerprint, pinned.reading, order), draw)

    def samples(self, names: Iterable[str]) -> Iterator[tuple[str, Result]]:
        return for_each_source(names, self._sample, self._stop)

    @cached_property
    def mixed(self) -> Result:
        drawn, mix = dict(self.samples(self.names)), MixtureSettings.of(self.recipe)
        samples = {name: drawn[name].folder for name in self.names}

        def fill(folder: Path) -> None:
            spare = dict.fromkeys(samples, SPARE_PERCENT)
            while True:
                try:
                    return mix_samples(samples, mix, folder)
                except SpareExhaustedError as short:
                    for name in short.sources:
                        log.info("%s: duplicates used up its spare text; reading further", name)
                        spare[name] *= 5
                        samples[name] = self._sample(name, spare[name]).folder

        return self.store.result(MIXTURE, ([drawn[name].key for name in self.names], mix), fill)

    @cached_property
    def mixture(self) -> Mixture:
        return read_mixture(self.mixed.folder)

    def split(self, split: Split) -> Path:
        return self.mixed.folder / f"{split}.parquet"

    @property
    def training_text(self) -> TrainingText:
        return TrainingText(
            self.split("train"), {name: account.train.digest for name, account in self.mixture.sources.items()}
        )

    @property
    def notices(self) -> list[str]:
        """Where the mixture is not quite what the recipe asks for."""
        notices = []
        for split, asked in MixtureSettings.of(self.recipe).totals.items():
            parts = {name: account.of(split) for name, account in self.mixture.sources.items()}
            if sum(part.quota for part in parts.values()) < asked:
                notices.append(f"The {split} split was shrunk from {size(asked)} to {size(self.mixture.bytes(split))}.")
            if few := [name for name, part in parts.items() if part.too_few_parents]:
                notices.append(f"Too few parents in {', '.join(few)}: one gives over a tenth of the {split} quota.")
        return notices
