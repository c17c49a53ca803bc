"""From a file or a shipped name to a valid Recipe, or to one error that lists every mistake."""

from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from scholartok_assets.recipe.addresses import with_address
from scholartok_assets.recipe.conflicts import conflicts, mix_conflicts
from scholartok_assets.recipe.schema import HELD_OUT, Corpus, MixFile, Recipe, Section
from scholartok_assets.recipe.syntax import read_data
from scholartok_assets.storage.disk import read_json
from scholartok_assets.storage.home import Home
from scholartok_assets.util.errors import InputError, refuse_url

S = TypeVar("S", bound=Section)

SHIPPED = {path.stem: path for path in sorted((Path(__file__).parents[1] / "recipes").glob("*.yaml"))}


def find_recipe(recipe: str | Path) -> Path:
    path = Path(recipe).expanduser()
    if path.is_file():
        return path.absolute()
    if str(recipe) in SHIPPED:
        return SHIPPED[str(recipe)]
    what = "is a folder; `scholartok init FOLDER` writes a recipe for it" if path.is_dir() else "does not exist"
    raise InputError(f"The recipe {recipe} {what}. Name a JSON, YAML or TOML file, or one of: {', '.join(SHIPPED)}.")


def load_recipe(recipe: str | Path) -> Recipe:
    """Read a JSON, YAML or TOML recipe, or the shipped recipe of that name. Touches no source and no network."""
    refuse_url(recipe, "Download the recipe, and name that copy")
    path = find_recipe(recipe)
    loaded = validate(read_data(path), str(recipe))
    loaded._folder = path.parent
    # A release holds no path of this machine; its home remembers where the local sources were.
    release = path.resolve().parent
    ledger = Home(release.parent.parent.parent).ledger(loaded.id, release.name)
    if ledger.is_file():
        loaded._origins = read_json(ledger)["origins"]
    return loaded


def _as_sources(listed: object, key: str) -> list[object]:
    """A word in a mix's lists is a source's name, or in `decontaminate` the place of a benchmark."""
    sources, uses = list[object](), Counter[str]()
    for written in listed if isinstance(listed, list) else [listed]:
        if isinstance(written, dict):
            sources.append(written)
        elif (
            key == "sources" or not isinstance(written, str) or get_close_matches(written.lower(), [HELD_OUT], 1, 0.85)
        ):
            sources.append({"name": str(written)})
        else:
            uses[name := PurePosixPath(written).name.partition(".")[0] or "benchmark"] += 1
            sources.append({"name": name + f"-{uses[name]}" * (uses[name] > 1), "path": written})
    return sources


def _spell_out_addresses(data: dict[str, Any], key: str = "sources") -> Iterator[str]:
    sources = data[key] if isinstance(data.get(key), list) else []
    for index, source in enumerate(sources):
        try:
            sources[index] = with_address(source) if isinstance(source, dict) else source
        except ValueError as error:
            yield f"{key}[{index}] ({source.get('name')}): {error}"


def _spell_out_mix(mix: dict[str, Any]) -> Iterator[str]:
    for key in mix.keys() & {"sources", "decontaminate"}:
        mix[key] = _as_sources(mix[key], key)
    for key in ("sources", "decontaminate"):
        yield from _spell_out_addresses(mix, key)


def _validated(kind: type[S], data: dict[str, Any], problems: list[str], label: str) -> S:
    try:
        section = kind.model_validate(data)
    except ValidationError as error:
        # A list whose items all have mistakes is also reported as empty, which it is not.
        details = [d for d in error.errors() if d["type"] != "too_short" or not d["input"]]
        problems = [describe(detail, kind, data) for detail in details] + problems
    if problems:
        count = "a mistake" if len(problems) == 1 else f"{len(problems)} mistakes"
        raise InputError("\n  - ".join([f"The {label} has {count}:", *problems]))
    return section


