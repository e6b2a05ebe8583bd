"""Times one graph in marline, ONNX Runtime, OpenVINO and PyTorch, at one precision."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import openvino
import torch

import models
import single_ops
from binary import BenchError, marline, marline_json
from job import Array, Job, save_arrays
from timing import Measurement, Settings, Timer, median_ms, take_turns

# About how long an engine runs in each round.
ROUND_MS = 300
# Of an element, and of the largest element.
TOLERANCE = 1e-3
# In fewer bits, marline's relative error may be this, or so many times the worst peer's.
NARROW_ERROR = 0.02
NARROW_FACTOR = 1.25

WORKLOADS = models.WORKLOADS | single_ops.WORKLOADS


def peers(job: Job, exported: Path, threads: int) -> dict[str, Callable[[], Any]]:
    """Each peer, ready to run the job and give its output."""
    tensors = tuple(torch.from_numpy(array) for array in job.inputs.values())
    pytorch = {"PyTorch": lambda: job.module.forward(*tensors)}
    if job.is_gradient:
        return pytorch
    names = {"input_names": list(job.inputs), "output_names": [job.output]}
    torch.onnx.export(job.module, tensors, exported, **names, opset_version=20, dynamo=False)
    if job.convert:
        job.convert(exported, job.inputs)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(exported, options, providers=["CPUExecutionProvider"])
    # Left to itself, OpenVINO computes in bf16 where the processor can.
    precision = "bf16" if job.precision == "bf16" else "f32"
    hints = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": precision, "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(exported, "CPU", hints).create_infer_request()
    return {
        "ONNX Runtime": lambda: session.run(None, job.inputs)[0],
        "OpenVINO": lambda: request.infer(job.inputs, share_inputs=True, share_outputs=True)[0],
        **({} if job.convert else pytorch),
    }


def check(engine: str, found: Array, expected: Array) -> None:
    if found.shape != expected.shape:
        raise BenchError(f"{engine} gave the shape {found.shape}, and PyTorch {expected.shape}")
    tolerance = TOLERANCE if expected.dtype.kind == "f" else 0
    wrong = ~np.isclose(found, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max())
    if wrong.any():
        raise BenchError(f"{engine} differs from PyTorch in {wrong.sum()} of {wrong.size} elements")


def relative_error(found: Array, expected: Array) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def check_all(job: Job, results: dict[str, Array]) -> float:
    """Holds every engine's result to PyTorch's in f32, and gives marline's relative error."""
    expected = np.asarray(job.module.forward(*map(torch.from_numpy, job.inputs.values())))
    errors = {engine: relative_error(found, expected) for engine, found in results.items()}
    ours = errors.pop("marline")
    if job.precision == "f32":
        for engine, found in results.items():
            check(engine, found, expected)
    elif not ours <= max(NARROW_ERROR, NARROW_FACTOR * max(errors.values())):
        raise BenchError(f"marline's relative error is {ours:.4f}, and the worst peer's {max(errors.values()):.4f}")
    return ours


def measure(name: str, folder: Path, settings: Settings) -> list[Measurement]:
    onnxruntime.disable_telemetry_events()
    torch.set_num_threads(settings.threads)
    torch.set_grad_enabled(False)
    job = WORKLOADS[name](folder)
    engines = peers(job, folder / "model.onnx", settings.threads)
    save_arrays(folder / "inputs.npz", job.inputs)
    arguments = [job.graph or folder / "model.onnx", "--inputs", folder / "inputs.npz", "--threads", settings.threads]

    results = {engine: np.array(run()) for engine, run in engines.items()}
    marline("run", *arguments, "--output", folder / "outputs.npz")
    with np.load(folder / "outputs.npz") as outputs:
        error = check_all(job, results | {"marline": outputs[job.output]})

    runs = min(max(int(ROUND_MS / median_ms(next(iter(engines.values())), 1)), 3), 200)

    def time_peer(engine: str) -> list[float]:
        return [median_ms(engines[engine], runs)]

    def time_marline() -> list[float]:
        return [marline_json("bench", *arguments, "--runs", runs)["median_ms"]]

    timers: dict[str, Timer] = {engine: partial(time_peer, engine) for engine in engines}
    timers["marline"] = time_marline
    milliseconds = {engine: ms for engine, (ms,) in take_turns(timers, settings.rounds).items()}
    if name in single_ops.WORKLOADS:
        return [Measurement(name, "Gradients" if job.is_gradient else "Single kernels", milliseconds)]
    return [Measurement(name, f"Models in {job.precision}", milliseconds, error)]
