"""One run's tokenizers and their measurements. Asking for anything makes what it needs, or finds it in the store."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scholartok_assets.encoding import load_tokenizer
from scholartok_assets.evaluation.heldout import ENCODED, Encoded, HeldOut, encode_held_out
from scholartok_assets.evaluation.intervals import Bootstrap
from scholartok_assets.evaluation.leakage import Leakage, audit_leakage
from scholartok_assets.evaluation.metrics import Evaluation, Measures, measure
from scholartok_assets.evaluation.selection import Selection, select
from scholartok_assets.home import Home
from scholartok_assets.pipeline.data import Data
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.sources.tokenizer_files import TokenizerFile, find_tokenizer, short_names
from scholartok_assets.store import Step, Store, digest
from scholartok_assets.training.bytelevel import Digits, check_patterns
from scholartok_assets.training.fit import Candidate, Fit, cut_to_size, fit, fit_challenger

MEASURES, SELECTION, LEAKAGE = Step("measures", 1), Step("selection", 1), Step("leakage", 1)


def baseline_names(recipe: Recipe) -> dict[str, str]:
    return short_names(list(recipe.baselines), set(recipe.candidates))


class Build:
    def __init__(self, recipe: Recipe, home: Home, revisions: Mapping[str, str] | None = None) -> None:
        self.recipe, self.home, self.store = recipe, home, Store(home.store)
        self.data = Data(recipe, self.store, revisions or {})
        self._candidates: dict[str, Candidate] = {}

    def check_before_download(self) -> None:
        check_patterns(self.recipe)
        for name, file in self.baselines.items():
            load_tokenizer(file.read(), f"The baseline {name}")

    @cached_property
    def baselines(self) -> dict[str, TokenizerFile]:
        return {
            name: find_tokenizer(written, self.recipe.locate(written))
            for name, written in baseline_names(self.recipe).items()
        }

    def fit_on(self, data: Data) -> Fit:
        wanted = max(self.recipe.vocab_sizes) - 256 - len(self.recipe.special_tokens)
        return fit(self.store, data.training_text, Digits(), wanted, self.recipe.trainer)

    @cached_property
    def fit(self) -> Fit:
        return self.fit_on(self.data)

    def candidate(self, name: str) -> Candidate:
        if name not in self._candidates:
            recipe, fitted = self.recipe, self.fit
            for challenger in recipe.challengers:
                if challenger.label == name:
                    fitted = fit_challenger(
                        self.store, self.data.training_text, challenger, recipe.special_tokens, recipe.trainer
                    )
            self._candidates[name] = cut_to_size(
                self.store, fitted, name, recipe.candidates[name], recipe.special_tokens
            )
        return self._candidates[name]

    @property
    def candidates(self) -> dict[str, Candidate]:
        return {name: self.candidate(name) for name in self.recipe.candidates}

    def tokenizer(self, name: str) -> TokenizerFile:
        return self.baselines.get(name) or self.candidate(name).file

    @cached_property
    def held_out(self) -> HeldOut:
        return HeldOut.read(self.data.split("validation"))

    def _encoding_of(self, file: TokenizerFile, size: int | None) -> object:
        return ENCODED, file.digest, size, self.data.mixture.digest("validation")

    def encode(self, file: TokenizerFile, size: int | None = None) -> Encoded:
        """The held-out text under any tokenizer."""

        def fill(folder: Path) -> None:
            encode_held_out(file.read(), self.held_out.texts, size).save(folder)

        return Encoded.read(self.store.result(ENCODED, self._encoding_of(file, size), fill).folder)

    def encoded(self, name: str) -> Encoded:
        return self.encode(self.tokenizer(name), self.recipe.candidates.get(name))

    def measures(self, name: str) -> Measures:
        weights = {source: float(100 * weight) for source, weight in self.recipe.weights.items()}
        inputs = (
            self._encoding_of(self.tokenizer(name), self.recipe.candidates.get(name)),
            weights,
            self.recipe.model.context,
        )
        return self.store.record(
            MEASURES,
            inputs,
            Measures,
            lambda: measure(self.held_out, self.encoded(name), weights, self.recipe.model.context),
        )

    @cached_property
    def evaluation(self) -> Evaluation:
        return Evaluation(
            candidates={name: self.measures(name) for name in self.recipe.candidates},
            baselines={name: self.measures(name) for name in self.baselines},
        )

    @property
    def lossless(self) -> list[str]:
        """Every candidate, and the baselines whose counts can be believed."""
        return [
            *self.recipe.candidates,
            *(name for name, m in self.evaluation.baselines.items() if m.checks["roundtrip"]),
        ]

    @cached_property
    def contest(self) -> str:
        """A hash of all that the decision depends on."""
        tokenizers = [(name, self._encoding_of(self.tokenizer(name), None)) for name in self.lossless]
        return digest(tokenizers, self.recipe.contenders, self.recipe.selection, self.recipe.seed)

    def _select(self, rows: NDArray[np.bool_] | None = None) -> Selection:
        rows = np.ones(len(self.held_out.texts), np.bool_) if rows is None else rows
        counts = {name: self.encoded(name).tokens.lengths[rows] for name in self.lossless}
        bootstrap = Bootstrap.of(self.held_out.chunks.filter(rows), counts, self.recipe.seed)
        return select(bootstrap, self.recipe.contenders, self.recipe.selection)

    @cached_property
    def selection(self) -> Selection:
        selection = self.store.record(SELECTION, self.contest, Selection, self._select)
        lossy = [
            f"The baseline {name} loses text, so no saving is claimed for it."
            for name in self.baselines
            if name not in self.lossless
        ]
        return selection.model_copy(update={"warnings": [*selection.warnings, *self.data.notices, *lossy]})

    @cached_property
    def leakage(self) -> Leakage:
        examples = self.recipe.report.passages
        splits = self.data.split("validation"), self.data.split("train")
        inputs = SELECTION, self.contest, self.data.mixture.digest("train"), examples
        return self.store.record(
            LEAKAGE, inputs, Leakage, lambda: audit_leakage(self.held_out, *splits, self._select, examples=examples)
        )