def validate(data: dict[str, Any], label: str) -> Recipe:
    data = _without_nulls(data)
    if "base" in data:
        data.setdefault("special_tokens", [])  # it has its own
    mix = _spell_out_mix(data["corpus"]) if isinstance(data.get("corpus"), dict) else ()
    problems = [*_spell_out_addresses(data), *(f"corpus.{problem}" for problem in mix), *conflicts(data)]
    return _validated(Recipe, data, problems, f"recipe {label}")


def load_mix(path: Path) -> MixFile:
    """A recipe's `corpus` section in a file of its own. Touches no source and no network."""
    refuse_url(path, "Download the mix, and name that copy")
    if not path.is_file():
        raise InputError(f"The mix {path} is not a file. Name a JSON, YAML or TOML file.")
    data = _without_nulls(read_data(path))
    if data.keys() & {"corpus", "id"}:
        raise InputError(
            f"{path} looks like a recipe, which `scholartok run` takes. A mix has the keys of a recipe's `corpus` "
            "section at its top level, and no `id`."
        )
    problems = [*_spell_out_mix(data), *mix_conflicts(data)]
    mix = _validated(MixFile, data, problems if data.get("sources") else ["sources: give at least one"], f"mix {path}")
    if mix.flat and len(mix.outputs) > 1:
        raise InputError(f"The mix {path} has several outputs, which each need a folder. Remove `flat`.")
    return mix


def _option(detail: ErrorDetails) -> str:
    key = [part for part in detail["loc"] if isinstance(part, str)][-1]
    return "--" + key.replace("tokenizers", "tokenizer").replace("_", "-")


def validate_corpus(data: dict[str, Any], reading: dict[str, Any]) -> Corpus:
    """A mix made of command-line options, whose mistakes are told by the options' names. `reading` is the inputs'."""
    data = _without_nulls(data)
    problems = [
        *_spell_out_mix(data),
        *(problem.removeprefix("outputs: ") for problem in mix_conflicts(data, [reading])),
    ]
    try:
        corpus = Corpus.model_validate(data)
    except ValidationError as error:
        details = [detail for detail in error.errors() if detail["type"] != "too_short"]
        problems = [f"{_option(d)}: {describe(d, Corpus, data).partition(': ')[2]}" for d in details]
    if problems:
        raise InputError("\n".join(problems))
    return corpus


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _section_in(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def describe(detail: ErrorDetails, section: type[Section], data: Any) -> str:
    """One of pydantic's findings, in the recipe's own terms."""
    where = ""
    for part in detail["loc"]:
        if isinstance(part, int):
            data = data[part] if isinstance(data, list) else data
            where += f"[{part}] ({data['name']})" if isinstance(data, dict) and "name" in data else f"[{part}]"
        else:
            data = data.get(part) if isinstance(data, dict) else None
            where += f".{part}" if where else part
            if part in section.model_fields:
                section = _section_in(section.model_fields[part].annotation) or section
    match detail["type"]:
        case "extra_forbidden":
            key, known = str(detail["loc"][-1]).strip().lower(), list(section.model_fields)
            near = get_close_matches(key, known, 1, 0.7) or [name for name in known if key in name]
            near = near or get_close_matches(key, known, 1, 0.55)
            return f"{where}: unknown key; " + (f"did you mean `{near[0]}`?" if near else f"use {', '.join(known)}")
        case "missing":
            return f"{where}: this key is required"
        case "value_error":
            return f"{where}: {detail['ctx']['error']}"
        case "too_short":
            return f"{where}: give at least one"
        case "too_long":
            return f"{where}: give at most {detail['ctx']['max_length']:,}"
        case "less_than_equal":
            return f"{where}: the limit is {detail['ctx']['le']:,}, and this is {detail['input']!s:.60}"
        case "model_type":
            return f"{where}: give keys and values ({', '.join(section.model_fields)}), not {detail['input']!r:.60}"
        case "tuple_type":
            return f"{where}: give a list, not {detail['input']!r:.60}"
        case _:
            return f"{where}: {detail['msg'].replace('Input should', 'should')}, not {detail['input']!r:.60}"
