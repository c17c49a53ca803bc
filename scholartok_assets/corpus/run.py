"""One run at a corpus's folder: it takes the lock, goes on from what is there, and writes the manifest last."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from scholartok_assets.corpus.build import build
from scholartok_assets.corpus.clean.benchmarks import require_readable
from scholartok_assets.corpus.cluster import cluster_workers
from scholartok_assets.corpus.encode.catalog import BadFilesError
from scholartok_assets.corpus.encode.parts import Encoding
from scholartok_assets.corpus.encode.stage import SourceEncoder
from scholartok_assets.corpus.manifest import CorpusManifest, read_corpus, write_manifest, write_statistics
from scholartok_assets.corpus.mix.requirements import UnmetError, require_sound_conditions
from scholartok_assets.corpus.ownership import needs_mending, refuse_stray_shards, remove_partials, require_usable
from scholartok_assets.corpus.plan import Plan
from scholartok_assets.corpus.resume import inherit, refuse_mixing, take_over
from scholartok_assets.corpus.scratch import Claim, note_writing, progress_file, scratch_of
from scholartok_assets.corpus.summary import Stages
from scholartok_assets.corpus.tasks import RedoError, Runner
from scholartok_assets.corpus.workers import Workers, local_workers
from scholartok_assets.encoding.tokenizer_files import TokenizerFile
from scholartok_assets.storage.commits import DamagedError, write_commit
from scholartok_assets.storage.disk import sync
from scholartok_assets.storage.paths import Place, exclusively, is_within, remove_tree, write_bytes
from scholartok_assets.util.errors import InputError, ScholartokError
from scholartok_assets.util.machine import cores

SMALL_CORPUS = 4 << 20  # bytes of input


class Made(NamedTuple):
    manifest: CorpusManifest
    reused: bool  # whether it was there already, finished and sound


class _Run:
    def __init__(self, out: Place, plan: Plan, confirm_lock: Callable[[], None]) -> None:
        self._out, self._plan, self._confirm_lock = out, plan, confirm_lock
        self._progress = take_over(out, plan)

    def _note(self, **changes: object) -> None:
        self._progress = self._progress.model_copy(update=changes)
        self._confirm_lock()
        write_commit(progress_file(self._out), self._progress, durable=True)

    def begin(self, tokenizers: Mapping[str, TokenizerFile], relatives: Iterable[Path]) -> None:
        scratch = scratch_of(self._out)
        scratch.mkdir(parents=True, exist_ok=True)
        self._note()
        for tokenizer in self._plan.tokenizers:
            (scratch / tokenizer.folder).mkdir(parents=True, exist_ok=True)
            self._confirm_lock()
            write_bytes(scratch / tokenizer.folder / "tokenizer.json", tokenizers[tokenizer.name].content)
        if isinstance(self._out, Path):
            sync(self._out, self._out.parent)
            remove_partials(self._out)
            for relative in relatives:
                inherit(self._out, self._plan, relative)

    def _begin_writing(self) -> Claim:
        require_usable(self._out)  # its owner may have put files there meanwhile
        self._confirm_lock()
        note_writing(self._out, self._plan.key)
        self._confirm_lock()  # a run that takes the lock from now on finds that note, and so cannot have another plan
        return Claim(self._out, self._plan.settings_key, self._plan.inputs_key)

    def finish(self, workers: Workers, done: Callable[[Stages], None]) -> CorpusManifest:
        runner, made = Runner(workers, scratch_of(self._out)), set[Place]()
        while True:
            self._confirm_lock()
            encoder = SourceEncoder(self._plan, Encoding.of(self._plan, runner.scratch), workers, made)
            try:
                manifest = build(self._plan, encoder, runner, self._begin_writing, done)
                break
            except RedoError:
                continue
            except DamagedError as damage:
                self._confirm_lock()
                runner.repair(damage)
            except BadFilesError as error:
                bad_files = {*self._progress.bad_files, *((one.source, one.file.name) for one in error.files)}
                self._note(bad_files=sorted(bad_files))
                raise
            except UnmetError:
                self._note(was_refused=True)
                raise
        refuse_stray_shards(self._out, manifest)
        self._confirm_lock()
        write_statistics(self._out, manifest, encoder.resumed())
        write_manifest(self._out, manifest)
        return manifest


def _finished(out: Place, plan: Plan) -> CorpusManifest | None:
    """The folder's corpus, if it is this plan's, and is as it was written."""
    if not (out / "manifest.json").exists():
        return None
    if not progress_file(out).exists():
        remove_tree(scratch_of(out))  # it has only the digests of the inputs
    manifest = read_corpus(out)
    refuse_mixing(out, manifest, plan)
    return None if needs_mending(out, manifest) else manifest


def make_corpus(
    out: Place,
    plan: Plan,
    tokenizers: Mapping[str, TokenizerFile],
    workers: AbstractContextManager[Workers],
    *,
    relatives: Iterable[Path] = (),
    wait: bool = False,
    done: Callable[[Stages], None] = lambda _: None,
) -> Made:
    """Start or resume. Unfinished `relatives` may have work that serves. `wait` is for another run that writes here.

    `done` may be told of a stage more than once.
    """
    if plan.keep_parts and is_within(plan.keep_parts, out):
        raise InputError(f"`keep_parts` lies inside the corpus, {out}. Name a folder beside it.")
    try:
        with exclusively(out / ".lock", wait=wait) as confirm_lock:
            require_usable(out)
            found = manifest = _finished(out, plan)
            if not manifest:
                require_sound_conditions(plan)
                require_readable(plan.benchmarks)
                run = _Run(out, plan, confirm_lock)
                run.begin(tokenizers, relatives)
                with workers as started:
                    manifest = run.finish(started, done)
            done(manifest.stages)
            confirm_lock()
            remove_tree(scratch_of(out))
            remove_partials(out)
            return Made(manifest, reused=bool(found))
    except BlockingIOError:
        raise ScholartokError(f"Another run is writing to {out}. Wait for it, or choose another --out.") from None


def workers_for(plan: Plan, count: int | None, *, on_cluster: bool) -> AbstractContextManager[Workers]:
    """Without a `count`, one for each core. A small corpus is done before processes could be started."""
    if on_cluster:
        return cluster_workers()
    is_small = sum(input_file.file.size for input_file in plan.files) <= min(SMALL_CORPUS, plan.shard_tokens)
    return local_workers(1 if is_small else count or cores())
