"""Errors that a person can act on, on their way into a Dagster run's log and out of it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from scholartok_assets.util.errors import InputError, ScholartokError, combine, explain

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class _Forward(logging.Handler):
    def __init__(self, run_log: logging.Logger) -> None:
        super().__init__()
        self._run_log = run_log

    def emit(self, record: logging.LogRecord) -> None:
        self._run_log.log(record.levelno, "%s", record.getMessage())


@contextmanager
def reporting(run_log: logging.Logger) -> Iterator[None]:
    """Progress goes to the run's log, and an error that a person can act on is shown as its message alone."""
    log, forward = logging.getLogger("scholartok"), _Forward(run_log)
    log.setLevel(logging.INFO)
    log.addHandler(forward)
    try:
        yield
    except Exception as error:
        if known := explain(error):
            raise dg.Failure(str(known), {"exit_status": known.exit_status}, allow_retries=False) from None
        raise
    finally:
        log.removeHandler(forward)


def failure_of(result: dg.ExecuteInProcessResult) -> ScholartokError:
    errors = list[ScholartokError]()
    for event in result.get_step_failure_events():
        data = event.step_failure_data
        if (told := data.user_failure_data) and "exit_status" in told.metadata:
            kind = InputError if told.metadata["exit_status"].value == 2 else ScholartokError
            errors.append(kind(told.description))
        elif data.error and "Interrupt" in str(data.error.cls_name):
            raise KeyboardInterrupt
        elif data.error and data.error.cls_name == "DagsterAssetCheckFailedError":
            errors.append(ScholartokError(f"Nothing was frozen. {data.error.message.partition(': ')[2].strip()}"))
        elif data.error:
            errors.append(ScholartokError(f"The step {event.step_key} failed:\n{data.error.to_string()}"))
    if not errors and any(event.is_job_failure and "interrupted" in str(event.message) for event in result.all_events):
        raise KeyboardInterrupt  # between two steps
    return combine(
        errors or [ScholartokError(f"The Dagster run {result.run_id} did not succeed. Its log is in `scholartok ui`.")]
    )
