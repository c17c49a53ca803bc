"""What a worker does in the first stage: it parses and encodes the blocks of an input split."""

import math
import socket
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from scholartok_assets.corpus.encode.blocks import Block, Rows, read_blocks
from scholartok_assets.corpus.encode.parts import Encoding, Part
from scholartok_assets.corpus.encode.splits import InputSplit
from scholartok_assets.corpus.encode.writer import PartWriter, TooLongError
from scholartok_assets.corpus.inputs import InputFile
from scholartok_assets.sources.conditions import ConditionError
from scholartok_assets.sources.documents import Fields, require_fields
from scholartok_assets.sources.drops import Drop
from scholartok_assets.sources.formats.json_rows import parse_line
from scholartok_assets.sources.formats.rows import FormatError
from scholartok_assets.sources.lookup import ROWS_TO_FIND_A_FIELD
from scholartok_assets.sources.messages import UnreadFieldError
from scholartok_assets.storage.data_files import data_writer
from scholartok_assets.util.errors import InputError


class Fault(NamedTuple):
    input: InputFile
    message: str
    is_in_a_line: bool = False  # whose number the worker does not know
    unseen_from: str | None = None  # the worker's machine, if it cannot open the file at all


@dataclass
class Outcome:
    parts: dict[str, Part] = field(default_factory=dict)  # by the names of their data files
    faults: list[Fault] = field(default_factory=list)


@dataclass(frozen=True)
class EncodeTask:
    """Splits that are read in one pass. If another process reads them, it has one of their blocks."""

    encoding: Encoding
    splits: list[InputSplit]
    done: frozenset[str]  # the names of their parts that are committed
    below: float = math.inf  # the lot at which a head ends
    block: Block | None = None

    @property
    def input_bytes(self) -> float:
        share = min(self.below, 1) if self.splits[0].take == "head" else 1
        return share * sum(file_range.size for file_range in self.splits[0].ranges)

    def blocks(self) -> Iterator[Block]:
        encoding = self.encoding
        blocks = read_blocks(
            self.splits, encoding.block_bytes, encoding.seed or 0, parents=bool(encoding.held_out), below=self.below
        )
        for block in blocks:
            if encoding.path(block.split, block.number).name not in self.done or any(
                rows.fault for rows in block.files
            ):
                yield block


def _machine_if_unseen(input_file: InputFile) -> str | None:
    try:
        with input_file.file.open() as raw:
            raw.read(1)
    except InputError:
        return socket.gethostname()
    return None


def _add_rows(encoding: Encoding, writer: PartWriter, number: int, rows: Rows) -> None:
    """Empties the rows, since one may be huge."""
    input_file, parents = rows.range.input, bool(encoding.held_out)
    is_counted_later = rows.range.unit == "lines" and not encoding.spread  # see `Origin`
    fields = Fields(input_file.reading, parents=parents)
    may_read_calls = input_file.reading.has_conversations or bool(input_file.reading.template)
    positions = range(1, len(rows.rows) + 1) if is_counted_later else rows.positions
    rows.rows.reverse()
    popped = (rows.rows.pop() for _ in positions)
    parsed = map(lambda row: parse_line(row, calls=may_read_calls) if isinstance(row, bytes) else row, popped)  # noqa: C417  it holds no line
    for position, (row, item) in zip(positions, fields.documents(parsed), strict=True):
        if isinstance(row, dict):
            row.clear()  # before it is encoded
        writer.add(number, position, item)
    drops = writer.drops.get(number, Counter())
    if (rows.positions and fields.unseen) or drops[Drop.NO_TEXT] > ROWS_TO_FIND_A_FIELD:
        require_fields(input_file.file, input_file.reading, parents=parents)
    if drops[Drop.BAD_ROW] > input_file.reading.max_bad_rows:
        raise FormatError("too many rows cannot be parsed. Correct them, or raise `max_bad_rows`")


def _fault_in(encoding: Encoding, writer: PartWriter, number: int, rows: Rows) -> Fault | None:
    input_file = rows.range.input
    try:
        _add_rows(encoding, writer, number, rows)
    except FormatError as error:
        return Fault(input_file, f"{input_file.file.label}: {error}.", is_in_a_line=True)
    except (UnreadFieldError, ConditionError) as error:
        return Fault(input_file, f"{input_file.file.label}: {error}")
    except InputError as error:
        return Fault(input_file, str(error))
    if rows.fault:
        return Fault(input_file, str(rows.fault), unseen_from=_machine_if_unseen(input_file))
    return None


def _encode_block(encoding: Encoding, block: Block, outcome: Outcome) -> None:
    path = encoding.path(block.split, block.number)
    with data_writer(path) as data:
        writer = PartWriter(encoding, block, data)
        try:
            for number, rows in enumerate(block.files):
                if fault := _fault_in(encoding, writer, number, rows):
                    outcome.faults.append(fault)
            writer.flush()
        except TooLongError as error:
            input_file, excess = error.args
            outcome.faults.append(Fault(input_file, f"{input_file.file.label}: {excess}"))
        if not outcome.faults:
            outcome.parts[path.name] = writer.commit()


def encode_split(task: EncodeTask) -> Outcome:
    outcome = Outcome()
    for block in [task.block] if task.block else task.blocks():
        _encode_block(task.encoding, block, outcome)
        if outcome.faults:
            break
    return outcome
