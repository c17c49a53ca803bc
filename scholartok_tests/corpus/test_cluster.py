import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from scholartok_assets.seals import read_seal
from scholartok_tests.support.running import COMMAND, free_port, scholartok, started, tree, wait_for
from scholartok_tests.support.text import packed, records, write_recipe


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


@pytest.mark.cluster
def test_a_cluster_that_loses_a_worker_in_mid_shard_gives_the_local_shards(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    for name in "abcd":
        (tmp_path / f"in/{name}.json.gz").write_bytes(packed(records(name, 1500) * 20))
    recipe = write_recipe(
        tmp_path, [{"name": "in", "path": "in"}], corpus={"outputs": {"pack": 1024}, "shard_tokens": 400_000}
    )
    scholartok("run", recipe, "--home", tmp_path / "local")
    home, redis, postgres = tmp_path / "shared", free_port(), free_port()
    (home / "dagster").mkdir(parents=True)
    storage = f"storage: {{postgres: {{postgres_url: 'postgresql://dagster@127.0.0.1:{postgres}/postgres'}}}}"
    (home / "dagster/dagster.yaml").write_text(f"telemetry: {{enabled: false}}\n{storage}\n")
    monkeypatch.setenv("SCHOLARTOK_BROKER", f"redis://127.0.0.1:{redis}/0")
    monkeypatch.setenv("SCHOLARTOK_REDELIVERY_SECONDS", "10")
    with ExitStack() as stack:
        stack.enter_context(
            started(["redis-server", "--bind", "127.0.0.1", "--port", redis, "--save", ""], cwd=tmp_path)
        )
        start_postgres(stack, postgres)
        doomed = stack.enter_context(started([*COMMAND, "worker", "--concurrency", 1]))
        run = stack.enter_context(started([*COMMAND, "run", recipe, "--home", home, "--cluster"]))
        part = wait_for(
            lambda: run.poll() is not None or next(home.glob("corpora/*/*/.unfinished/parts-*/1.json"), None), 200, 0.01
        )
        os.killpg(doomed.pid, signal.SIGSTOP)
        assert run.poll() is None
        assert not any(read_seal(path).record["last"] for path in part.parent.glob("*.json"))
        stack.enter_context(started([*COMMAND, "worker", "--concurrency", 1]))
        os.killpg(doomed.pid, signal.SIGKILL)
        assert run.wait(300) == 0
    assert tree(home / "corpora") == tree(tmp_path / "local/corpora")
