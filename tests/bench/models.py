"""The whole models that are timed: published checkpoints, and networks that come as ONNX files."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from onnxruntime import quantization

from binary import marline
from job import Array, Job, Precision, Shape, Workload, as_module, exported

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PICTURE = (1, 3, 224, 224)
FLAGS: dict[Precision, list[str]] = {"f32": [], "bf16": ["--quantize", "bf16"], "8-bit": ["--quantize", "q8"]}


def quantize_weights(path: Path, _inputs: dict[str, Array]) -> None:
    quantization.quantize_dynamic(path, path, weight_type=quantization.QuantType.QInt8)


class OneBatch:
    """Calibration data, as ONNX Runtime's quantizer reads it."""

    def __init__(self, inputs: dict[str, Array]) -> None:
        self.batches = [inputs]

    def get_next(self) -> dict[str, Array] | None:
        return self.batches.pop() if self.batches else None


def quantize_to_qdq(path: Path, inputs: dict[str, Array]) -> None:
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(path, path, OneBatch(inputs), per_channel=True, activation_type=unsigned)


def checkpoint(
    model: str, loader: str, output: str, inputs: dict[str, Array], precision: Precision, folder: Path
) -> Job:
    transformers.logging.set_verbosity(transformers.logging.ERROR)
    net = getattr(transformers, loader).from_pretrained(model, dtype=torch.float32).requires_grad_(False)
    marline("export", model, *FLAGS[precision], "-o", folder / "graph.json")
    module = as_module(lambda *tensors: net(**dict(zip(inputs, tensors, strict=True)))[output], net)
    convert = quantize_weights if precision == "8-bit" else None
    return Job(folder / "graph.json", output, inputs, module, precision, convert)


def encoder(model: str, shape: Shape, precision: Precision = "f32") -> Workload:
    ids = np.random.default_rng(0).integers(1000, 9000, shape)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return partial(checkpoint, model, "AutoModel", "last_hidden_state", inputs, precision)


def classifier(model: str, precision: Precision = "f32") -> Workload:
    inputs = {"pixel_values": np.random.default_rng(0).standard_normal(PICTURE, np.float32)}
    return partial(checkpoint, model, "AutoModelForImageClassification", "logits", inputs, precision)


def from_onnx(workload: Workload) -> Workload:
    return lambda folder: replace(workload(folder), graph=None)


def network(name: str, **settings: Any) -> Any:
    return partial(torchvision.models.get_model, name, **settings)


WORKLOADS: dict[str, Workload] = {
    "minilm-1x16": encoder(MINILM, (1, 16)),
    "minilm-8x128": encoder(MINILM, (8, 128)),
    "resnet-50": classifier("microsoft/resnet-50"),
    "vit-base": classifier("google/vit-base-patch16-224"),
    "mobilenet-v3": exported(network("mobilenet_v3_large"), PICTURE),
    "efficientnet-b0": exported(network("efficientnet_b0"), PICTURE),
    "convnext-tiny": exported(network("convnext_tiny", layer_scale=0.1), PICTURE),
    "regnet-2x171x229": exported(network("regnet_x_400mf"), (2, 3, 171, 229)),
    "segmentation": exported(network("lraspp_mobilenet_v3_large", weights_backbone=None), (1, 3, 320, 320)),
    "lstm": exported(partial(torch.nn.LSTM, 128, 256, 2, batch_first=True, bidirectional=True), (1, 200, 128)),
    "minilm-8x128-bf16": encoder(MINILM, (8, 128), "bf16"),
    "resnet-50-bf16": classifier("microsoft/resnet-50", "bf16"),
    "vit-base-bf16": classifier("google/vit-base-patch16-224", "bf16"),
    "minilm-8x128-q8": encoder(MINILM, (8, 128), "8-bit"),
    "bert-1x32-q8": encoder("google-bert/bert-base-uncased", (1, 32), "8-bit"),
    "minilm-8x128-onnx-int8": from_onnx(encoder(MINILM, (8, 128), "8-bit")),
    "resnet-18-onnx-qdq": exported(network("resnet18"), PICTURE, precision="8-bit", convert=quantize_to_qdq),
}
