"""Any tokenizers on any text: the evaluation and the report, with nothing trained and nothing selected."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing

import polars as pl

from scholartok_assets.encoding.tokenizer_files import TokenizerFile
from scholartok_assets.evaluation.cost import costs
from scholartok_assets.evaluation.evidence import Evidence
from scholartok_assets.evaluation.heldout import HeldOut, encode_held_out
from scholartok_assets.evaluation.intervals import Bootstrap
from scholartok_assets.evaluation.metrics import Evaluation, measure
from scholartok_assets.evaluation.passages import passages
from scholartok_assets.evaluation.scripts import by_script
from scholartok_assets.recipe.schema import Model
from scholartok_assets.report.page import Findings
from scholartok_assets.sampling.chunks import cut
from scholartok_assets.sources.discovery.pin import Pin
from scholartok_assets.sources.documents import Document
from scholartok_assets.sources.scan import scan
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.text import size

log = logging.getLogger("scholartok")
CHUNK_CHARACTERS = 1 << 20


def _chunks(name: str, pin: Pin, limit: int) -> Iterator[tuple[str, str, str]]:
    read = 0
    with closing(scan(pin, 0)) as items:
        for document in (item for item in items if isinstance(item, Document)):
            for start in range(0, len(document.text), CHUNK_CHARACTERS):
                if read >= limit:
                    log.info("%s: measuring its first %s; --max-bytes reads more", name, size(read))
                    return
                text = cut(document.text[start : start + CHUNK_CHARACTERS].encode(), max(limit - read, 4)).decode()
                read += len(text.encode())
                yield name, document.parent, text
    if not read:
        raise InputError(f"{name} holds no text. Check the files and --text-field.")


def compare(
    files: Mapping[str, TokenizerFile], inputs: Mapping[str, Pin], limit: int, *, with_passages: bool
) -> Findings:
    """Savings are against the first tokenizer that loses no text."""
    tokenizers = {name: file.tokenizer for name, file in files.items()}
    rows = [row for name, pin in inputs.items() for row in _chunks(name, pin, limit)]
    text = HeldOut(pl.DataFrame(rows, schema=["source", "parent", "text"], orient="row"))
    model = Model()
    encoded = {name: encode_held_out(file.read(), text.texts) for name, file in files.items()}
    measures = {name: measure(text, encoded[name], text.weights_percent, model.context) for name in files}
    lossless = {name: measured for name, measured in measures.items() if measured.checks["roundtrip"]}
    names, comparisons = list(lossless), []
    if len(names) > 1:
        bootstrap = Bootstrap.of(text.chunks, {name: encoded[name].tokens.lengths for name in names}, seed=0)
        comparisons = [bootstrap.compare(names[0], name) for name in names[1:]]
    evidence = Evidence(
        model=model,
        cost=costs(model, lossless) if lossless else {},
        passages=passages(text, tokenizers) if with_passages else [],
        scripts=by_script(text, {name: tokenizers[name] for name in lossless}),
    )
    origins = {name: file.pinned for name, file in files.items() if file.pinned}
    return Findings(", ".join(inputs), Evaluation(candidates=measures), evidence, comparisons, origins=origins)
