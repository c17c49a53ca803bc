"""From rows to documents. Every row becomes a Document or a named reason for dropping it."""

import codecs
import functools
import hashlib
import io
import itertools
import logging
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from string import Formatter
from typing import Any, NamedTuple

from scholartok_assets.recipe.conditions import condition_fields
from scholartok_assets.recipe.known import ReadOptions
from scholartok_assets.recipe.values import template_fields
from scholartok_assets.sources.conditions import ConditionError, with_verdicts
from scholartok_assets.sources.conversations import Conversation
from scholartok_assets.sources.drops import ConversationError, Drop, Dropped
from scholartok_assets.sources.files import File, format_by_name
from scholartok_assets.sources.formats import read_rows, rows
from scholartok_assets.sources.formats.rows import BadRow, Row
from scholartok_assets.sources.layouts import COMPANIONS, Layout, Talk
from scholartok_assets.sources.licenses import is_allowed
from scholartok_assets.sources.lookup import ABSENT, ROWS_TO_FIND_A_FIELD, field_names, lookup, spelled
from scholartok_assets.sources.messages import UnreadFieldError
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.text import named_counts, some_of

log = logging.getLogger("scholartok")
ANY_TEXT = (
    "`text_field` or `text_template`; for conversations, with `messages_field`, or `prompt_field` and `response_field`"
)
_URL = re.compile(r"(?:[a-z][a-z0-9+.-]*://|(?=www\.))([^/?#\s]+)([^#]*)", re.IGNORECASE)


class Document(NamedTuple):
    text: str
    parent: str
    id: str | None
    parent_from: str
    fields: tuple[int, ...] = ()  # the length of each field of a `text_template`
    conversation: Conversation | None = None


def normal_parent(parent: str, segments: int | None = None) -> str:
    """A URL without its scheme, `www.`, fragment and trailing slash, so that one page has one name."""
    if not (url := _URL.match(parent)):
        return parent
    path = url[2] if segments is None else "/".join(url[2].partition("?")[0].split("/")[: segments + 1])
    return url[1].lower().removeprefix("www.") + path.rstrip("/")


def _label(value: object) -> str | None:
    """7, 7.0 and "7" are one name."""
    if value is None or value is ABSENT or value != value:
        return None
    text = str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()
    return text.encode(errors="backslashreplace").decode() or None


_Content = tuple[object, tuple[int, ...], Talk | None]  # a row's text or why it has none, and what else it has


