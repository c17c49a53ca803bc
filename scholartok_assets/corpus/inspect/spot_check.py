"""A seeded sample of a corpus's documents, decoded and looked for in the sources."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scholartok_assets.chat.labels import ids_of
from scholartok_assets.corpus.clean.causes import is_cleaning
from scholartok_assets.corpus.encode.encoder import DocumentEncoder
from scholartok_assets.corpus.inputs import InputFile
from scholartok_assets.corpus.manifest import CorpusManifest
from scholartok_assets.corpus.tokenizers import CorpusTokenizer, copied_tokenizer, delimiters
from scholartok_assets.recipe.known import ReadOptions
from scholartok_assets.recipe.schema import Output
from scholartok_assets.sources.documents import Document, in_batches, read_documents
from scholartok_assets.sources.drops import BY_A_TEMPLATE, Dropped, total_drops
from scholartok_assets.storage.paths import Place
from scholartok_assets.util.errors import InputError

LONGEST_DECODED = 1 << 22  # tokens: `tokenizers` takes 100 bytes of memory for each


class Drawn(NamedTuple):
    lot: float
    ids: NDArray[np.int32]  # signed, where there are labels
    path: Place


class Draw:
    """Every document draws a lot, and the lowest lots are kept."""

    def __init__(self, tokenizer: CorpusTokenizer, output: Output, size: int, seed: int) -> None:
        self.tokenizer, self.kept = tokenizer, list[Drawn]()
        # Where plain text is cut to rows, what is drawn may be only its last piece. A BOS counts in the first.
        self.room = output.pack if output.packing == "best_fit" else None
        self.lead = int(delimiters(output, tokenizer)[0] is not None)
        self._size, self._generator = size, np.random.default_rng(seed)

    def offer(self, ids: NDArray[Any], starts: NDArray[Any], ends: NDArray[Any], path: Place) -> None:
        lots, highest = self._generator.random(len(starts)), self.kept[-1].lot if len(self.kept) == self._size else 1
        winners = np.flatnonzero((lots < highest) & (ends - starts <= LONGEST_DECODED))
        winners = winners[np.argsort(lots[winners])[: self._size]]
        self.kept += [Drawn(lots[n], ids[starts[n] : ends[n]].astype(np.int32), path) for n in winners]
        self.kept = sorted(self.kept, key=lambda drawn: drawn.lot)[: self._size]


class _Search:
    """The drawn documents of one tokenizer that have not been found yet."""

    def __init__(self, out: Place, tokenizer: CorpusTokenizer, draws: Sequence[Draw]) -> None:
        self._out, self._tokenizer = out, tokenizer
        self._rooms = {(draw.room, draw.lead) for draw in draws if draw.room}
        self._decoder = copied_tokenizer(out, tokenizer).tokenizer
        self.missing = {one.ids.tobytes(): one for draw in draws for one in draw.kept}
        self._drawn = Counter(one.ids.tobytes() for draw in draws for one in draw.kept)
        self.changed = 0  # documents that have the right ids, and do not decode to their text
        self._by_text: dict[str, list[bytes]] = {}
        for key, one in self.missing.items() if not tokenizer.markers else ():
            self._by_text.setdefault(self.decode(one.ids), []).append(key)

    def decode(self, ids: NDArray[np.int32]) -> str:
        return str(self._decoder.decode(ids_of(ids).tolist(), skip_special_tokens=False))

    def by_text(self, documents: Sequence[Document]) -> None:
        for key in (key for document in documents for key in self._by_text.get(document.text, ())):
            self.missing.pop(key, None)

    def by_ids(self, documents: Sequence[Document], reading: ReadOptions) -> None:
        """A tokenizer may change text, as by lowering its case, and a template does. Then only the ids can tell."""
        if reading.has_conversations and not self._tokenizer.chat_templates:
            return
        encoder = DocumentEncoder(self._out, self._tokenizer, reading, fast=True)
        prepared = [one for one in map(encoder.prepare, documents) if not isinstance(one, Dropped)]
        for row in encoder.encode(prepared).rows() if prepared else ():
            for start in (0, *(max((len(row) + lead) // room * room - lead, 0) for room, lead in self._rooms)):
                if self.missing.pop(row[start:].tobytes(), None) and self._by_text and not start:
                    self.changed += self._drawn[row.tobytes()]


def _documents(inputs: Sequence[InputFile], *, parents: bool) -> Iterator[tuple[list[Document], ReadOptions]]:
    for input_file in inputs:
        with closing(read_documents(input_file.file, input_file.reading, parents=parents)) as items:
            yield from ((list(batch.values()), input_file.reading) for batch in in_batches(items))


def compare_with_sources(
    out: Place, manifest: CorpusManifest, draws: Sequence[Draw], inputs: Sequence[InputFile], *, parents: bool
) -> tuple[int, int]:
    """Gives the number of documents that were compared, and of those whose text the tokenizer does not give back.

    Without a budget, the sources' documents are counted too.
    """
    searches = [_Search(out, one, [draw for draw in draws if draw.tokenizer == one]) for one in manifest.tokenizers]
    budgeted, count = any(share.budget is not None for share in manifest.sources.values()), 0
    if not (compared := sum(len(draw.kept) for draw in draws)):
        raise InputError(
            "No whole document can be told from its neighbours, as happens where EOS is an ordinary token or is in the "
            "text template, or where each fills a row."
        )
    for documents, _ in _documents(inputs, parents=parents):
        count += len(documents)
        for search in searches:
            search.by_text(documents)
        if budgeted and not any(search.missing for search in searches):
            break
    for search in (search for search in searches if search.missing):
        for documents, reading in _documents(inputs, parents=parents):
            search.by_ids(documents, reading)
            if not search.missing:
                break
    problems = []
    # Documents that are held out by a scan of their own are among those that the main scan has dropped.
    held = sum(
        t.num_samples for name, t in manifest.splits.items() if name == "train" or not manifest.validation_tokens
    )
    drops = total_drops(share.dropped for share in manifest.sources.values())
    held += sum(count for cause, count in drops.items() if is_cleaning(cause) or cause in BY_A_TEMPLATE)
    if not budgeted and count != held:
        problems.append(f"they have {count:,} documents, and it has {held:,}")
    for search in (search for search in searches if search.missing):
        first = next(iter(search.missing.values()))
        problems.append(
            f"{len(search.missing):,} of its sampled documents are not in them, such as "
            f"{search.decode(first.ids[:30])!r:.80} in {first.path}"
        )
    if problems:
        raise InputError(
            f"The corpus is not what these inputs give: {'; '.join(problems)}. Give the inputs and the options for "
            "reading that it was made with, such as --text-field. If it holds files that are named as test splits, "
            "give --split all."
        )
    return compared, sum(search.changed for search in searches)
