"""Running the product: as a build in this process, as a command, and as servers."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from scholartok_assets import load_recipe
from scholartok_assets.corpus.manifest import STATISTICS
from scholartok_assets.pipeline.graph import Artifacts, Run, with_ancestors
from scholartok_assets.pipeline.run import run_nodes
from scholartok_assets.pipeline.steps import tokenizer_graph
from scholartok_assets.storage.home import Home

COMMAND = [sys.executable, "-m", "scholartok_assets"]
CHECKOUT = Path(__file__).parents[2]
READERS = CHECKOUT / ".venv-readers/bin/python"


@dataclass
class Built:
    run: Run
    artifacts: Artifacts

    def __getitem__(self, key):
        return self.artifacts[key].value


def build(recipe, home, until="release", **settings):
    """One node and all that it is made from, without Dagster."""
    run, made = Run(load_recipe(recipe), Home(home), **settings), Artifacts()
    run_nodes(run, with_ancestors(node for node in tokenizer_graph(run.recipe) if node.key == until), made)
    return Built(run, made)


def mix(recipe, home):
    return build(recipe, home, "mixture")["mixture"]


def freeze(recipe, home):
    return build(recipe, home)["release"].folder


def scholartok(*arguments, status=0, command=COMMAND, **options):
    done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def python(code, /, *arguments, program=sys.executable, **options):
    """Run code in another process. Its last line of output is JSON."""
    command = [program, "-P", "-W", "ignore", "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def read(path):
    return json.loads(path.read_text())


def tree(folder, but=()):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.name not in but}


def shards(out):
    """All of a corpus that does not tell how it came about, or where it lies."""
    return tree(out, but=[STATISTICS, "mix.json", ".lock"])


def mlflow_runs(home, experiment="small"):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{home}/mlflow/mlflow.db")
    return client, client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=120, pause=0.2):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(pause)
    return result


def answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success
    return False


@contextmanager
def started(arguments, **options):
    """A process in a group of its own, asked to end as by Ctrl-C, and then ended."""
    process = subprocess.Popen(list(map(str, arguments)), start_new_session=True, **options)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(90)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def ui(*arguments, command=COMMAND, **options):
    ports = free_port(), free_port()
    dagster, mlflow = (f"http://127.0.0.1:{port}" for port in ports)
    with started([*command, "ui", *arguments, "--port", ports[0], "--mlflow-port", ports[1]], **options) as process:
        wait_for(
            lambda: process.poll() is not None or (answers(f"{dagster}/server_info") and answers(f"{mlflow}/health"))
        )
        assert process.poll() is None
        yield dagster, mlflow
    assert process.returncode == 0
    assert not answers(f"{dagster}/server_info")
    assert not answers(f"{mlflow}/health")


def graphql(dagster, query):
    answer = httpx.post(f"{dagster}/graphql", json={"query": query}, trust_env=False, timeout=60).json()
    assert "errors" not in answer, answer
    return answer["data"]
