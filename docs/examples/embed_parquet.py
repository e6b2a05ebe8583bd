"""Embeds a column of a Parquet data set on a Ray cluster. See docs/ray.md."""

import argparse

import pyarrow as pa
import ray

import marline

# The most that is done again when a worker dies.
ROWS_PER_BLOCK = 50_000
# So that the workers end at about the same time.
BLOCKS_PER_WORKER = 4


class Embed:
    """One worker, which loads the model once."""

    def __init__(self, model: str, revision: str | None, column: str, threads: int) -> None:
        self.embedder = marline.Embedder(model, revision=revision, threads=threads)
        self.column = column

    def __call__(self, batch: pa.Table) -> pa.Table:
        vectors = self.embedder.embed(batch[self.column].fill_null("").to_pylist())
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), self.embedder.dimensions)
        return batch.append_column("embedding", column)


def embed_parquet(source: str, target: str, model: str, column: str = "text", threads: int = 1) -> None:
    # Loading it here finds a wrong name early, and holds every worker to one commit.
    checked = marline.Embedder(model)
    workers = sum(int(node["Resources"].get("CPU", 0)) // threads for node in ray.nodes() if node["Alive"])
    if workers == 0:
        raise ValueError(f"no node has {threads} cores")

    # The workers hold every core, so reading and writing, which cost little, must ask for none. Ray's second reader
    # always asks for one to list the files, and would wait for ever.
    ray.data.DataContext.get_current().use_datasource_v2 = False
    blocks = max(BLOCKS_PER_WORKER * workers, ray.data.read_parquet(source).count() // ROWS_PER_BLOCK)
    texts = ray.data.read_parquet(source, override_num_blocks=blocks, num_cpus=0, concurrency=workers)
    embedded = texts.map_batches(
        Embed,
        fn_constructor_args=(checked.model, checked.revision, column, threads),
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=threads,
        batch_size=1024,
        batch_format="pyarrow",
    )
    embedded.write_parquet(target, mode=ray.data.SaveMode.ERROR, ray_remote_args={"num_cpus": 0}, concurrency=workers)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a Parquet file or a folder of them, which every node can read")
    parser.add_argument("target", help="a new folder, which every node can write")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--column", default="text")
    parser.add_argument("--threads", type=int, default=1, help="cores for each worker")
    arguments = parser.parse_args()
    ray.init(address="auto")
    embed_parquet(**vars(arguments))
