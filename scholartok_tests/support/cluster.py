"""Redis, PostgreSQL, and workers that each have a folder of their own."""

import os
import shutil
import subprocess
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import dagster as dg

from scholartok_tests.support.running import COMMAND, free_port, started, wait_for


def start_postgres(stack, port):
    programs = (
        Path(max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))).resolve().parent
    )
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    options = {"cwd": folder}
    if os.geteuid() == 0:  # PostgreSQL will not run as root
        shutil.chown(folder, "nobody")
        options["user"] = "nobody"
    subprocess.run(
        [programs / "initdb", "-D", "db", "-U", "dagster", "-A", "trust", "-E", "UTF8", "-N"], check=True, **options
    )
    stack.enter_context(
        started([programs / "postgres", "-D", "db", "-h", "127.0.0.1", "-p", port, "-k", ""], **options)
    )
    wait_for(lambda: subprocess.run([programs / "pg_isready", "-h", "127.0.0.1", "-p", str(port)]).returncode == 0)


class Cluster:
    def __init__(self, stack, folder):
        self.stack, self.folder, self.home, self.workers = stack, folder, folder / "home", {}
        self.redis, postgres = free_port(), free_port()
        (self.home / "dagster").mkdir(parents=True)
        (self.home / "dagster/dagster.yaml").write_text(f"""
            telemetry: {{enabled: false}}
            storage: {{postgres: {{postgres_url: "postgresql://dagster@127.0.0.1:{postgres}/postgres"}}}}
            compute_logs: {{module: dagster.core.storage.noop_compute_log_manager, class: NoOpComputeLogManager}}
        """)
        stack.enter_context(
            started(["redis-server", "--bind", "127.0.0.1", "--port", self.redis, "--save", ""], cwd=folder)
        )
        start_postgres(stack, postgres)
        self.instance = stack.enter_context(dg.DagsterInstance.from_config(str(self.home / "dagster")))

    def start_workers(self, count, **settings):
        for number in range(len(self.workers), len(self.workers) + count):
            (own := self.folder / f"worker-{number}").mkdir()
            settings |= dict.fromkeys(("HOME", "TMPDIR", "SCHOLARTOK_HOME"), str(own))
            command, output = (
                [*COMMAND, "worker", "--concurrency", 1],
                self.stack.enter_context((own / "log").open("w")),
            )
            options = {"cwd": own, "env": os.environ | settings, "stderr": output}
            self.workers[own] = self.stack.enter_context(started(command, **options))
        wait_for(lambda: all(" ready." in (own / "log").read_text() for own in self.workers))

    def events(self, kind):
        runs = self.instance.get_run_ids(dg.RunsFilter())
        return [
            one.event_log_entry for run in runs for one in self.instance.get_records_for_run(run, of_type=kind).records
        ]

    def starts(self):
        """How often each of the workers' steps has begun."""
        begun = self.events(dg.DagsterEventType.STEP_START)
        return Counter((own.run_id, own.step_key) for own in begun if own.job_name.startswith("corpus_"))

    @contextmanager
    def launching(self, *arguments):
        with started(
            [*COMMAND, *arguments, "--home", self.home, "--cluster"], stderr=subprocess.PIPE, text=True
        ) as process:
            yield process
