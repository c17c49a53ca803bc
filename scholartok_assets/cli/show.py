import itertools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scholartok_assets.cli.common import say
from scholartok_assets.util.errors import InputError

if TYPE_CHECKING:
    from scholartok_assets.corpus.inspect.show import ShownRow

LONGEST_SPAN = 1200  # characters


def _shortened(text: str) -> str:
    if len(text) <= LONGEST_SPAN:
        return text
    half = LONGEST_SPAN // 2
    return f"{text[:half]} [… {len(text) - 2 * half:,} more characters; --full shows them …] {text[-half:]}"


def _print(row: "ShownRow", *, full: bool) -> None:
    """All of the corpus's own text stands to the right of a bar, so none can pass for a mark."""
    say(f"Row {row.row} of {row.split}: {len(row.input_ids):,} tokens, in {row.file}")
    for document in row.documents:
        margin = " " * (2 if row.labels is None else 8)
        origin = ": ".join(filter(None, (document.source, document.document))).replace("\n", "\\n")
        say(f"{margin}┌ {origin}".rstrip())
        for span in document.spans:
            mark = "learned " if span.learned and row.labels is not None else margin
            text = (span.text if full else _shortened(span.text)).replace("\n", "⏎\n").removesuffix("\n")
            say("\n".join(f"{mark}│ {line}" for line in text.split("\n")))
        say(f"{margin}└ {'end of document' if document.ends else 'goes on in another row'}, {document.tokens:,} tokens")
    say()


def show(
    corpus: Annotated[str, typer.Argument(help="A corpus, in a folder or at a URL.")],
    row: Annotated[int | None, typer.Option(min=0, help="The row to show, counted from 0.")] = None,
    count: Annotated[int | None, typer.Option(min=1, help="How many rows. Default: 1 with --row, else 3.")] = None,
    split: Annotated[str, typer.Option(help="train, validation or test.")] = "train",
    source: Annotated[str | None, typer.Option(help="Only rows that hold text of this source.")] = None,
    output: Annotated[str | None, typer.Option(help="Which output to read. Default: the first.")] = None,
    tokenizer: Annotated[str | None, typer.Option(help="Whose ids to read. Default: the first's.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Do not shorten long texts.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list with a record for each row.")] = False,
) -> None:
    """Decode rows of a corpus, with the ends of documents and the learned tokens marked."""
    from scholartok_assets.corpus.inspect.show import Viewer
    from scholartok_assets.corpus.manifest import read_corpus
    from scholartok_assets.recipe.addresses import output_place

    out = output_place(corpus, Path)
    viewer = Viewer(out, read_corpus(out), split, source, output, tokenizer)
    if not (rows := list(itertools.islice(viewer.rows_from(row or 0), count or (3 if row is None else 1)))):
        raise InputError(
            f"No row of {split} from row {row or 0} on holds text of {source}. Try another --row or --split."
        )
    if as_json:
        return say(json.dumps([one.model_dump() for one in rows]))
    for one in rows:
        _print(one, full=full)
    return None
