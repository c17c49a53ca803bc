"""Writing a release."""

import logging
from collections.abc import Mapping
from importlib.metadata import version as installed
from pathlib import Path

from scholartok_assets.encoding.encoder import PROBES, encode_rows
from scholartok_assets.recipe.portable import NOT_IN_A_RELEASE
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.release.card import model_card
from scholartok_assets.release.checksums import checksums, damaged, file_names, read_manifest, released_file
from scholartok_assets.release.exports import Companions, export_tiktoken, write_for_transformers
from scholartok_assets.release.manifest import Golden, Made, Manifest, Provenance
from scholartok_assets.report.page import Findings, Identity, render
from scholartok_assets.sampling.mixture import Mixture
from scholartok_assets.sampling.split import SPLITS
from scholartok_assets.sources.discovery.pin import Pin
from scholartok_assets.storage.disk import make_folder, sync, write_json
from scholartok_assets.storage.home import Home
from scholartok_assets.storage.store import Content
from scholartok_assets.training.base import Base
from scholartok_assets.training.fit import Candidate
from scholartok_assets.util.errors import ScholartokError
from scholartok_assets.util.records import FORMAT_VERSION, digest

log = logging.getLogger("scholartok")


def require_passed(checks: Mapping[str, Mapping[str, bool]]) -> None:
    """`checks` are by subject, then by name."""
    if failed := [
        f"{name} ({subject})" for subject, results in checks.items() for name, passed in results.items() if not passed
    ]:
        raise ScholartokError(
            f"Nothing was frozen, because these checks failed: {', '.join(failed)}. This is a fault in scholartok."
        )


def _require_intact(release: Path) -> None:
    """A release is never rewritten. Its owner may well have edited its card, but its tokenizers must be its own."""
    for name, problem in damaged(release, read_manifest(release)["files"]).items():
        if name.endswith("tokenizer.json"):
            released_file(release, name)
        log.warning("Warning: %s %s since it was released.", release / name, problem.replace("is missing", "has gone"))


def freeze(
    home: Home,
    recipe: Recipe,
    pins: Mapping[str, Pin],
    mixture: Mixture,
    candidates: Mapping[str, Candidate],
    base: Base | None,
    companions: Companions,
    findings: Findings,
) -> Content:
    """`recipe` is portable. The same content is the same release, which is then left as it is.

    The drift is no part of the version, since it says how the release stood in one home at one time.
    """
    selection = findings.selection
    assert selection
    documents = {
        "evaluation": findings.evaluation,
        "selection": selection,
        "evidence": findings.evidence,
        "leakage": findings.leakage,
    }
    contents = [pin.fingerprint for pin in pins.values()], [candidate.file.digest for candidate in candidates.values()]
    version = digest(FORMAT_VERSION, recipe.choices, contents, documents, base and base.roles, companions)[:12]
    selected = candidates[selection.selected]

    def write(folder: Path) -> None:
        for name, candidate in candidates.items():
            (folder / "candidates" / name).mkdir(parents=True)
            write_for_transformers(folder / "candidates" / name, candidate, base, companions)
        write_for_transformers(folder, selected, base, companions)
        write_json(folder / "recipe.json", recipe.as_data(without=NOT_IN_A_RELEASE))
        for name, document in (documents | {"drift": findings.drift}).items():
            if document:
                write_json(folder / f"{name}.json", document)
        if recipe.report.enabled:
            revisions = {name: pin.revision for name, pin in pins.items()}
            identity = Identity(version, recipe, revisions, selected.pattern)
            (folder / "report.html").write_text(render(findings, identity), encoding="utf-8")
        tokenizer = selected.file.tokenizer
        obstacle = export_tiktoken(tokenizer, selected.pattern, recipe, folder)
        left_out = {"tiktoken": obstacle} if obstacle else {}
        card = model_card(recipe, findings, selection, selected, companions.templates, left_out)
        (folder / "README.md").write_text(card, encoding="utf-8")
        added = [token.content for _, token in sorted(tokenizer.get_added_tokens_decoder().items())]
        probes = [*PROBES[:5], "".join(f"a{token}" for token in added)]
        manifest = Manifest(
            id=recipe.id,
            version=version,
            selected=selection.selected,
            files=checksums(folder, file_names(folder)),
            splits={split: mixture.path(split).relative_to(home.root).as_posix() for split in SPLITS},
            sources={
                name: Provenance(
                    **dict(findings.counts[name]),
                    repo=recipe.source(name).repo,
                    revision=pin.revision,
                    fingerprint=pin.fingerprint,
                )
                for name, pin in pins.items()
            },
            synthetic_percent=findings.synthetic_percent,
            candidates={
                name: Made(vocab_size=c.size, pattern=c.pattern, engine=c.engine) for name, c in candidates.items()
            },
            exports_left_out=left_out,
            libraries={name: installed(name) for name in ("scholartok", "tokenizers", "pyarrow", "numpy")},
            golden=[
                Golden(text=text, ids=ids) for text, ids in zip(probes, encode_rows(tokenizer, probes), strict=True)
            ],
        )
        write_json(folder / "manifest.json", manifest)

    release = home.releases(recipe.id) / version
    sync(*mixture.folder.iterdir(), mixture.folder, home.store)  # the manifest names its splits
    if reused := not make_folder(release, write, home.locks):
        _require_intact(release)
    return Content(release, version, version, reused)
