"""Is a corpus what was written, and is what was written sound? Every output is read to its last token."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scholartok_assets.chat.labels import IGNORED, ids_of, learned_counts
from scholartok_assets.corpus.formats import FORMATS
from scholartok_assets.corpus.formats.reading import MalformedError, Rows, reading_faults, require
from scholartok_assets.corpus.inspect.spot_check import Draw
from scholartok_assets.corpus.manifest import UNLISTED, CorpusManifest, ShardFile, read_corpus
from scholartok_assets.corpus.mix.shares import Tally
from scholartok_assets.corpus.plan import source_folders
from scholartok_assets.corpus.tokenizers import CorpusTokenizer, copied_tokenizer, delimiters
from scholartok_assets.encoding.encoder import Tokens, reserved_tokens
from scholartok_assets.recipe.schema import Output
from scholartok_assets.release.checksums import differences
from scholartok_assets.storage.paths import Place
from scholartok_assets.util.arrays import offsets_of
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.progress import Meter, in_tokens
from scholartok_assets.util.text import some_of


@dataclass(frozen=True)
class _Dataset:
    """One output under one tokenizer: of all sources, or of one."""

    out: Place
    manifest: CorpusManifest
    output: Output
    tokenizer: CorpusTokenizer
    reserved: NDArray[np.bool_]  # by id: special tokens, which neither text nor a template gives
    inner: tuple[str, ...]  # the folder of its source, if the output is by source
    shards: list[ShardFile]
    splits: dict[str, Tally]

    @cached_property
    def marks(self) -> tuple[int | None, int | None]:
        return delimiters(self.output, self.tokenizer)


def _require_none(special: NDArray[Any]) -> None:
    require(not len(special), f"a document holds a special token, id {ids_of(special[:1]).sum()}")


class _Split:
    """Takes one split's rows in order, and finds the documents in them."""

    def __init__(self, dataset: _Dataset, first_uid: int, draw: Draw | None) -> None:
        self.dataset, self.first_uid, self.draw = dataset, first_uid, draw
        self.tokens = self.documents = self.learned = 0
        self.cut = False  # whether its documents are told by their delimiters alone
        self._at_start = True  # of a document, in a stream
        self._open: list[NDArray[Any]] = []  # of the document that the last rows ended in

    def add(self, rows: Rows, path: Place) -> None:
        size, pack = self.dataset.tokenizer.size, self.dataset.output.pack
        require(
            rows.ids.min(initial=0) >= 0 and rows.ids.max(initial=0) < size, f"it has ids outside 0 to {size - 1:,}"
        )
        special = np.flatnonzero(self.dataset.reserved[rows.ids])
        self.tokens += len(rows.ids)
        if self.dataset.output.packing == "best_fit":
            self._add_sequences(rows, special, path)
        elif rows.offsets is None or pack:
            require(rows.offsets is None or (np.diff(rows.offsets) == pack).all(), f"a row does not have {pack} tokens")
            self._add_stream(rows.ids, special, path)
        else:
            self._add_documents(Tokens(self._signed(rows), rows.offsets), rows.uids, special, path)

    def _signed(self, rows: Rows) -> NDArray[Any]:
        if not self.dataset.tokenizer.chat_templates:
            return rows.ids
        if not rows.labels or rows.offsets is None or not np.array_equal(rows.labels.offsets, rows.offsets):
            raise MalformedError("a row does not have a label for each id")
        is_learned, ids = rows.labels.ids != IGNORED, rows.ids.astype(np.int32)
        require((rows.labels.ids == ids)[is_learned].all(), f"a label is neither its id nor {IGNORED}")
        self.learned += int(is_learned.sum())
        return np.where(is_learned, ids, ~ids)

    def _add_documents(
        self, tokens: Tokens, uids: NDArray[np.int64] | None, special: NDArray[np.intp], path: Place
    ) -> None:
        (before, after), count = self.dataset.marks, len(tokens.lengths)
        require(uids is None or (uids == self.first_uid + self.documents + np.arange(count)).all(), "its uids skip")
        is_plain = learned_counts(*tokens) == tokens.lengths
        for mark, places in ((before, tokens.offsets[:-1]), (after, tokens.offsets[1:] - 1)):
            if mark is not None:
                require((tokens.ids[places[is_plain]] == mark).all(), f"a document lacks its delimiter, {mark}")
                special = np.setdiff1d(special, places[is_plain])
        _require_none(tokens.ids[special])
        self.documents += count
        if self.draw:
            skipped = (is_plain & (mark is not None) for mark in (before, after))
            self.draw.offer(tokens.ids, tokens.offsets[:-1] + next(skipped), tokens.offsets[1:] - next(skipped), path)

    def _add_sequences(self, rows: Rows, special: NDArray[np.intp], path: Place) -> None:
        room, eos, self.cut = self.dataset.output.pack or 0, self.dataset.tokenizer.eos, True
        if not rows.seq_lengths or rows.offsets is None:
            raise MalformedError("it has no seq_lengths")
        tokens = Tokens(self._signed(rows), offsets_of(rows.seq_lengths.ids))
        require(np.array_equal(tokens.offsets[rows.seq_lengths.offsets], rows.offsets), "seq_lengths do not fill a row")
        require(tokens.lengths.min() > 0 and np.diff(rows.offsets).max() <= room, f"a row has over {room} tokens")
        is_plain, is_short = learned_counts(*tokens) == tokens.lengths, tokens.lengths < room
        lasts = tokens.offsets[1:] - 1
        require((tokens.ids[lasts[is_plain & is_short]] == eos).all(), f"a document lacks its delimiter, {eos}")
        firsts = tokens.offsets[:-1]
        has_bos = is_plain & (tokens.ids[firsts] == self.dataset.marks[0])  # a later piece of a document has none
        marked = np.concatenate([firsts[has_bos], lasts[is_plain & (tokens.ids[lasts] == eos)]])
        _require_none(tokens.ids[np.setdiff1d(special, marked)])
        if self.draw:  # one that fills a row may have been cut at either end
            drawn = is_short & (tokens.lengths > 1)
            self.draw.offer(tokens.ids, (firsts + has_bos)[drawn], (tokens.offsets[1:] - is_plain)[drawn], path)

    def _without_bos(self, ids: NDArray[Any], bos: int, eos: int) -> NDArray[Any]:
        if not self.dataset.reserved[eos]:  # then nothing tells where a document begins
            return np.delete(ids, ids == bos)
        ends = np.flatnonzero(ids == eos)
        starts = (ends[self._at_start :: 2] if bos == eos else ends) + 1
        starts = np.append(0, starts) if self._at_start else starts
        self._at_start = len(ids) in starts[-1:]
        starts = starts[starts < len(ids)]
        require((ids[starts] == bos).all(), f"a document lacks its delimiter, {bos}")
        return np.delete(ids, starts)

    def _add_stream(self, ids: NDArray[Any], special: NDArray[np.intp], path: Place) -> None:
        eos, (before, after), self.cut = self.dataset.tokenizer.eos, self.dataset.marks, True
        if before is not None and after is not None:
            ids = self._without_bos(ids, before, after)
            special = np.flatnonzero(self.dataset.reserved[ids])
        _require_none(ids[special][ids[special] != eos])
        self.documents += len(special)
        if self.draw and len(special):
            if self.documents > len(special) or after is not None:
                whole = np.concatenate([*self._open, ids[: special[0]]])
                self.draw.offer(whole, np.array([0]), np.array([len(whole)]), path)
            self.draw.offer(ids, special[:-1] + 1, special[1:], path)
            self._open = [ids[special[-1] + 1 :]]
        elif self.draw and self.dataset.reserved[eos]:
            self._open.append(ids)

    def require_counts(self, name: str) -> None:
        manifest, output, tokenizer = self.dataset.manifest, self.dataset.output, self.dataset.tokenizer
        tally = self.dataset.splits[name]
        key = "/".join([output.label, *self.dataset.inner, tokenizer.name, name])
        packed = manifest.packing.get(key)
        left = packed.tokens_left_out if packed else manifest.leftover_tokens.get(key, 0)
        if not packed and (not self.cut or self.dataset.reserved[tokenizer.eos]):
            # The tokens that are left after the last packed row end one document at least, and one each at most.
            agree = min(left, 1) <= tally.num_samples - self.documents <= left
            require(agree, f"it has {self.documents:,} documents, and the manifest says {tally.num_samples:,}")
        if tokenizer == manifest.tokenizers[0]:  # whose tokens the manifest counts
            added = (tally.num_samples - tally.num_conversations) * sum(mark is not None for mark in self.dataset.marks)
            tokens = tally.num_tokens + added - left
            require(self.tokens == tokens, f"it has {self.tokens:,} tokens, and by the manifest it has {tokens:,}")
            agree = not tokenizer.chat_templates or 0 <= tally.num_learned + added - self.learned <= left
            require(agree, f"{self.learned:,} of its tokens are learned, and the manifest says {tally.num_learned:,}")


