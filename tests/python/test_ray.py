import importlib.util
from pathlib import Path

import local_cluster
import marline
import numpy as np
import pytest

FILES = 4
ROWS_PER_FILE = 1500


def test_two_nodes_give_one_processs_bits_though_a_worker_is_killed(checkpoint, tmp_path):
    if importlib.util.find_spec("ray") is None:
        pytest.skip("Ray is not installed")
    if obstacle := local_cluster.obstacle():
        pytest.skip(f"Ray needs a network namespace of its own, and none can be made: {obstacle}")
    import pyarrow as pa
    from pyarrow import parquet

    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(list("abcdefghij"), random.integers(60))) for _ in range(FILES * ROWS_PER_FILE)]
    texts[7] = None
    table = pa.table({"id": range(len(texts)), "text": texts})
    (tmp_path / "texts").mkdir()
    for file in range(FILES):
        parquet.write_table(table.slice(file * ROWS_PER_FILE, ROWS_PER_FILE), tmp_path / f"texts/{file}.parquet")

    model = checkpoint("plain-bert")
    local_cluster.run_isolated(Path(__file__).with_name("killed_worker.py"), tmp_path, model, seconds=400)

    workers = [path.name.split() for path in (tmp_path / "workers").iterdir()]
    assert (tmp_path / "killed").exists()
    assert len({node for node, _, _ in workers}) == 2
    assert {threads for _, _, threads in workers} == {"1"}
    embedded = parquet.read_table(tmp_path / "embedded").sort_by("id")
    assert embedded.select(["id", "text"]).to_pydict() == table.to_pydict()
    vectors = embedded["embedding"].combine_chunks().flatten().to_numpy()
    assert vectors.tobytes() == marline.Embedder(model, threads=2).embed(text or "" for text in texts).tobytes()
