"""Measures a model on each source of a corpus's validation split, and records the result in MLflow."""

import argparse
import json
import math
import os
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import torch


@torch.no_grad()
def nats(model: torch.nn.Module, ids: list[int], eos: int, window: int) -> float:
    """The summed loss of every token of a document. The first is predicted from EOS, as in training."""
    tokens, total = torch.tensor([eos, *ids], device=model.device), 0.0
    for start in range(0, len(ids), window):
        stretch = tokens[start : start + window + 1]
        logits = model(stretch[None, :-1]).logits[0].float()
        total += torch.nn.functional.cross_entropy(logits, stretch[1:], reduction="sum").item()
    return total


def bits_per_byte(model: torch.nn.Module, corpus: Path, window: int) -> dict[str, float]:
    """By source. The manifest has the bytes of the original text, which no tokenizer can change."""
    manifest, losses = json.loads((corpus / "manifest.json").read_text()), Counter()
    eos = manifest["tokenizers"][0]["eos"]
    for shard in manifest["shards"]:
        if (shard["output"], shard["split"]) == ("documents", "validation"):
            for row in pq.read_table(corpus / shard["path"]).to_pylist():
                losses[row["source"]] += nats(model, row["input_ids"], eos, window)
    if not losses:
        raise SystemExit("The mix needs a validation split, and the output {name: documents, provenance: true}.")
    sizes = {name: manifest["sources"][name]["splits"]["validation"]["num_bytes"] for name in losses}
    return {name: losses[name] / math.log(2) / sizes[name] for name in sorted(losses)}


def record(name: str, corpus: Path, figures: dict[str, float]) -> str:
    """Gives a link that compares all models which were measured on this validation set."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    import mlflow

    home = Path(os.environ.get("SCHOLARTOK_HOME", "data")).resolve()
    mlflow.set_tracking_uri(os.environ.get("MLFLOW_TRACKING_URI", f"sqlite:///{home}/mlflow/mlflow.db"))
    experiment = mlflow.set_experiment("models").experiment_id
    manifest = json.loads((corpus / "manifest.json").read_text())
    with mlflow.start_run(run_name=name, tags={"validation_set": manifest["validation_set"]}):
        mlflow.log_params(
            {f"share.{source}": round(own["share_percent"]) for source, own in manifest["sources"].items()}
        )
        mlflow.log_metrics({f"bits_per_byte.{source}": figure for source, figure in figures.items()})
    alike = mlflow.search_runs(
        [experiment], f"tags.validation_set = '{manifest['validation_set']}'", output_format="list"
    )
    runs = ",".join(f"%22{run.info.run_id}%22" for run in alike)
    query = f"runs=[{runs}]&experiments=[%22{experiment}%22]&workflowType=machine_learning"
    return f"http://127.0.0.1:5000/#/compare-runs?{query}"


if __name__ == "__main__":
    from transformers import AutoModelForCausalLM, AutoTokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--window", type=int, default=128, help="the length of the rows that it was trained on")
    arguments = parser.parse_args()
    own, theirs = map(AutoTokenizer.from_pretrained, (arguments.model, arguments.corpus / "tokenizers/default"))
    if own.get_vocab() != theirs.get_vocab():
        parser.error("the model and the corpus have different tokenizers")
    found = bits_per_byte(AutoModelForCausalLM.from_pretrained(arguments.model), arguments.corpus, arguments.window)
    for source, figure in found.items():
        print(f"{source}: {figure:.3f} bits per byte")
    print(f"MLflow {record(arguments.model, arguments.corpus, found)} (while `scholartok ui` runs)")
