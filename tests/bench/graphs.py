"""Times one graph in marline, ONNX Runtime, OpenVINO and PyTorch, all in f32."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import openvino
import torch

from binary import BenchError, marline, marline_json
from timing import Measurement, Settings, Timer, median_ms, take_turns
from workloads import WORKLOADS, Array, Job, save_arrays

# About how long an engine runs in each round.
ROUND_MS = 300
# Of an element, and of the largest element.
TOLERANCE = 1e-3


def peers(job: Job, exported: Path, threads: int) -> dict[str, Callable[[], Any]]:
    """Each peer, ready to run the job and give its output."""
    tensors = tuple(torch.from_numpy(array) for array in job.inputs.values())
    torch.onnx.export(job.module, tensors, exported, input_names=list(job.inputs), opset_version=20, dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(exported, options, providers=["CPUExecutionProvider"])
    # Left to itself, OpenVINO computes in bf16 where the processor can.
    hints = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(exported, "CPU", hints).create_infer_request()
    return {
        "ONNX Runtime": lambda: session.run(None, job.inputs)[0],
        "OpenVINO": lambda: request.infer(job.inputs, share_inputs=True, share_outputs=True)[0],
        "PyTorch": lambda: job.module.forward(*tensors),
    }


def check(engine: str, found: Array, expected: Array) -> None:
    if found.shape != expected.shape:
        raise BenchError(f"{engine} gave the shape {found.shape}, and PyTorch {expected.shape}")
    tolerance = TOLERANCE if expected.dtype.kind == "f" else 0
    wrong = ~np.isclose(found, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max())
    if wrong.any():
        raise BenchError(f"{engine} differs from PyTorch in {wrong.sum()} of {wrong.size} elements")


def measure(name: str, folder: Path, settings: Settings) -> list[Measurement]:
    onnxruntime.disable_telemetry_events()
    torch.set_num_threads(settings.threads)
    torch.set_grad_enabled(False)
    job = WORKLOADS[name](folder)
    engines = peers(job, folder / "model.onnx", settings.threads)
    save_arrays(folder / "inputs.npz", job.inputs)
    arguments = [job.graph, "--inputs", folder / "inputs.npz", "--threads", settings.threads]

    expected = np.asarray(engines["PyTorch"]())
    marline("run", *arguments, "--output", folder / "outputs.npz")
    with np.load(folder / "outputs.npz") as outputs:
        check("marline", outputs[job.output], expected)
    for engine, run in engines.items():
        check(engine, np.asarray(run()), expected)

    runs = min(max(int(ROUND_MS / median_ms(engines["ONNX Runtime"], 1)), 3), 200)

    def time_peer(engine: str) -> list[float]:
        return [median_ms(engines[engine], runs)]

    def time_marline() -> list[float]:
        return [marline_json("bench", *arguments, "--runs", runs)["median_ms"]]

    timers: dict[str, Timer] = {engine: partial(time_peer, engine) for engine in engines}
    timers["marline"] = time_marline
    return [Measurement(name, {engine: ms for engine, (ms,) in take_turns(timers, settings.rounds).items()})]
