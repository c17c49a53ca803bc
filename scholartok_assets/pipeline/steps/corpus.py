"""The corpus: the mix's sources as they are now, tokenized with `current` or with the release that the graph shows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from scholartok_assets.corpus.folders import folder_for, keep_copies, link_release
from scholartok_assets.corpus.inspect.advice import of_conversations, of_copies, of_lost_text, of_tokenizers
from scholartok_assets.corpus.manifest import CorpusManifest, read_corpus
from scholartok_assets.corpus.mix.shares import shortfalls
from scholartok_assets.corpus.mix_file import standing_alone
from scholartok_assets.corpus.ownership import require_usable
from scholartok_assets.corpus.plan import Plan, plan_corpus
from scholartok_assets.corpus.run import make_corpus, workers_for
from scholartok_assets.corpus.tokenizers import ChatSettings, describe_tokenizer
from scholartok_assets.encoding.pretrained import find_pretrained
from scholartok_assets.encoding.tokenizer_files import TokenizerFile
from scholartok_assets.pipeline.graph import Artifacts, Check, Node, Run, effect
from scholartok_assets.pipeline.steps.current import current_node
from scholartok_assets.pipeline.steps.sources import observe, source_nodes
from scholartok_assets.recipe.addresses import output_place
from scholartok_assets.recipe.known import read_options
from scholartok_assets.recipe.schema import CURRENT, Corpus, Recipe, mix_sources, mix_weights
from scholartok_assets.recipe.tokenizer_names import ONLY_TOKENIZER, short_name
from scholartok_assets.release.ledger import StoredRelease
from scholartok_assets.release.links import follow
from scholartok_assets.storage.store import Content
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.records import digest
from scholartok_assets.util.text import slugs

log = logging.getLogger("scholartok")

CHECKS = (
    Check(
        "no_exact_copies",
        "Warns if a text occurs twice, within a split or across splits.",
        lambda made: not made.copies,
        blocking=False,
        explain=lambda made: of_copies(made) or "",
    ),
    Check(
        "shares_met",
        "Warns if a source does not reach its weight, as `on_shortfall: keep` allows.",
        lambda made: not shortfalls(made.sources),
        blocking=False,
        explain=lambda made: " ".join(shortfalls(made.sources)),
    ),
    Check(
        "text_kept",
        "Warns if a tokenizer gives unknown tokens, or cannot give some of the text back.",
        lambda made: not of_lost_text(made),
        blocking=False,
        explain=lambda made: " ".join(of_lost_text(made)),
    ),
)
CONVERSATIONS_KEPT = Check(
    "conversations_kept",
    "Warns if conversations were dropped because the chat template cannot take them, or a row is too short.",
    lambda made: not of_conversations(made),
    blocking=False,
    explain=lambda made: " ".join(of_conversations(made)),
)


@dataclass(frozen=True)
class CorpusSettings:
    corpus: Corpus
    seed: int | None  # None where nothing depends on it
    sources: list[str]
    weights: dict[str, str]  # exact shares, if any are stated
    passages: bool


def release_used(inputs: Artifacts) -> StoredRelease | None:
    """None for a corpus of outside tokenizers alone."""
    return next((inputs[key].value for key in ("release", CURRENT) if key in inputs), None)


def _tokenizers(recipe: Recipe, wanted: Sequence[str], inputs: Artifacts) -> dict[str, TokenizerFile]:
    """By the names of their folders in the corpus."""
    files: dict[str, TokenizerFile] = {}
    for written in dict.fromkeys(wanted):
        frozen = inputs[CURRENT].value if written == CURRENT else release_used(inputs)
        own = frozen.selection.selected if frozen and written in ("selected", CURRENT) else written
        is_ours = bool(frozen and own in frozen.evaluation.candidates)
        if frozen and is_ours:
            name, file = f"bpe{own}" if own.isdigit() else own, frozen.candidate(own)
        elif frozen and own in recipe.candidates:
            raise InputError(f"The release {frozen.version} has no candidate {own}. Materialize release again.")
        else:
            name, file = short_name(own), find_pretrained(own, recipe.locate(own))
        if name not in files:
            files[name] = file
        elif not is_ours or files[name].digest != file.digest:
            files[f"{name}-{len(files) + 1}"] = file
    if len(files) == 1:
        return {ONLY_TOKENIZER: next(iter(files.values()))}
    return {slug: files[name] for name, slug in slugs(files).items()}


def _plan(run: Run, settings: CorpusSettings, inputs: Artifacts) -> tuple[Plan, dict[str, TokenizerFile]]:
    mix, files = settings.corpus, _tokenizers(run.recipe, settings.corpus.tokenizers, inputs)
    pins, chat = inputs.of(observe), ChatSettings.of(mix, run.recipe.locate)
    readings = [pins[source].reading for source in settings.sources]
    tokenizers = [describe_tokenizer(name, file, readings, chat) for name, file in files.items()]
    return plan_corpus(standing_alone(run.recipe, mix), run.recipe.id, pins, tokenizers, run.store), files


@effect(version=1, load=read_corpus)
def corpus(run: Run, settings: CorpusSettings, inputs: Artifacts) -> Content:
    (plan, tokenizers), corpora = _plan(run, settings, inputs), run.home.corpora(run.recipe.id)
    if warning := of_tokenizers(plan.tokenizers, follow(run.home.releases(run.recipe.id) / CURRENT)):
        log.warning("Warning: %s", warning)
    if elsewhere := settings.corpus.out:
        require_usable(out := output_place(elsewhere, run.recipe.locate))
    else:
        out = folder_for(plan, corpora)
    relatives = sorted(path for path in corpora.glob("corpus-*") if not path.is_symlink())
    workers = workers_for(plan, None, on_cluster=run.on_cluster)
    manifest, reused = make_corpus(out, plan, tokenizers, workers, relatives=relatives, wait=True, done=run.stages_done)
    if elsewhere:
        folder = folder_for(plan, run.home.corpora_elsewhere(run.recipe.id))
        keep_copies(out, folder)
    else:
        folder = folder_for(plan, corpora)
        if release := release_used(inputs):
            link_release(release.version, folder)
    return Content(folder, digest(manifest.files), reused=reused)


def corpus_graph(recipe: Recipe, graph: Sequence[Node[Any]]) -> list[Node[Any]]:
    """What follows the tokenizer's graph if the recipe has a `corpus` section: its own sources, and last the corpus."""
    if not (mix := recipe.corpus):
        return []
    sources = {node.source: node for node in graph if node.step is observe}
    own = source_nodes((one for one in mix.sources if one.has_place), prefix="corpus_source", group="corpus_sources")
    own |= source_nodes(mix.benchmarks, prefix="benchmark", group="corpus_sources")
    names, weights = [source.name for source in mix_sources(recipe, mix)], mix_weights(recipe, mix)
    inputs: list[Node[Any]] = [own.get(name) or sources[name] for name in (*names, *(b.name for b in mix.benchmarks))]
    if CURRENT in mix.tokenizers:
        inputs.append(current_node())
    if {"selected", *recipe.candidates}.intersection(mix.tokenizers):
        inputs += [node for node in graph if node.key == "release"]
    settings = CorpusSettings(
        mix,
        recipe.seed if mix.shuffle or mix.token_budget else None,
        names,
        {name: str(weight) for name, weight in weights.items()},
        recipe.report.passages,
    )
    has_conversations = any(read_options(source).has_conversations for source in mix_sources(recipe, mix))
    node: Node[CorpusManifest] = Node(
        "corpus",
        corpus,
        settings,
        {node.key: node for node in inputs},
        group="corpus",
        description="The mix's sources, split by parent and tokenized.",
        observes=True,
        checks=(*CHECKS, *[CONVERSATIONS_KEPT] * has_conversations),
    )
    return [*own.values(), node]