class Fields:
    """Reads the fields that its options name, and knows which of them no row has had yet."""

    def __init__(self, reading: ReadOptions, *, parents: bool) -> None:
        self.reading, self.parents = reading, parents
        self.template = list(Formatter().parse(reading.template or ""))
        named = dict.fromkeys(template_fields(reading.template), "text_template") if reading.template else {}
        chat = [(reading.messages, "messages_field"), *((path, "prompt_field") for path in reading.prompts)]
        chat += [(reading.response, "response_field"), (reading.system, "system_field")]
        named = named or {path: key for path, key in chat if path} or {reading.text or "text": "text_field"}
        named |= {reading.parent: "parent_field"} if reading.parent else {}
        named |= {reading.license: "license_field"} if reading.licenses else {}
        self.unseen = named
        paths = [*named, "id", *(["url"] if parents and not reading.parent else [])]
        paths += [] if reading.text or reading.template or reading.has_conversations else ["content"]
        self.columns = [*paths, *(path.partition(".")[0] for path in paths)]
        tested = condition_fields(reading.where)
        self.columns += [rows.IF_PRESENT + name for path in tested for name in (path, path.partition(".")[0])]
        if reading.has_conversations:
            self._layout = Layout(reading, [*named, "id", "url"])
            self.columns += [rows.IF_PRESENT + name for name in COMPANIONS if name not in reading.ignored]
        self._content = (
            self._filled if self.template else self._conversation if reading.has_conversations else self._text
        )

    def _get(self, row: dict[str, Any], path: str) -> Any:
        value = lookup(row, path)
        if value is ABSENT:
            return None
        self.unseen.pop(path, None)
        return value

    def _filled(self, row: dict[str, Any]) -> _Content:
        values = [self._get(row, name) if name else "" for _, name, _, _ in self.template]
        if any(value is None or value != value for value in values):
            return None, (), None
        if all(value == "" for value in values):
            return "", (), None
        if binary := next((value for value in values if isinstance(value, bytes)), None):
            return binary, (), None
        filled = list(map(spelled, values))
        text = "".join(literal + value for (literal, *_), value in zip(self.template, filled, strict=True))
        return text, tuple(map(len, filled)), None

    def _conversation(self, row: dict[str, Any]) -> _Content:
        try:
            talk = self._layout.read(row, functools.partial(self._get, row))
        except ConversationError as error:
            return error.cause, (), None
        return talk.text or "\n", (), talk  # one that only calls tools has no words

    def _text(self, row: dict[str, Any]) -> _Content:
        text = self._get(row, self.reading.text or "text")
        if text is None and not self.reading.text and (content := lookup(row, "content")) is not ABSENT:
            self.unseen.pop("text", None)
            text = content
        return text, (), None

    def documents(self, found: Iterable[Row]) -> Iterator[tuple[Row, Document | Dropped]]:
        """Each row, with what it gives."""
        for row, is_kept in with_verdicts(found, self.reading.where):
            if isinstance(row, BadRow):
                yield row, Drop.BAD_ROW
                continue
            if not is_kept and self.unseen:
                with suppress(UnreadFieldError):
                    self._document(row)  # it still shows which fields the file has
            yield row, self._document(row) if is_kept else Drop.FILTERED
            row.clear()  # the readers still refer to it while they read the next, and both may be huge

    def _document(self, row: dict[str, Any]) -> Document | Dropped:
        reading = self.reading
        text, fields, talk = self._content(row)
        parent = _label(self._get(row, reading.parent)) if reading.parent else None
        licenses = self._get(row, reading.license) if reading.licenses else None
        if text is None:
            return Drop.NO_TEXT
        if text in ("", b""):
            return Drop.EMPTY_TEXT
        if type(text) is not str:
            return text if isinstance(text, Dropped) else Drop.NOT_TEXT
        if not text.isascii():
            try:
                codecs.readbuffer_encode(text)  # unlike `encode`, it leaves the UTF-8 in the string, for the encoder
            except UnicodeEncodeError:
                return Drop.LONE_SURROGATE
        if reading.licenses and not is_allowed(licenses, reading.licenses):
            return Drop.LICENSE
        name = _label(lookup(row, "id"))
        if not self.parents:
            parent, origin = "", ""
        elif reading.parent:
            if not parent:
                return Drop.NO_PARENT
            parent, origin = normal_parent(parent, reading.parent_segments), reading.parent
        elif own := (url := _label(lookup(row, "url"))) or name:
            parent, origin = normal_parent(own), "url" if url else "id"
        else:
            prompt = talk and talk.question
            parent = hashlib.sha256((prompt or text).encode()).hexdigest()
            origin = f"the {'prompt' if prompt else 'text'}'s hash"
        return Document(text, parent, name, origin, fields, talk.conversation if talk else None)


def read_documents(
    file: File,
    reading: ReadOptions,
    *,
    seed: int | None = None,
    scatter: bool = False,
    parents: bool = True,
    on_open: Callable[[io.RawIOBase], None] = lambda _: None,
) -> Generator[Document | Dropped]:
    """One item per row. `parents=False` saves finding parents where nothing is split."""
    return _documents(file, Fields(reading, parents=parents), seed, scatter, on_open)


def require_fields(file: File, reading: ReadOptions, *, parents: bool) -> None:
    """Reads as far as it takes to see that the file has the fields that are named."""
    fields = Fields(reading, parents=parents)
    with closing(_documents(file, fields, None, False, lambda _: None)) as items:
        next((item for item in items if not fields.unseen), None)


