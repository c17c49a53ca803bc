"""What `init` proposes for a source, from a look at its rows. It writes that into the recipe; no reader guesses."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from scholartok_assets.recipe.schema import Source
from scholartok_assets.sources.discovery.pin import Pin
from scholartok_assets.sources.drops import ConversationError
from scholartok_assets.sources.formats import read_rows
from scholartok_assets.sources.formats.rows import IF_PRESENT
from scholartok_assets.sources.lookup import ABSENT, lookup
from scholartok_assets.sources.messages import as_messages

ROWS, MOST_FILES, ROWS_WITH_TEXT = 20_000, 20, 50
FEWEST_PARENTS = 30  # or the splits may not be filled
_MESSAGES = ("messages", "conversations", "conversation", "chat", "dialogue", "chosen")
_PROMPTS = ("instruction", "prompt", "question", "query", "problem", "input")
_RESPONSES = ("output", "response", "completion", "answer", "chosen", "solution", "target")
_TEXTS = ("text", "content")
_OTHER_TEXTS = ("body", "article", "raw_content", "markdown", "code", "story", "passage", "document", "sentence")
_NAMED = ("text_field", "messages_field", "prompt_field", "response_field", "system_field", "parent_field")
_PARENTS = [
    f"{record}{name}"
    for name in (
        *("repo_name", "repository_name", "max_stars_repo_name", "repo_id", "repository", "repo"),
        *("book_id", "book_url", "book_title", "book", "paper_id", "article_id", "document_id", "doc_id"),
        *("thread_id", "conversation_id", "title"),
    )
    for record in ("", "metadata.", "meta.")
]


def _look(pin: Pin, paths: Sequence[str], count: int) -> list[dict[str, Any]]:
    files, rows = pin.files[:: -(-len(pin.files) // MOST_FILES)], list[dict[str, Any]]()
    columns = [IF_PRESENT + name for path in paths for name in (path, path.partition(".")[0])]
    for file in files:
        with file.open() as raw:
            for row in itertools.islice(read_rows(file, raw, pin.reading, columns), -(-count // len(files))):
                if isinstance(row, dict):
                    rows.append({path: own for path in paths if (own := lookup(row, path)) not in (ABSENT, None, "")})
    return rows


def _are_messages(value: object) -> bool:
    with suppress(ConversationError):
        return bool(as_messages(value))
    return False


def _layout(rows: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    def usual(names: Sequence[str]) -> list[str]:
        return [name for name in names if 2 * sum(name in row for row in rows) > len(rows)]

    for name in usual(_MESSAGES):
        if any(_are_messages(row.get(name)) for row in rows):
            return {"messages_field": name}
    prompts, responses = usual(_PROMPTS), usual(_RESPONSES)
    if prompts and responses and (prompts[0] == "instruction" or not usual(_TEXTS)):  # Alpaca has its rows as text too
        return {"prompt_field": prompts[0], "response_field": responses[0]}
    return {"text_field": others[0]} if not usual(_TEXTS) and (others := usual(_OTHER_TEXTS)) else {}


def _parent(rows: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """A title counts only if it recurs, since it may as well be one document's."""
    for path in (path for path in _PARENTS if rows and all(path in row for row in rows)):
        distinct = len({str(row[path]) for row in rows})
        if distinct >= FEWEST_PARENTS and (2 * distinct <= len(rows) or not path.endswith("title")):
            return {"parent_field": path}
    return {}


def guess_fields(pin: Pin) -> dict[str, str]:
    """Keys of a source, for what its options and its adapter leave open."""
    reading, keys = pin.reading, dict[str, str]()
    if not (reading.text or reading.template or reading.has_conversations):
        keys |= _layout(_look(pin, [*_MESSAGES, *_PROMPTS, *_RESPONSES, *_TEXTS, *_OTHER_TEXTS], ROWS_WITH_TEXT))
    return keys if reading.parent else keys | _parent(_look(pin, _PARENTS, ROWS))


def lacking_fields(source: Source, pin: Pin) -> set[str]:
    """Those of its keys that name a field which its first rows lack."""
    named = {key: [own] if isinstance(own, str) else own for key in _NAMED if (own := getattr(source, key))}
    rows = _look(pin, [path for paths in named.values() for path in paths], ROWS_WITH_TEXT) if named else []
    return {key for key, paths in named.items() if not any(path in row for row in rows for path in paths)}
