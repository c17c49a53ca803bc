"""Documents to ids under one tokenizer: as they are, through a text template, or through the chat template."""

import functools
import operator
from collections.abc import Callable, Sequence
from string import Formatter
from typing import Any

from scholartok_assets.chat.encoder import MarkerEncoder
from scholartok_assets.chat.renderer import Renderer
from scholartok_assets.chat.turns import Rendered
from scholartok_assets.corpus.tokenizers import CorpusTokenizer, copied_tokenizer, corpus_renderer
from scholartok_assets.encoding.encoder import Encoder, Tokens
from scholartok_assets.recipe.known import ReadOptions
from scholartok_assets.sources.documents import Document
from scholartok_assets.sources.drops import ConversationError, Dropped
from scholartok_assets.storage.paths import Place


@functools.lru_cache(8)
def _load(out: Place, tokenizer_json: str, fast: bool) -> tuple[Encoder, Renderer | None]:
    """A worker does this once, and not for each task."""
    tokenizer = CorpusTokenizer.model_validate_json(tokenizer_json)
    file, templates = copied_tokenizer(out, tokenizer), tokenizer.chat_templates
    if not tokenizer.markers:
        return Encoder(file.read(), fast=fast), None
    renderer = corpus_renderer(templates, tokenizer.template_options, file, tokenizer.roles) if templates else None
    return MarkerEncoder(file.read(), tokenizer.markers, fast=fast), renderer


def forget_encoders() -> None:
    """Frees this process's, whose caches take about 60 MiB each."""
    _load.cache_clear()


def plain_encoder(out: Place, tokenizer: CorpusTokenizer) -> Encoder:
    """With no markers, and with nothing to probe."""
    return _load(out, tokenizer.model_copy(update={"markers": []}).model_dump_json(), False)[0]


def _render(renderer: Renderer, document: Document) -> Rendered | Dropped:
    assert document.conversation
    try:
        return renderer.render(document.conversation)
    except ConversationError as error:
        return error.cause


def _seal(literals: Sequence[tuple[int, str]], document: Document) -> str:
    """`literals` are the text template's, each with its length before it was sealed."""
    pieces, at = list[str](), 0
    for (skipped, literal), length in zip(literals, document.fields, strict=True):
        at += skipped
        pieces += literal, document.text[at : at + length]
        at += length
    return "".join(pieces)


class DocumentEncoder:
    """For documents that are read in one way. `prepare` gives what `encode` takes, or the reason to drop one."""

    def __init__(self, out: Place, tokenizer: CorpusTokenizer, reading: ReadOptions, *, fast: bool) -> None:
        encoder, renderer = _load(out, tokenizer.model_dump_json(), fast)
        self.plain = encoder
        self.prepare: Callable[[Document], Any] = operator.attrgetter("text")
        self.encode: Callable[[Sequence[Any]], Tokens] = encoder.encode
        if isinstance(encoder, MarkerEncoder) and reading.template:
            literals = [(len(text), encoder.markers.seal(text)) for text, *_ in Formatter().parse(reading.template)]
            self.prepare, self.encode = functools.partial(_seal, literals), encoder.encode_sealed
        elif isinstance(encoder, MarkerEncoder) and reading.has_conversations and renderer:
            self.prepare, self.encode = functools.partial(_render, renderer), encoder.encode_chats
