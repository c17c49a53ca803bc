"""What is serial on a cluster: the CPU of the launching process, beside that of three workers.

cluster.py TRAIN.parquet TOKENIZER.json GIGABYTES...

Redis, PostgreSQL and an S3 server run on loopback, as in the tests. Their CPU counts for neither side.
"""

import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
from cleaning import write_distinct
from isal import igzip
from measure import HERE, SCHOLARTOK, measure, show

sys.path.append(str(HERE.parent))
from scholartok_tests.support.cluster import Cluster
from scholartok_tests.support.s3 import NO_REAL_STORE, S3

OPTIONS = ["--pack", 4096, "--dedup", "exact", "--shuffle", "full"]


def cpu_of(cluster: Cluster) -> float:
    parents = [psutil.Process(worker.pid) for worker in cluster.workers.values()]
    return sum(sum(one.cpu_times()[:4]) for parent in parents for one in (parent, *parent.children(recursive=True)))


def main(stack: ExitStack, train: Path, tokenizer: Path, sizes: list[int]) -> None:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    os.environ.update(NO_REAL_STORE)
    server, cluster = stack.enter_context(S3.serve()), Cluster(stack, folder)
    os.environ.update(AWS_ENDPOINT_URL=server.endpoint, SCHOLARTOK_BROKER=f"redis://127.0.0.1:{cluster.redis}/0")
    cluster.start_workers(3)
    bucket, rows = server.new_bucket(), []
    tenths = sorted(write_distinct(folder / "tenths", train, 10**9).iterdir())
    for number in range(max(sizes)):
        for path in tenths:  # a text that begins with its gigabyte's number is no copy
            lines = igzip.decompress(path.read_bytes()).replace(b'"text":"', b'"text":"%d ' % number)
            bucket.put({f"in/{number}/{path.name}": igzip.compress(lines)})
    for size in sizes:
        inputs, before = [f"{bucket.url}/in/{number}" for number in range(size)], cpu_of(cluster)
        places = ["--tokenizer", tokenizer, "--out", f"{bucket.url}/out-{size}", "--home", cluster.home]
        cost = measure(*SCHOLARTOK, "tokenize", *inputs, *places, "--cluster", *OPTIONS)
        workers = cpu_of(cluster) - before
        rows.append([size, cost.wall, cost.cpu, workers, 100 * cost.cpu / (cost.cpu + workers), cost.peak])
    show(["GB of JSON", "Wall s", "Launcher, CPU s", "Workers, CPU s", "Serial, %", "Launcher, peak MiB"], rows)


if __name__ == "__main__":
    with ExitStack() as servers:
        main(servers, Path(sys.argv[1]), Path(sys.argv[2]), list(map(int, sys.argv[3:])))
