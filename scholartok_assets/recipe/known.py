"""Where well-known datasets keep their text, parents and licences."""

from dataclasses import dataclass, replace

from scholartok_assets.recipe.schema import MAX_DROPPED_PERCENT, Adapter, Format, Quoting, Source


@dataclass(frozen=True)
class ReadOptions:
    """How a source's rows become documents. None means the usual fields."""

    text: str | None = None
    template: str | None = None
    parent: str | None = None
    parent_segments: int | None = None
    license: str = "license"
    licenses: tuple[str, ...] = ()
    format: Format | None = None
    encoding: str | None = None
    max_bad_rows: int = 0
    max_dropped_percent: float = MAX_DROPPED_PERCENT
    docstrings: bool = False
    quoting: Quoting | None = None
    messages: str | None = None
    prompts: tuple[str, ...] = ()
    response: str | None = None
    system: str | None = None
    ignored: tuple[str, ...] = ()
    where: str | None = None

    @property
    def has_conversations(self) -> bool:
        return bool(self.messages or self.prompts)

    @property
    def without_limits(self) -> "ReadOptions":
        """The limits decide whether a source is refused, and change none of its documents."""
        return replace(self, max_bad_rows=0, max_dropped_percent=0)

    def describe_text(self) -> str:
        if self.has_conversations:
            return f"conversations in {self.messages or ' and '.join([*self.prompts, str(self.response)])}"
        return (
            "docstrings"
            if self.docstrings
            else repr(self.template)
            if self.template
            else self.text or "text or content"
        )

    def describe_parent(self) -> str:
        return self.parent or f"url, else id, else the {'prompt' if self.has_conversations else 'text'}'s hash"


ADAPTERS: dict[Adapter, ReadOptions] = {
    "codeparrot": ReadOptions(text="content", parent="repo_name"),
    "fineweb": ReadOptions(text="text", parent="url"),
    "finemath": ReadOptions(text="text", parent="url"),
    "common_pile": ReadOptions(text="text", parent="id", license="metadata.license"),
    # A Pressbooks `book_url` may point inside the book, whereas LibreTexts' first segment is a whole shelf.
    "pressbooks": ReadOptions(text="text", parent="metadata.book_url", parent_segments=1, license="metadata.license"),
    "libretexts": ReadOptions(text="text", parent="metadata.book_url", license="metadata.license"),
    "doab": ReadOptions(text="text", parent="metadata.book_id", license="metadata.license"),
}

_REPO_PREFIXES: dict[str, Adapter] = {
    "codeparrot/codeparrot-clean": "codeparrot",
    "huggingfacefw/fineweb": "fineweb",
    "huggingfacetb/finemath": "finemath",
    "common-pile/pressbooks": "pressbooks",
    "common-pile/libretexts": "libretexts",
    "common-pile/doab": "doab",
    "common-pile/": "common_pile",
}


def read_options(source: Source) -> ReadOptions:
    """The source's own keys, over its adapter, over what is known of its repository."""
    repo = (source.repo or "").lower()
    adapter = source.adapter or next((name for prefix, name in _REPO_PREFIXES.items() if repo.startswith(prefix)), None)
    known = ADAPTERS[adapter] if adapter else ReadOptions()
    if source.installed:
        known = ReadOptions(text="text", parent="id", format="text", docstrings=source.installed == "docstrings")
    prompt = source.prompt_field
    return replace(
        known,
        text=source.text_field or known.text,
        template=source.text_template,
        messages=source.messages_field,
        prompts=(prompt,) if isinstance(prompt, str) else prompt or (),
        response=source.response_field,
        system=source.system_field,
        ignored=tuple(sorted(source.ignore_fields)),
        where=source.where,
        parent=source.parent_field or known.parent,
        parent_segments=None if source.parent_field else known.parent_segments,
        license=source.license_field or known.license,
        licenses=tuple(sorted(name.strip().lower() for name in source.allowed_spdx_licenses)),
        format=source.format or known.format,
        encoding=source.encoding,
        quoting=source.quoting,
        max_bad_rows=source.max_bad_rows,
        max_dropped_percent=source.max_dropped_percent,
    )