def _documents(
    file: File, fields: Fields, seed: int | None, scatter: bool, on_open: Callable[[io.RawIOBase], None]
) -> Generator[Document | Dropped]:
    seen: dict[str, None] = {}
    number = 0
    with file.open() as raw:
        on_open(raw)
        found = read_rows(file, raw, fields.reading, fields.columns, seed, scatter=scatter)
        try:
            for row, item in fields.documents(found):
                number += 1
                yield item
                del item
                if fields.unseen and isinstance(row, dict):
                    seen |= dict.fromkeys(row)
                    if number > ROWS_TO_FIND_A_FIELD:
                        break
        except (UnreadFieldError, ConditionError) as error:
            raise InputError(f"{file.label}: {error}") from None
    if fields.unseen and (seen or number > ROWS_TO_FIND_A_FIELD):
        path, key = next(iter(fields.unseen.items()))
        advice = ANY_TEXT if key == "text_field" else f"`{key}`"
        advice += ", or with `prompt_field` and `response_field`" * (key == "messages_field")
        lacking = "no row" if number <= ROWS_TO_FIND_A_FIELD else f"none of its first {ROWS_TO_FIND_A_FIELD:,} rows"
        fix = f"Its fields are: {field_names(seen)}. Name the right one with {advice}" if seen else "Remove those rows"
        raise InputError(f"{file.label}: {lacking} has the field `{path}`. {fix}.")


def first_unusable(file: File, reading: ReadOptions, cause: str) -> str | None:
    """A sentence about the first row that is dropped for this cause, if it is near the file's beginning."""
    fields = Fields(reading, parents=True)
    wanted = list(fields.unseen)
    with file.open() as raw:
        found = fields.documents(read_rows(file, raw, reading, fields.columns))
        for number, (row, item) in enumerate(itertools.islice(found, 10 * ROWS_TO_FIND_A_FIELD), 1):
            if isinstance(row, BadRow):
                if cause == Drop.BAD_ROW:
                    return f"In {file.label}, {row.problem}."
            elif item == cause:
                lacking = [f"`{path}`" for path in wanted if lookup(row, path) in (None, ABSENT)]
                has = (
                    f": it has nothing in {lacking[0]}, and its fields are {field_names(row) or 'none'}"
                    if lacking
                    else ""
                )
                return f"One is row {number:,} of {file.label}{has}."
    return None


def stated_licenses(files: Sequence[File], reading: ReadOptions) -> dict[str, int]:
    """The commonest values of the licence field in the first rows of a few files."""
    seen, lenient = Counter[str](), replace(reading, max_bad_rows=200)
    for file in files[:: -(-len(files) // 4)]:
        with file.open() as raw:
            found = read_rows(file, raw, lenient, Fields(reading, parents=False).columns)
            for row in itertools.islice(found, 200):
                if isinstance(row, dict):
                    value = lookup(row, reading.license)
                    seen["no value" if value in (None, ABSENT) else repr(spelled(value)[:120])] += 1
    return dict(seen.most_common(8))


def license_advice(stated: Mapping[str, int]) -> str:
    return (
        "`allowed_spdx_licenses` drops nearly every row. The licences in the first rows of a few files: "
        f"{named_counts(stated)}. List those that you accept, by SPDX identifier or as they are written, like "
        "[CC-BY-4.0, MIT], or name another `license_field`."
    )


def warn_of_unusable(drops: Mapping[tuple[File, ReadOptions], Mapping[str, int]]) -> None:
    """Name the files that gave no document. A module may well be empty, or have no docstring."""
    named = [
        f"{file.label} ({named_counts(own) if own else 'no rows'})"
        for (file, reading), own in drops.items()
        if not reading.docstrings and (file.size or format_by_name(file.name) != "text")
    ]
    if named:
        log.warning("Warning: no row is usable in %s.", some_of(named, 10))


def in_batches(items: Iterable[Document | Dropped], characters: int = 2 << 20) -> Iterator[dict[int, Document]]:
    """The documents among a file's items, by the numbers of their rows."""
    batch, room = dict[int, Document](), characters
    for row, item in enumerate(items, 1):
        if isinstance(item, Document):
            batch[row] = item
            room -= len(item.text) + 32  # a row costs memory too, however short its text
        if room <= 0:
            yield batch
            batch, room = {}, characters
    if batch:
        yield batch
