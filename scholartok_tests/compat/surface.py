"""Prints the public surface of whichever scholartok this Python has: surface.py RECIPE HOME."""

import inspect
import json
import sys

import typer

import scholartok_assets as package
from scholartok_assets.cli import app


def surface(recipe, home):
    for command, described in typer.main.get_command(app).commands.items():
        for parameter in described.params:
            yield from (f"scholartok {command} {option} = {parameter.default}" for option in parameter.opts)
    release = package.Release
    for function in (package.load_recipe, package.build_definitions, release.open, release.encode, release.decode):
        for place, name in enumerate(inspect.signature(function).parameters):
            yield f"{function.__qualname__}({place}: {name})"
    definitions = package.build_definitions(recipe, home)
    graph = definitions.resolve_asset_graph()
    yield from (f"asset {node.key.to_user_string()}" for node in graph.asset_nodes)
    yield from (f"check {key.to_user_string()}" for key in graph.asset_check_keys)
    yield from (f"job {job.name}" for job in definitions.jobs)
    yield from (f"schedule {schedule.name} of {schedule.job_name}" for schedule in definitions.schedules)


if __name__ == "__main__":
    print(json.dumps(sorted(surface(*sys.argv[1:]))))
