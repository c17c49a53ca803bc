"""The tutorial's commands as they are written, and its measure."""

import hashlib
import itertools
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from scholartok_assets import Release
from scholartok_assets.sampling.split import bucket
from scholartok_tests.support.running import CHECKOUT, READERS, mlflow_runs, python
from scholartok_tests.support.text import jsonl, prose

pytestmark = pytest.mark.readers


def test_its_commands_lead_to_two_comparable_models_and_an_answer_that_stops(tmp_path):
    commands = "".join(re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs/tutorial.md").read_text(), re.DOTALL))
    fewer = re.sub(r"--steps (\d+)", lambda found: f"--steps {120 if found[1] == '400' else 10}", commands)
    (tmp_path / "examples").symlink_to(CHECKOUT / "examples")
    programs = os.pathsep.join([str(READERS.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": programs, "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "cache")}
    done = subprocess.run(
        ["bash", "-ec", fewer], cwd=tmp_path, env=environment | {"OMP_NUM_THREADS": "1"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert "It stopped by itself, with <|im_end|>" in done.stdout
    assert Release.open(tmp_path / "data/releases/my-tokenizer/current").decode([67]) == "<|reserved_63|>"
    second, first = mlflow_runs(tmp_path / "data", "models")[1]
    assert [run.data.params["share.code"] for run in (first, second)] == ["80", "30"]
    assert first.data.tags["validation_set"] == second.data.tags["validation_set"]
    assert all(1 < figure < 5 for run in (first, second) for figure in run.data.metrics.values())
    assert all(run.info.run_id in re.findall(r"http\S+compare-runs\S+", done.stdout)[-1] for run in (first, second))


ECHO = """
import json, math, sys, types, torch
from pathlib import Path
sys.path.insert(0, sys.argv[1])
from bits_per_byte import bits_per_byte

def model(ids):  # half of the probability goes to the token before, and the other 999 share the rest
    return types.SimpleNamespace(logits=torch.nn.functional.one_hot(ids, 1000) * math.log(999))

model.device = "cpu"
print(json.dumps(bits_per_byte(model, Path(sys.argv[2]), window=16)))
"""


def test_bits_per_byte_are_a_known_loss_over_the_texts_real_bytes(cli, release, tmp_path):
    texts = {name: [f"{prose(n, 12, name)} 汉字 ~~~~~" for n in range(200)] for name in ("a", "hindi")}
    for name, own in texts.items():
        (tmp_path / f"{name}.jsonl").write_bytes(jsonl([{"text": text} for text in own]))
    (tmp_path / "mix.yaml").write_text(
        "sources: [{name: a, path: a.jsonl}, {name: hindi, path: hindi.jsonl}]\n"
        "outputs: [{pack: 64}, {name: documents, provenance: true}]"
    )
    cli("tokenize", "--mix", tmp_path / "mix.yaml", "--tokenizer", release, "--out", tmp_path / "out")
    frozen, expected = Release.open(release), {}
    for name, own in texts.items():
        held_out = [text for text in own if bucket(hashlib.sha256(text.encode()).hexdigest()) == 0]
        pairs = [pair for text in held_out for pair in itertools.pairwise([frozen.eos_id, *frozen.encode(text)])]
        bits = sum(1 if before == token else math.log2(2 * 999) for before, token in pairs)
        expected[name] = pytest.approx(bits / sum(len(text.encode()) for text in held_out), rel=1e-4)
    assert python(ECHO, CHECKOUT / "examples", tmp_path / "out", program=READERS) == expected
