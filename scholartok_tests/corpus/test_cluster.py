"""A corpus on real Celery workers, which share only the broker, the database and the bucket."""

import os
import re
import signal
import time
from collections import Counter
from contextlib import ExitStack

import dagster as dg
import pytest

from scholartok_tests.corpus.test_bucket import stored
from scholartok_tests.support.cluster import Cluster
from scholartok_tests.support.running import scholartok, shards, tree, wait_for
from scholartok_tests.support.s3 import proxy
from scholartok_tests.support.text import jsonl, packed, records, write_recipe

pytestmark = pytest.mark.cluster
REDELIVERY = 6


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
    assert "DuplicateTaskNameWarning" not in told
    logged = (entry.message for run in cluster.instance.get_run_ids() for entry in cluster.instance.all_logs(run))
    assert any(line.startswith("Writing: ") and line.endswith(" left") for line in logged)
    assert not [path for own in cluster.workers for path in own.rglob("*") if path.is_file() and path.name != "log"]
    assert list(tree(cluster.home)) == ["dagster/dagster.yaml"]


def test_ctrl_c_ends_a_run_without_workers_and_one_that_keeps_losing_them_gives_up(cluster, inputs, release, tmp_path):
    options = [inputs[0], "--tokenizer", release, "--out", tmp_path / "out"]
    with cluster.launching("tokenize", *options) as process:
        wait_for(lambda: cluster.instance.get_run_ids(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])))
        process.send_signal(signal.SIGINT)
        told = process.communicate(timeout=30)[1]
    assert "no worker has answered" in told
    assert "The same command goes on" in told
    assert "Traceback" not in told
    assert [run.status for run in cluster.instance.get_runs()] == [dg.DagsterRunStatus.CANCELED]

    (tmp_path / "sitecustomize.py").write_text(
        "import os, scholartok_assets.corpus.lots as e; e.encode_lot = lambda *_: os.kill(os.getpid(), 9)"
    )
    cluster.start_workers(1, PYTHONPATH=str(tmp_path))
    with cluster.launching("tokenize", *options) as process:
        told = process.communicate(timeout=200)[1]
    assert process.returncode == 1
    assert "has lost its worker 3 times" in told


def test_mistakes_in_setting_a_cluster_up_are_named(cluster, inputs, release, tmp_path):
    command = ["tokenize", inputs[0], "--tokenizer", release, "--out", tmp_path / "out", "--cluster", "--home"]
    for settings, words in {
        ("SCHOLARTOK_BROKER", "redis://:Made/Up@127.0.0.1:9/0"): "such as %2F",
        ("SCHOLARTOK_REDELIVERY_SECONDS", "2m"): "a whole number of seconds",
    }.items():
        told = scholartok(*command, cluster.home, status=2, env=os.environ | dict([settings])).stderr
        assert words in told
        assert "Made" not in told
    cluster.start_workers(1)
    (apart := tmp_path / "apart/dagster").mkdir(parents=True)
    (apart / "dagster.yaml").write_text("telemetry: {enabled: false}\nstorage: {sqlite: {base_dir: {env: TMPDIR}}}")
    told = scholartok(*command, apart.parent, status=1, env=os.environ | {"TMPDIR": str(apart)}).stderr
    assert "SQLite, which workers on other machines cannot reach" in told
    assert "reach the database" in told
    settings = (cluster.home / "dagster/dagster.yaml").read_text()
    (apart / "dagster.yaml").write_text(re.sub(r"(postgresql://[^/]+)/\w+", r"\1/absent", settings))
    assert '"absent" does not exist' in scholartok(*command, apart.parent, status=1).stderr.partition("cannot open")[2]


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
