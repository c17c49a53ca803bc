import os
from typing import Annotated

import typer

from scholartok_assets.errors import InputError


def worker(
    concurrency: Annotated[
        int | None, typer.Option(min=1, help="Input files at once. Default: one for each core.")
    ] = None,
) -> None:
    """Serve `run --cluster` as a Celery worker of the broker at SCHOLARTOK_BROKER."""
    if not os.environ.get("SCHOLARTOK_BROKER"):
        raise InputError("Set SCHOLARTOK_BROKER to the cluster's Redis, like redis://HOST:6379/0.")
    from scholartok_assets.corpus.workers import limit_threads
    from scholartok_assets.defs.cluster import run_worker
    from scholartok_assets.machine import cores

    limit_threads(1)
    run_worker(concurrency or cores())
