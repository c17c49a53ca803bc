"""Starting and ending the web servers of `scholartok ui`."""

import logging
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from scholartok_assets.cli.common import say
from scholartok_assets.cli.report_server import serving_reports
from scholartok_assets.defs.factory import RECIPES, build_definitions
from scholartok_assets.defs.instance import instance_folder, open_instance
from scholartok_assets.defs.landing import LIVE, LOCATION, landing_url
from scholartok_assets.defs.liveness import end_dead_runs
from scholartok_assets.defs.names import Names
from scholartok_assets.recipe.schema import Recipe
from scholartok_assets.recipe.syntax import read_text
from scholartok_assets.release.links import follow
from scholartok_assets.storage.disk import write_json
from scholartok_assets.storage.home import Home
from scholartok_assets.tracking.records import experiment_name
from scholartok_assets.tracking.tracker import Tracker, table_url
from scholartok_assets.util.errors import InputError, ScholartokError

log = logging.getLogger("scholartok")
HOST = "127.0.0.1"
_WORKSPACE = {
    "load_from": [{"python_module": {"module_name": "scholartok_assets.definitions", "location_name": LOCATION}}]
}
# One worker and no job runner take 0.6 GB in place of 3.8. An empty catalogue keeps MLflow from fetching one.
_LEAN_MLFLOW = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}


def _require_free(ports: Mapping[str, int]) -> None:
    with ExitStack() as stack:
        for service, port in ports.items():
            try:
                stack.enter_context(socket.create_server((HOST, port)))
            except OSError as error:
                option = "--port" if service == "dagster" else "--mlflow-port"
                raise InputError(
                    f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Choose another with {option}."
                ) from None


@contextmanager
def _server(arguments: list[str], environment: Mapping[str, str], log_file: Path) -> Iterator[subprocess.Popen[bytes]]:
    """In a process group of its own, all of which ends with the block."""
    with log_file.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", *arguments],
            env={
                **os.environ,
                **environment,
                "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}",
            },
            cwd=log_file.parent,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired, KeyboardInterrupt):
            process.terminate()
            process.wait(20)
        with suppress(ProcessLookupError):
            for _ in range(50):  # until none is left, and so none holds a lock
                os.killpg(process.pid, signal.SIGKILL)
                process.poll()
                time.sleep(0.1)
        process.wait()


def _require_telemetry_chosen(instance: Path) -> None:
    """Dagster's pages report to its makers unless the instance's settings say otherwise, whatever the environment."""
    path = min(instance.glob("dagster.y*ml"))
    if not re.search(r"^telemetry *:", read_text(path, "file"), re.MULTILINE):
        raise InputError(f"{path} leaves Dagster's telemetry on. Add this line to it: telemetry: {{enabled: false}}")


def _answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success
    return False


def _mlflow_arguments(home: Home, port: int) -> list[str]:
    store = ["--default-artifact-root", (home.mlflow / "artifacts").as_uri()]
    return ["mlflow", "server", *store, "--host", HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]


def _tables_of_runs(recipes: Iterable[Recipe], tracker: Tracker) -> list[str]:
    """This also creates MLflow's store, under the lock that runs use. Dagster is served whether or not that works."""
    try:
        names = dict.fromkeys(map(experiment_name, recipes))
        with open_instance(tracker.home) as instance:
            tracker.relink(list(instance.get_run_ids()))
        return [table_url(tracker.home, tracker.experiment(name)) for name in names]
    except ScholartokError as error:
        log.warning("Warning: %s Runs go on without it, and are recorded once it works.", error)
        return []
    finally:
        tracker.close()


def _described(recipes: Mapping[Path, Recipe], home: Home) -> list[object]:
    """What the definitions are made from."""
    links = [follow(home.releases(recipe.id) / link) for recipe in recipes.values() for link in ("current", "latest")]
    with suppress(OSError):  # an editor may be replacing the file
        return [*links, *(path.stat().st_mtime_ns for path in recipes)]
    return [*links]


def _end_dead_runs(home: Home) -> None:
    with open_instance(home) as instance:
        end_dead_runs(home, instance, LOCATION)


def _reload(home: Home) -> None:
    query = f'mutation {{reloadRepositoryLocation(repositoryLocationName: "{LOCATION}") {{__typename}}}}'
    with suppress(httpx.TransportError):
        httpx.post(f"{home.address('dagster')}/graphql", json={"query": query}, trust_env=False, timeout=60)


def _say_links(recipes: Iterable[Recipe], home: Home, tables: Iterable[str]) -> None:
    for recipe in recipes:
        say(f"Dagster  {landing_url(Names(recipe), home)}")
    for url in tables:
        say(f"MLflow   {url}")
    log.info('Click "Materialize all" in Dagster. Ctrl-C ends the servers.')


def serve(recipes: Mapping[Path, Recipe], home: Home, ports: Mapping[str, int]) -> None:
    build_definitions(recipes.values(), home.root)
    _require_telemetry_chosen(instance_folder(home))
    own_mlflow = not home.tracking_uri.startswith("http")
    _require_free(ports if own_mlflow else {"dagster": ports["dagster"]})
    log.info("Starting Dagster and MLflow")
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    logs = home.root / "state" / ".ui"
    logs.mkdir(parents=True, exist_ok=True)
    write_json(logs / "workspace.yaml", _WORKSPACE)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        write_json(home.ports, {**ports, "reports": stack.enter_context(serving_reports(home, HOST, ports.values()))})
        stack.callback((tracker := Tracker(home)).close)
        _end_dead_runs(home)
        stack.callback(_end_dead_runs, home)
        environment = {
            "DAGSTER_HOME": str(instance_folder(home)),
            "SCHOLARTOK_HOME": str(home.root),
            RECIPES: os.pathsep.join(map(str, recipes)),
            LIVE: "1",
        }
        arguments = ["dagster", "dev", "-w", "workspace.yaml", "--host", HOST, "--port", str(ports["dagster"])]
        servers = {"dagster": stack.enter_context(_server(arguments, environment, logs / "dagster.log"))}
        waiting, shown = [f"{home.address('dagster')}/server_info"], _described(recipes, home)
        if (tables := _tables_of_runs(recipes.values(), tracker)) and own_mlflow:
            arguments = _mlflow_arguments(home, ports["mlflow"])
            # Every user of a machine can read a process's arguments, and this address may hold a password.
            settings = _LEAN_MLFLOW | {"MLFLOW_BACKEND_STORE_URI": home.tracking_uri}
            servers["mlflow"] = stack.enter_context(_server(arguments, settings, logs / "mlflow.log"))
            waiting.append(f"{home.address('mlflow')}/health")
        while not (ended := [name for name, process in servers.items() if process.poll() is not None]):
            if waiting and not (waiting := [url for url in waiting if not _answers(url)]):
                _say_links(recipes.values(), home, tables)
            time.sleep(0.3)
            if not waiting and shown != (now := _described(recipes, home)):
                shown = now
                _reload(home)
        raise ScholartokError(f"The {ended[0]} server ended. Its log says why: {logs / ended[0]}.log")
