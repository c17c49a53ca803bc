"""Where a recipe's corpora lie in the home. One release can have many, so each is named after its own plan."""

from pathlib import Path

from scholartok_assets.corpus.manifest import CorpusManifest, read_corpus
from scholartok_assets.corpus.plan import Plan
from scholartok_assets.corpus.scratch import Scratch
from scholartok_assets.disk import point
from scholartok_assets.records import digest


def _name(plan: Plan | CorpusManifest) -> str:
    return f"corpus-{digest(plan.settings_key, plan.inputs_key)[:12]}"


def folder_for(plan: Plan, corpora: Path) -> Path:
    """The first scholartok named a corpus after its release. If such a folder has this plan, it is used in place."""
    for folder in (path for path in sorted(corpora.glob("[0-9a-f]" * 12)) if not path.is_symlink()):
        earlier = Scratch(folder)
        held = read_corpus(folder) if earlier.finished else earlier.sound_plan() or earlier.unsealed_plan()
        if held and _name(held) == _name(plan):
            return folder
    return corpora / _name(plan)


def link_release(version: str, corpus: Path) -> None:
    """The release's version leads to its newest corpus, unless a real folder has that name."""
    link = corpus.with_name(version)
    if link.is_symlink() or not link.exists():
        point(link, corpus)
