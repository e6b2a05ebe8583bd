"""Runs the code of docs/ray.md on two nodes, with a worker that is killed in its second batch: FOLDER MODEL."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path

import embed_parquet
import ray
from local_cluster import cluster
from manual import snippets

folder, model = Path(sys.argv[1]), sys.argv[2]


class Doomed(embed_parquet.Embed):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.batches = 0
        node = ray.get_runtime_context().get_node_id()
        (folder / "workers" / f"{node} {os.getpid()} {self.embedder.threads}").touch()

    def __call__(self, batch):
        # Or the first to start might do it all.
        while len(list((folder / "workers").iterdir())) < 2:
            time.sleep(0.1)
        embedded = super().__call__(batch)
        self.batches += 1
        if self.batches == 2:
            with contextlib.suppress(FileExistsError):
                (folder / "killed").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
        return embedded


embed_parquet.Embed = Doomed
(folder / "workers").mkdir()
with cluster(nodes=2, cores_each=1):
    names = {"source": str(folder / "texts"), "target": str(folder / "embedded"), "model": model}
    for snippet in snippets("ray.md"):
        exec(snippet, names)  # noqa: S102
