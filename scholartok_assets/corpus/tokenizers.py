"""A tokenizer as a corpus uses it: with its delimiters, and with the templates of the corpus's sources."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from string import Formatter
from typing import Any, NamedTuple

from scholartok_assets.chat.loading import false_markers, load_renderer, not_tokens, template_source
from scholartok_assets.chat.markers import lookalikes, possible_markers
from scholartok_assets.chat.renderer import Renderer
from scholartok_assets.encoding.encoder import gives_text_back
from scholartok_assets.encoding.pretrained import DEFAULT_TEMPLATE, stated_settings, stated_templates
from scholartok_assets.encoding.tokenizer_files import TokenizerFile
from scholartok_assets.recipe.known import ReadOptions
from scholartok_assets.recipe.schema import Corpus, Output
from scholartok_assets.release.checksums import release_of
from scholartok_assets.release.exports import all_roles, config_files
from scholartok_assets.storage.commits import DamagedError
from scholartok_assets.storage.paths import Place
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.records import Record

log = logging.getLogger("scholartok")
TODAY = datetime(2026, 1, 1)  # for templates that write the date: shards must not depend on when they are made


class CorpusTokenizer(Record):
    name: str
    sha256: str
    size: int
    bos: int | None
    eos: int | None
    roles: dict[str, str]  # the spellings of those, and of padding and unknown
    release: str | None = None  # as ID/VERSION, if it is a release's
    hub_model: str | None = None  # as OWNER/NAME@COMMIT, if it is one
    may_lose_text: bool = False
    adds_bos: bool = False  # whether the tokenizer itself puts it before a text
    chat_templates: dict[str, str] = {}  # by name, and only where the corpus has conversations
    template_options: dict[str, Any] = {}
    files: dict[str, str] = {}  # that go beside its copy. A manifest has only their checksums
    markers: list[str] = []  # the special tokens that its templates can write

    @property
    def dtype(self) -> str:
        return "uint16" if self.size <= 1 << 16 else "uint32"

    @property
    def part_dtype(self) -> str:
        """Signed where labels are needed: see `chat/labels.py`."""
        return self.dtype if not self.chat_templates else "int16" if self.size <= 1 << 15 else "int32"

    @property
    def folder(self) -> str:
        return f"tokenizers/{self.name}"


def corpus_renderer(
    templates: Mapping[str, str], options: Mapping[str, Any], file: TokenizerFile, roles: Mapping[str, str]
) -> Renderer:
    label = f"The chat template for {file.pinned or file.path}"
    return load_renderer(templates, file.tokenizer, roles, label, options=options, now=lambda: TODAY)


def copied_tokenizer(out: Place, tokenizer: CorpusTokenizer) -> TokenizerFile:
    """The corpus's copy. While the corpus is made, `out` is its scratch folder."""
    path = out / tokenizer.folder / "tokenizer.json"
    with suppress(FileNotFoundError, UnicodeError):
        file = TokenizerFile(Path(str(path)), completed=path.read_bytes().decode())
        if file.digest == tokenizer.sha256:
            return file
    raise DamagedError(path)


def _warn_of_false_markers(what: str, markers: list[str], file: TokenizerFile) -> None:
    if markers:
        log.warning(
            "Warning: %s writes %s, which %s does not have as special tokens. They are encoded as text.",
            *(what, ", ".join(markers), file.pinned or file.path),
        )


class ChatSettings(NamedTuple):
    """What a mix says of templates."""

    template: str | None = None  # in place of the tokenizer's own
    options: Mapping[str, Any] = {}

    @classmethod
    def of(cls, mix: Corpus, locate: Callable[[str], Path]) -> "ChatSettings":
        written = mix.chat_template
        return cls(template_source(written, locate(written)) if written else None, mix.template_options)


def _text_markers(file: TokenizerFile, readings: Sequence[ReadOptions]) -> set[str]:
    literals = [literal for reading in readings for literal, *_ in Formatter().parse(reading.template or "")]
    added = [token.content for token in file.tokenizer.get_added_tokens_decoder().values()]
    _warn_of_false_markers("the text template", lookalikes(literals, added), file)
    return {token for token in possible_markers(file.tokenizer) if any(token in literal for literal in literals)}


def _chat_markers(
    file: TokenizerFile, templates: Mapping[str, str], roles: Mapping[str, str], chat: ChatSettings
) -> list[str]:
    if DEFAULT_TEMPLATE not in templates:
        raise InputError(
            f"Conversations need a chat template, and {file.pinned or file.path} has none. Give the corpus one with "
            "`chat_template`. If a recipe has one that its frozen release lacks, run it with --promote."
        )
    renderer = corpus_renderer(templates, chat.options, file, roles)
    unknown = false_markers(renderer.default.template, file.tokenizer)
    if unknown and chat.template:
        raise not_tokens("The chat template", unknown)
    _warn_of_false_markers("the chat template", unknown, file)
    known = {name for template in renderer.templates for name in template.variables}
    if idle := sorted(chat.options.keys() - (known - {"messages", "tools", "add_generation_prompt"})):
        raise InputError(f"The chat template has no option {idle[0]}. Correct `template_options`.")
    return renderer.markers


