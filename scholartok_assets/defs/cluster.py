"""The corpus on Celery workers. Needs the `cluster` extra."""

import os
from importlib.util import find_spec
from typing import Any

import dagster as dg

from scholartok_assets.errors import InputError, ScholartokError

BROKER = "SCHOLARTOK_BROKER"


def celery_settings() -> dict[str, Any]:
    """With Celery's defaults, a killed worker's task is never handed out again and the run hangs.

    Here it is, after the time-out. A task that is merely slower than that runs twice, which is safe.
    """
    seconds = int(os.environ.get("SCHOLARTOK_REDELIVERY_SECONDS") or 1800)
    return {
        "task_acks_late": True,
        "task_reject_on_worker_lost": True,
        "worker_prefetch_multiplier": 1,
        "broker_connection_retry_on_startup": True,
        "broker_transport_options": {
            "visibility_timeout": seconds,
            "unacked_restore_interval": 2,
            "unacked_restore_throttle": 1,
        },
    }


def _require_extra() -> None:
    if not find_spec("dagster_celery"):
        raise InputError(
            f"{BROKER} is set, but the cluster extra is missing. In the checkout, run: pip install '.[cluster]'"
        )


def celery_executor() -> dg.ExecutorDefinition:
    _require_extra()
    from dagster_celery import celery_executor as executor

    # By name, so that a password in the address stays out of the run's stored config.
    return executor.configured(  # type: ignore[no-any-return]
        {"broker": {"env": BROKER}, "backend": {"env": BROKER}, "config_source": celery_settings()}
    )


def require_broker() -> None:
    _require_extra()
    import redis

    try:
        with redis.Redis.from_url(os.environ[BROKER], socket_connect_timeout=10) as broker:
            broker.ping()
    except (ValueError, redis.RedisError) as error:
        raise ScholartokError(
            f"The Redis at {BROKER} does not answer ({error}). Start it, or correct the address."
        ) from None


def run_worker(concurrency: int) -> None:
    _require_extra()
    from dagster_celery.make_app import make_app
    from dagster_celery.tasks import create_task

    app = make_app({"broker": os.environ[BROKER], "backend": os.environ[BROKER], "config_source": celery_settings()})
    create_task(app)
    name = f"scholartok-{os.getpid()}@%h"
    app.worker_main(
        ["worker", f"--concurrency={concurrency}", f"--hostname={name}", "--loglevel=INFO", "--without-mingle"]
    )
