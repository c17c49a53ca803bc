"""The program's entry. It imports nothing heavy, so that Ctrl-C is quiet from the first moment."""

import signal
import sys


def _interrupt(*_: object) -> None:
    """Libraries may wrap an interrupt in errors of their own, so whatever is raised from here on is not shown."""
    sys.excepthook, sys.unraisablehook = lambda *_: None, lambda _: None
    raise KeyboardInterrupt


def main() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    from scholartok_assets.cli import main as run_command

    run_command()


if __name__ == "__main__":
    main()