def _adds_bos(file: TokenizerFile, bos: int | None) -> bool:
    plain, whole = (file.tokenizer.encode("a", add_special_tokens=flag).ids for flag in (False, True))
    is_stated = file.settings("tokenizer_config.json").get("add_bos_token") is True
    return bos is not None and (is_stated or (whole[:1] == [bos] and whole[: len(plain)] != plain))


def describe_tokenizer(
    name: str, file: TokenizerFile, readings: Sequence[ReadOptions], chat: ChatSettings, eos_token: str | None = None
) -> CorpusTokenizer:
    """BOS and EOS are as given, else as the tokenizer's own files name them, else told by their spelling."""
    tokenizer, roles = file.tokenizer, all_roles(file)
    if eos_token and tokenizer.token_to_id(eos_token) is None:
        raise InputError(f"{file.path} has no token {eos_token!r}. Correct --eos-token.")
    roles |= {"eos": eos_token} if eos_token else {}
    bos, eos = (tokenizer.token_to_id(roles[role]) if role in roles else None for role in ("bos", "eos"))
    templates = {DEFAULT_TEMPLATE: chat.template} if chat.template else stated_templates(file)
    has_conversations, markers = any(reading.has_conversations for reading in readings), _text_markers(file, readings)
    if has_conversations:
        markers.update(_chat_markers(file, templates, roles, chat))
    adds_bos = _adds_bos(file, bos)
    return CorpusTokenizer(
        name=name,
        sha256=file.digest,
        size=max(tokenizer.get_vocab().values(), default=0) + 1,
        bos=bos,
        eos=eos,
        roles=roles,
        release=release_of(file),
        hub_model=file.pinned,
        may_lose_text=not gives_text_back(tokenizer),
        adds_bos=adds_bos,
        chat_templates=templates if has_conversations else {},
        template_options=dict(chat.options),
        files=config_files(roles, stated_settings(file) | ({"add_bos_token": True} if adds_bos else {}), templates),
        markers=sorted(markers),
    )


def delimiters(output: Output, tokenizer: CorpusTokenizer) -> tuple[int | None, int | None]:
    """The ids around each document that is not a conversation. Refuses an output that the tokenizer cannot fill."""
    if tokenizer.dtype != "uint16" and (output.dtype == "uint16" or output.format in ("nanogpt", "llmc")):
        raise InputError(
            f"{output.dtype or output.format} holds ids up to 65,535, but the tokenizer {tokenizer.name} has "
            f"{tokenizer.size:,} entries. Choose another format or integer type, or a smaller tokenizer."
        )
    add_bos = output.joins_documents and tokenizer.adds_bos if output.add_bos is None else output.add_bos
    before, after = "bos" if add_bos else None, "eos" if output.add_eos or output.joins_documents else None
    if output.format == "llmc" and not add_bos:
        before, after = "eos", None
    ids = {"bos": tokenizer.bos, "eos": tokenizer.eos, None: None}
    for role in (before, after):
        if role and ids[role] is None:
            raise InputError(
                f"{output.label} marks documents with {role.upper()}, "
                f"but the tokenizer {tokenizer.name} has no such token. "
                f"Add <|{role}|> to the recipe's `special_tokens`; for an outside tokenizer, "
                f"name one as `{role}_token` "
                "in a tokenizer_config.json beside it, or with --eos-token."
            )
    return ids[before], ids[after]


def require_fit(outputs: Iterable[Output], tokenizer: CorpusTokenizer, readings: Iterable[ReadOptions]) -> None:
    """Refuses an output that the tokenizer cannot fill, or that would give a document a delimiter twice."""
    bos, eos = tokenizer.roles.get("bos"), tokenizer.roles.get("eos")
    templates = {(reading.template or "").strip() for reading in readings}
    for output in outputs:
        before, after = delimiters(output, tokenizer)
        if bos and before == tokenizer.bos and any(template.startswith(bos) for template in templates):
            raise _twice(f"begins with {bos}", output)
        if eos and after is not None and any(template.endswith(eos) for template in templates):
            raise _twice(f"ends with {eos}", output)


def _twice(what: str, output: Output) -> InputError:
    return InputError(f"The text template {what}, and {output.label} would add another. Take it out of the template.")
