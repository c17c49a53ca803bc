"""The command line: one file for each command, which imports what is heavy only when it runs."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from scholartok_assets.cli import (
    check,
    cluster,
    compare,
    corpora,
    encode,
    init,
    promote,
    prune,
    refresh,
    releases,
    run,
    show,
    tokenize,
    ui,
    verify,
)
from scholartok_assets.cli.options import ManyInputs, OptionsForKeys
from scholartok_assets.util.errors import explain
from scholartok_assets.util.machine import adapt_to_limits
from scholartok_assets.util.text import printable

app = typer.Typer(
    help="Choose, freeze and apply a byte-level BPE tokenizer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command, kind in (
    (run.run, None), (ui.ui, None), (init.init, OptionsForKeys), (check.check, None), (refresh.refresh, None),
    (promote.promote, None), (verify.verify, ManyInputs), (tokenize.tokenize, OptionsForKeys),
    (releases.releases, None), (corpora.corpora, None), (show.show, None), (encode.encode, None),
    (compare.compare, ManyInputs), (prune.prune, None), (cluster.scheduler, None), (cluster.worker, None),
):  # fmt: skip
    app.command(cls=kind)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"scholartok {version('scholartok')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr, flush=True)


@contextmanager
def report_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not (known := explain(error)):
            raise
        print(printable(str(known)), file=sys.stderr)
        sys.exit(known.exit_status)


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name with an accent must print in any locale
    log = logging.getLogger("scholartok")
    log.setLevel(logging.INFO)
    log.addHandler(_Progress())
    log.propagate = False
    atexit.register(gc.freeze)  # spares the interpreter a last collection of everything that Dagster loaded
    with report_errors():
        adapt_to_limits()
        app(prog_name="scholartok")
