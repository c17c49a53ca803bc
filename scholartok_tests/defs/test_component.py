import os
import subprocess
import sys
from pathlib import Path

import pytest

from scholartok_assets import Release
from scholartok_tests.support.text import write_recipe


@pytest.mark.slow
def test_a_scaffolded_project_adds_a_recipe_with_a_few_lines(tmp_path):
    programs, project = Path(sys.executable).parent, tmp_path / "platform-team"
    (settings := tmp_path / "user.toml").write_text("[cli.telemetry]\nenabled = false\n")
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}\n")
    environment = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}", "PYTHONPATH": str(project / "src")}
    environment |= {
        "DG_CLI_CONFIG": str(settings),
        "DAGSTER_HOME": str(tmp_path),
        "DAGSTER_DG_UPDATE_CHECK_ENABLED": "0",
    }

    def run(*arguments, cwd=project):
        done = subprocess.run(arguments, cwd=cwd, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr

    run("create-dagster", "project", project.name, "--no-uv-sync", cwd=tmp_path)
    run("dg", "scaffold", "defs", "scholartok_assets.RecipeComponent", "tokenizer")
    write_recipe(folder := project / "src/platform_team/defs/tokenizer")
    (folder / "defs.yaml").write_text("type: scholartok_assets.RecipeComponent\nattributes:\n  recipe: recipe.json\n")
    run("dg", "launch", "--job", "small_release")
    assert Release.open(project / "data/releases/small/current").vocab_size == 1000
