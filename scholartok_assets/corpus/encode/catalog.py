"""Having the workers encode input splits, and keeping track of the parts that there are."""

import itertools
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from scholartok_assets.corpus.encode.parts import Encoding, Part
from scholartok_assets.corpus.encode.splits import InputSplit
from scholartok_assets.corpus.encode.task import EncodeTask, Fault, encode_split
from scholartok_assets.corpus.inputs import InputFile
from scholartok_assets.corpus.tasks import RedoError
from scholartok_assets.corpus.workers import InProcess, Workers, raise_together
from scholartok_assets.encoding.encoder import DisagreementError
from scholartok_assets.sources.documents import Fields
from scholartok_assets.sources.formats import name_bad_line
from scholartok_assets.storage.commits import find_commit
from scholartok_assets.storage.data_files import commit_of
from scholartok_assets.storage.paths import Place, each, files_under, write_bytes
from scholartok_assets.util.errors import InputError
from scholartok_assets.util.progress import Meter, in_tokens
from scholartok_assets.util.text import size

log = logging.getLogger("scholartok")
MOST_FED = 4  # files. With more, each is better read by a worker of its own


class BadFilesError(InputError):
    """The next command may mend or remove these files."""

    def __init__(self, message: str, files: Iterable[InputFile]) -> None:
        super().__init__(message)
        self.files = list(files)


def load_part(path: Place) -> Part | None:
    commit = find_commit(commit_of(path))
    return Part.model_validate(commit.record) if commit else None


def _message(fault: Fault) -> str:
    file, reading = fault.input.file, fault.input.reading
    try:
        if fault.is_in_a_line:
            name_bad_line(file, reading, Fields(reading, parents=False).columns)
        elif fault.unseen_from:
            with file.open() as raw:
                raw.read(1)
            cause = fault.message.partition(". ")[0]  # its advice is for the machine that launches
            return (
                f"The worker on {fault.unseen_from} cannot read {file.label}. Every worker must see the same inputs at "
                f"the same addresses, with the rights to read them. It says: {cause}."
            )
    except InputError as error:
        return str(error)
    return fault.message


def refuse_files(faults: Iterable[Fault]) -> None:
    by_file = {fault.input.identity: fault for fault in faults}
    if ordered := [by_file[identity] for identity in sorted(by_file)]:
        raise BadFilesError("\n".join(dict.fromkeys(map(_message, ordered))), (fault.input for fault in ordered))


