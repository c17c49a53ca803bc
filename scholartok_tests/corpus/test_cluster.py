"""Redis, PostgreSQL, an S3 server, and workers that each have a folder of their own."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dagster as dg
import pytest

from scholartok_tests.corpus.test_bucket import stored
from scholartok_tests.support.running import COMMAND, free_port, scholartok, shards, started, tree, wait_for
from scholartok_tests.support.s3 import proxy
from scholartok_tests.support.text import jsonl, packed, records, write_recipe

pytestmark = pytest.mark.cluster
REDELIVERY = 6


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


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    with ExitStack() as stack:
        made = Cluster(stack, tmp_path)
        monkeypatch.setenv("SCHOLARTOK_BROKER", f"redis://127.0.0.1:{made.redis}/0")
        monkeypatch.setenv("SCHOLARTOK_REDELIVERY_SECONDS", str(REDELIVERY))
        yield made


def test_three_workers_that_share_no_disk_lose_one_and_give_the_bytes_of_one_machine(
    cluster, s3, s3_server, release, tmp_path
):
    files = {"big.jsonl": jsonl(records("a", 1500) * 6), "b.json.gz": packed(records("b", 1500))}
    s3.put({f"in/{name}": content for name, content in files.items()})
    s3.put({f"in/small/{number}.jsonl": jsonl(records(f"s{number}", 2)) for number in range(20)})
    options = [
        f"{s3.url}/in",
        "--tokenizer",
        release,
        "--shard-tokens",
        150_000,
        "--dedup",
        "exact",
        "--shuffle",
        "full",
    ]
    scholartok("tokenize", *options, "--out", tmp_path / "alone", "--workers", 1)
    uploads = []

    def kill_at_its_first_upload(_, method, path):
        if method == "PUT" and not uploads:
            uploads.append(path)
            os.killpg(cluster.workers[tmp_path / "worker-0"].pid, signal.SIGKILL)

    with proxy(s3_server.endpoint, kill_at_its_first_upload) as doomed:
        cluster.start_workers(1, AWS_ENDPOINT_URL=doomed)
        cluster.start_workers(2)
        with cluster.launching("tokenize", *options, "--out", f"{s3.url}/out") as process:
            told = process.communicate(timeout=200)[1]
    assert process.returncode == 0, told
    assert stored(s3) == shards(tmp_path / "alone")
    assert sorted(cluster.starts().values())[-2:] == [1, 2]
    kinds = Counter(step.rpartition("_")[0] for _, step in cluster.starts())
    assert min(kinds[kind] for kind in ("encode_stretch", "sort_hashes", "search_bucket", "deal", "write_shard")) > 1
    assert "M tokens/s" in told
    assert not [path for own in cluster.workers for path in own.rglob("*") if path.is_file() and path.name != "log"]
    assert list(tree(cluster.home)) == ["dagster/dagster.yaml"]


def test_a_recipes_slow_task_is_handed_out_once_and_its_run_shows_the_progress(cluster, s3, s3_server, tmp_path):
    s3.put({"in/a.jsonl": jsonl(records("a", 600))})
    recipe = write_recipe(tmp_path, [{"name": "in", "path": f"{s3.url}/in"}], corpus={"outputs": {"pack": 1024}})
    held = []

    def hold_up_the_first_read(_, method, path):
        if "/in/" in path and not held:
            held.append(path)
            time.sleep(5 * REDELIVERY)

    with proxy(s3_server.endpoint, hold_up_the_first_read) as slow:
        cluster.start_workers(2, AWS_ENDPOINT_URL=slow)
        with cluster.launching("run", recipe) as process:
            told = process.communicate(timeout=200)[1]
    assert process.returncode == 0, told
    assert held
    assert set(cluster.starts().values()) == {1}
    (whole,) = cluster.instance.get_run_ids(dg.RunsFilter(job_name="small_cluster"))
    assert any("Writing: " in entry.user_message for entry in cluster.instance.all_logs(whole))
    (corpus,) = cluster.home.glob("corpora/small/corpus-*")
    scholartok("verify", corpus, "--recipe", recipe)