def _problems(dataset: _Dataset, draw: Draw | None, meter: Meter) -> Iterator[str]:
    splits = dataset.splits
    first_uids = itertools.accumulate((tally.num_samples for tally in splits.values()), initial=0)
    for name, first_uid in zip(splits, first_uids, strict=False):
        split, place = _Split(dataset, first_uid, draw), ""
        try:
            with reading_faults(dataset.output.format):
                for place in (shard.path for shard in dataset.shards if shard.split == name):
                    path = dataset.out / place
                    for rows in FORMATS[dataset.output.format].read(path, dataset.tokenizer.dtype):
                        before = split.tokens
                        split.add(rows, path)
                        meter.add(split.tokens - before)
            place = f"the {name} split of {dataset.output.label} ({dataset.tokenizer.name})"
            split.require_counts(name)
        except MalformedError as error:
            yield f"{place}: {error}"


def _datasets(
    out: Place, manifest: CorpusManifest, tokenizer: CorpusTokenizer
) -> Iterator[tuple[Output, list[_Dataset]]]:
    specials, reserved = reserved_tokens(copied_tokenizer(out, tokenizer).tokenizer), np.zeros(tokenizer.size, np.bool_)
    reserved[[number for token, number in specials.items() if token not in tokenizer.markers]] = True
    shards: dict[tuple[str, str | None], list[ShardFile]] = {}
    for shard in manifest.shards:
        if shard.tokenizer == tokenizer.name:
            shards.setdefault((shard.output, shard.source), []).append(shard)
    folders = source_folders(manifest.sources)
    for output in manifest.outputs:
        datasets = []
        for source in manifest.sources if output.by_source else [None]:
            inner, splits = ((folders[source],), manifest.sources[source].splits) if source else ((), manifest.splits)
            files = shards.get((output.label, source), [])
            datasets.append(_Dataset(out, manifest, output, tokenizer, reserved, inner, files, splits))
        yield output, datasets


def verify_corpus(out: Place, *, sample: int = 0, seed: int = 0) -> tuple[CorpusManifest, list[Draw]]:
    """Also draws up to `sample` documents from each output, under each tokenizer."""
    manifest, draws = read_corpus(out), []
    problems = differences(out, manifest.files, UNLISTED)
    tokens = sum(tally.num_tokens for tally in manifest.splits.values())
    meter = Meter("Reading", tokens * len(manifest.outputs) * len(manifest.tokenizers), in_tokens, quiet_if_brief=True)
    for tokenizer in () if problems else manifest.tokenizers:
        for output, datasets in _datasets(out, manifest, tokenizer):
            draw = Draw(tokenizer, output, sample, seed) if sample else None
            draws += [draw] if draw else []
            problems += (problem for dataset in datasets for problem in _problems(dataset, draw, meter))
    if problems:
        raise InputError(
            f"{out} is not a sound corpus: {some_of(problems, 10)}. Run the command that made it again, which mends "
            "files that have changed or gone, and move away any that are not in the manifest. If that does not help, "
            "tokenize into a new folder."
        )
    return manifest, draws