class Parts:
    """The parts of the encoder that is trusted now, as far as they have been looked for."""

    def __init__(self, encoding: Encoding, workers: Workers, made: set[Place]) -> None:
        """`made` gets the parts that this run encodes."""
        encoding.folder.mkdir(parents=True, exist_ok=True)
        self._listed = set(files_under(encoding.folder))
        self.encoding = replace(encoding, fast=not encoding.distrust.exists())
        if not (made or encoding.only_held_out) and any(name.endswith(".json") for name in self._listed):
            log.info("Going on from the work that an earlier run has left")
        self._workers, self._made, self._next_look = workers, made, 0.0
        self._parts: dict[str, Part] = {}
        self._slow: set[str] = set()
        self._by_split: dict[str, list[str]] = {}
        for name in self._listed:
            is_fast = not name.endswith("-slow.json")
            if name.endswith(".json") and is_fast == self.encoding.fast:
                self._by_split.setdefault(name.partition("-")[0], []).append(name.replace(".json", ".bin"))

    def _load(self, splits: Iterable[InputSplit]) -> None:
        folder = self.encoding.folder
        names = [name for split in splits for name in self._by_split.get(split.key, ()) if name not in self._parts]
        for name, part in zip(names, each(folder, lambda name: load_part(folder / name), names), strict=True):
            if part:
                self._parts[name] = part

    def of(self, split: InputSplit) -> list[tuple[Place, Part]]:
        """As far as they follow one another."""
        chain = []
        for number in itertools.count():
            path = self.encoding.path(split, number)
            if path.name not in self._parts:
                break
            chain.append((path, self._parts[path.name]))
            if chain[-1][1].last:
                break
        return chain

    def _tasks(self, splits: Sequence[tuple[InputSplit, float]]) -> list[EncodeTask]:
        """One for each pass over some ranges, the largest first."""
        passes: dict[object, tuple[list[InputSplit], float]] = {}
        for split, below in splits:
            chain = self.of(split)
            if not (chain and (chain[-1][1].last or (split.take == "head" and chain[-1][1].lots[1] >= below))):
                shared = split.ranges[0].input.name if split.take == "drawn" else split.key
                passes.setdefault(shared, ([], below))[0].append(split)
        tasks = []
        for due, below in passes.values():
            names = (name for split in due for name in self._by_split.get(split.key, ()))
            done = frozenset(name for name in names if name in self._parts)
            tasks.append(EncodeTask(self.encoding, due, done, below))
        return sorted(tasks, key=lambda task: -task.input_bytes)

    def _handed_out(self, tasks: list[EncodeTask], faulty: set[str]) -> Iterator[EncodeTask]:
        """A file that would keep the other workers waiting is read here, and they are fed its blocks."""
        share = 1.25 * sum(task.input_bytes for task in tasks) / max(self._workers.count(), 1)
        large = sum(task.input_bytes > max(share, self.encoding.block_bytes / 2) for task in tasks)
        fed = large if large <= MOST_FED else 0  # the largest come first
        is_here = isinstance(self._workers.executor, InProcess)  # then it costs nothing, and progress shows
        for number, task in enumerate(tasks):
            first, *others = task.splits[0].ranges
            is_one_whole_file = not (first.unit or others)
            if not (is_here or (number < fed and is_one_whole_file)):
                yield task
                continue
            for block in task.blocks():
                yield replace(task, splits=[block.split], done=frozenset(), block=block)
                if block.split.key in faulty:
                    break

    def _add(self, name: str, part: Part, meter: Meter) -> None:
        if name in self._parts:
            return
        self._parts[name] = part
        self._by_split.setdefault(name.partition("-")[0], []).append(name)
        self._made.add(self.encoding.folder / name)
        tokens = sum(batch.tokens for batch in part.batches)
        amount = part.input_bytes if self.encoding.seed is None else self.encoding.wanted_tokens(part)
        meter.add(min(amount, meter.total - meter.done), tokens)
        for tokenizer, is_fast in zip(self.encoding.tokenizers, part.fast, strict=True):
            if not is_fast and tokenizer.name not in self._slow:
                self._slow.add(tokenizer.name)
                log.info(
                    "%s is encoded by tokenizers, which is slower: fastokens was not shown to give the same ids for it",
                    tokenizer.name,
                )

    def _look(self, running: Sequence[EncodeTask], meter: Meter) -> None:
        """For the progress of long tasks. It takes at most a fiftieth of the time."""
        began = time.monotonic()
        if began < self._next_look:
            return
        for split in (split for task in running if not task.block for split in task.splits):
            for number in itertools.count(len(self.of(split))):
                path = self.encoding.path(split, number)
                if not (part := load_part(path)):
                    break
                self._add(path.name, part, meter)
        self._next_look = began + 50 * (time.monotonic() - began)

    def _meter(self, splits: Sequence[InputSplit], wanted: int | None) -> Meter:
        there = [part for split in splits for _, part in self.of(split)]
        if wanted is None:
            total = sum(file_range.size for split in splits for file_range in split.ranges)
            return Meter("Encoding", total, size, done=sum(part.input_bytes for part in there))
        done = min(sum(map(self.encoding.wanted_tokens, there)), wanted)
        if self.encoding.only_held_out:
            return Meter("Encoding held-out text", wanted, in_tokens, done=done, quiet_if_brief=True)
        return Meter("Encoding", wanted, in_tokens, done=done, quiet_if_brief=bool(self._made))

    def complete(self, splits: Sequence[tuple[InputSplit, float]], wanted: int | None) -> None:
        """Encodes what these splits lack, each up to its lot. `wanted` are the tokens that are to be drawn.

        A bad file stops no other, and all are named together.
        """
        self._load(split for split, _ in splits)
        meter, errors = self._meter([split for split, _ in splits], wanted), list[BaseException]()
        faults, faulty = list[Fault](), set[str]()
        tasks = itertools.takewhile(lambda _: not errors, self._handed_out(self._tasks(splits), faulty))
        for task, future in self._workers.as_completed(encode_split, tasks, lambda running: self._look(running, meter)):
            if error := future.exception():
                errors.append(error)
                continue
            for name, part in future.result().parts.items():
                self._add(name, part, meter)
            if future.result().faults:
                faults += future.result().faults
                faulty.add(task.splits[0].key)
        if any(isinstance(error, DisagreementError) for error in errors):
            write_bytes(self.encoding.distrust, b"")
            raise RedoError
        raise_together(errors)
        refuse_files(faults)
