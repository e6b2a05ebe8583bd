import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import marline
import numpy as np
import pytest
import tiny
from marline import trace

FORK = multiprocessing.get_context("fork")
GRID = np.arange(24, dtype=np.float32).reshape(4, 6)
UNALIGNED = np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1).reshape(4, 6)
READ_ONLY = np.frombuffer(GRID.tobytes(), np.float32).reshape(4, 6)

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.mark.parametrize(
    "array",
    [GRID.T, GRID[::-1, ::2], GRID[:0], GRID.astype(">f4"), UNALIGNED, READ_ONLY, np.broadcast_to(GRID[0], (3, 6))],
)
def test_any_layout_works(array):
    assert np.array_equal(trace(lambda x: x + 1, "f32[a, b]")(array), array + 1)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "uint64", "int16", "int64", "float16", "float64", "complex64"])
def test_any_dtype_passes_through(dtype):
    for array in [GRID.astype(dtype), GRID.astype(dtype)[1, 1]]:
        g = marline.Builder()
        same = marline.Diagram.id(g.constant(array).type)(array)
        assert (same.dtype, same.shape, same.tolist()) == (array.dtype, array.shape, array.tolist())


def test_bf16_is_float32_in_numpy():
    values = np.array([1 + 2**-8, 1 + 3 * 2**-8, -np.inf, np.nan], np.float32)
    np.testing.assert_equal(marline.Diagram.id("bf16[n]")(values), [1, 1 + 2**-6, -np.inf, np.nan])


def test_lists_take_the_inputs_dtype_but_lose_nothing():
    same = marline.Diagram.id("u8[n]")
    assert same([1, 255]).dtype == np.uint8
    for wrong in [[256], [-1], [0.5], [[1], [1, 2]], np.zeros(2)]:
        with pytest.raises(marline.InputError):
            same(wrong)
    with pytest.raises(marline.InputError, match="no input `z`"):
        same(z=[1])


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_an_array_goes_in_without_a_copy():
    script = """if True:
        import re, numpy, marline
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
        x = numpy.ones(1 << 25, numpy.float32)
        x.flags.writeable = False
        before = peak()
        assert marline.trace(lambda x: x.sum(), "f32[n]")(x) == len(x)
        assert peak() - before < x.nbytes / 2
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_outputs_and_weights_share_nothing_with_the_caller():
    weight = GRID.copy()
    diagram = trace(lambda x: (x, x.builder.param("w", weight)), "f32[4, 6]")
    weight[:] = -1
    given = GRID.copy()
    for output in diagram(given):
        output[:] = -1
    assert all(np.array_equal(output, GRID) for output in diagram(given))


def test_other_threads_run_while_it_computes():
    count_down = trace(lambda x, go: (x - 1, x > 1), "i64[]", "bool[]").define("count_down")
    program = trace(lambda x: x.builder.repeat_while(count_down, x, x > 0)[0], "i64[]").prepare()
    start = marline._arrays.to_tensor(np.int64(300_000))
    interval = sys.getswitchinterval()
    # This thread now gets the lock back only when the other gives it up.
    sys.setswitchinterval(1000)
    try:
        results = []
        thread = threading.Thread(target=lambda: results.append(program._native.run([start], [])))
        thread.start()
        assert not results
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert results


def test_threads_share_a_model(checkpoint):
    generator = marline.Generator(checkpoint("llama"))

    def write(prompt):
        return generator.generate(prompt, max_tokens=20).tokens

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write, "abcdefgh")) == list(map(write, "abcdefgh"))


@pytest.mark.parametrize(
    ("prompt", "beams"), [("a", 1), ("a", 4), ("a" * 60_000, 1)], ids=["writing", "beams", "reading"]
)
def test_ctrl_c_interrupts_a_generation(prompt, beams, checkpoint):
    generator = marline.Generator(checkpoint("llama", max_position_embeddings=1 << 17), threads=1)

    def interrupt():
        while not generator._native.active():
            time.sleep(0.01)
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=interrupt, daemon=True).start()
        stream = generator.stream(prompt, ignore_eos=True, beams=beams, max_tokens=20_000)
        with pytest.raises(KeyboardInterrupt):
            stream.finish()
    finally:
        signal.signal(signal.SIGINT, handler)
    assert stream.finish().finish == "cancelled"
    assert (
        generator.generate(tiny.answers()["llama"]["text"], max_tokens=12).tokens == tiny.answers()["llama"]["greedy"]
    )


def test_a_panic_is_an_exception_that_a_worker_survives():
    with ProcessPoolExecutor(1, FORK) as pool:
        worker = pool.submit(os.getpid).result()
        with pytest.raises(marline.PanicError, match="on purpose") as panic:
            pool.submit(marline._native.panic, "on purpose").result()
        assert panic.value.kind == "panic"
        assert pool.submit(os.getpid).result() == worker


def test_forked_workers_use_models_that_other_threads_were_using(checkpoint):
    generator = marline.Generator(checkpoint("llama"), threads=2)
    matrix = np.random.default_rng(0).normal(size=(256, 256)).astype(np.float32)
    program = trace(lambda x: x @ x, "f32[n, n]").prepare(threads=2)

    def work():
        return generator.generate("a", max_tokens=20).tokens, program(matrix).tobytes()

    wanted = work()
    is_done = threading.Event()

    def keep_busy():
        while not is_done.is_set():
            assert work() == wanted

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy)
        try:
            for _ in range(10):
                child = FORK.Process(target=lambda: sys.exit(work() != wanted))
                child.start()
                child.join(60)
                child.kill()
                assert child.exitcode == 0
        finally:
            is_done.set()
        busy.result()


def test_diagrams_and_programs_pickle():
    diagram = trace(lambda x: {"x": x + 1, "scaled": x * x.builder.param("w", GRID)}, "f32[4, 6]")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for runs in [diagram, diagram.prepare(threads=1)]:
            np.testing.assert_equal(pool.submit(runs.run, {"x": GRID}).result(), {"x": GRID + 1, "scaled": GRID * GRID})


def test_a_folders_model_pickles_as_its_path(checkpoint, monkeypatch, tmp_path):
    monkeypatch.chdir(checkpoint("llama"))
    generator = marline.Generator(".", quantize="q8", max_batch=2)
    pickled = pickle.dumps(generator)
    monkeypatch.chdir(tmp_path)
    assert len(pickled) < 1000
    assert pickle.loads(pickled).generate("a", max_tokens=9) == generator.generate("a", max_tokens=9)


@pytest.mark.filterwarnings("ignore:HF_HUB_OFFLINE is set")
def test_a_published_model_pickles_as_its_name_and_commit(checkpoint, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    repository = tmp_path / "models--owner--name"
    old, new = "a" * 40, "b" * 40
    shutil.copytree(checkpoint("bert"), repository / "snapshots" / old)
    shutil.copytree(checkpoint("plain-bert"), repository / "snapshots" / new)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(old)
    embedder = marline.Embedder("owner/name")
    pickled = pickle.dumps(embedder)
    (repository / "refs/main").write_text(new)
    again = pickle.loads(pickled)
    assert marline.Embedder("owner/name").revision == new
    assert (again.model, again.revision) == ("owner/name", old)
    assert len(pickled) < 300
    assert np.array_equal(again.embed("a b"), embedder.embed("a b"))
