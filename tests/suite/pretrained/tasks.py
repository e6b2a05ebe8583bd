"""Writes tasks.json: tiny encoders of texts and images, and what Transformers' pipelines make of them.

python tests/suite/pretrained/tasks.py     (needs torch, transformers and pillow)
"""

import json
import string
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from answers import Json, checkpoint, noise, numbers, weight
from PIL import Image
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

LETTERS = string.ascii_lowercase
# The last is long enough to pass every window, and to reach the farthest bucket of distances.
TEXTS = [
    "Ábc de, f gh ij. K l mno p q rs t u v wx y z",
    "d",
    " ".join(LETTERS[byte % 26] for byte in noise("text", 140)),
]
LABELS = ["ab", "c d", "xyz"]
VERDICTS = dict(enumerate(["contradiction", "neutral", "ENTAILMENT"]))
TAGS = dict(enumerate(["O", "B-X", "I-X", "B-Y", "I-Y"]))
STACK: Json = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT: Json = dict(STACK, vocab_size=58, max_position_embeddings=170, pad_token_id=1)
DEBERTA: Json = dict(TEXT, relative_attention=True, pos_att_type="p2c|c2p", max_relative_positions=100)
ENCODERS: dict[str, tuple[str, Json]] = {
    "plain-bert": ("Bert", TEXT),
    "roberta": ("Roberta", dict(TEXT, type_vocab_size=1)),
    "xlm-roberta": ("XLMRoberta", dict(TEXT, type_vocab_size=1, pad_token_id=2)),
    "camembert": ("Camembert", dict(TEXT, type_vocab_size=1)),
    "distilbert": ("DistilBert", {"dim": 16, "hidden_dim": 24, "n_layers": 2, "n_heads": 2, "vocab_size": 58}),
    "electra": ("Electra", dict(TEXT, embedding_size=8)),
    "mpnet": ("MPNet", TEXT),
    "modernbert": ("ModernBert", dict(TEXT, num_hidden_layers=4, local_attention=6, classifier_pooling="mean")),
    "modernbert-biased": ("ModernBert", dict(TEXT, attention_bias=True, mlp_bias=True, norm_bias=True, classifier_bias=True)),
    "nomic": ("NomicBert", TEXT),
    "deberta-v3": ("DebertaV2", dict(DEBERTA, position_buckets=16, share_att_key=True, norm_rel_ebd="layer_norm", position_biased_input=False)),
    "deberta-v2": ("DebertaV2", dict(DEBERTA, conv_kernel_size=3, conv_groups=2, embedding_size=8, type_vocab_size=2)),
}  # fmt: skip

PATCHES: Json = dict(STACK, image_size=16, patch_size=4)
DINO: Json = {key: value for key, value in PATCHES.items() if key != "intermediate_size"}
CROP: Json = {"size": {"shortest_edge": 19}, "crop_size": {"height": 16, "width": 16}}
VISION: dict[str, tuple[str, Json, str, Json]] = {
    "dinov2": ("Dinov2ForImageClassification", dict(DINO, num_labels=5), "Bit", {"size": {"shortest_edge": 27}, "crop_size": {"height": 12, "width": 26}}),
    "dinov2-gated": ("Dinov2Model", dict(DINO, use_swiglu_ffn=True), "Bit", {"size": {"shortest_edge": 20}, "do_center_crop": False}),
    "convnext": ("ConvNextForImageClassification", {"hidden_sizes": [8, 12], "depths": [1, 2], "num_stages": 2, "num_labels": 5}, "ConvNext", {"size": {"shortest_edge": 28}}),
}  # fmt: skip
CAPTIONS: Json = dict(TEXT, max_position_embeddings=64, bos_token_id=0, eos_token_id=3)
DUALS: dict[str, tuple[str, Json, Json]] = {
    "clip": ("CLIP", {"text_config": CAPTIONS, "projection_dim": 12}, CROP),
    "clip-older": ("CLIP", {"text_config": dict(CAPTIONS, eos_token_id=2, hidden_act="gelu"), "projection_dim": 12}, CROP),
    "siglip": ("Siglip", {"text_config": CAPTIONS}, {"size": {"height": 16, "width": 16}}),
}  # fmt: skip
SENTENCES: Json = dict(TEXT, num_key_value_heads=1, head_dim=8, bos_token_id=0, eos_token_id=3)
TWO_WAY: Json = dict(
    SENTENCES, use_bidirectional_attention=True, sliding_window=8, layer_types=["sliding_attention", "full_attention"]
)
IMAGE = Image.fromarray(np.array(list(noise("image", 31 * 45 * 3)), "u1").reshape(31, 45, 3))


def piece_tokenizer() -> Any:
    """Each letter is a token, and those after a word's first are marked so."""
    words = ["[CLS]", "[PAD]", "[UNK]", "[SEP]", ",", ".", *LETTERS, *(f"##{letter}" for letter in LETTERS)]
    tokenizer = Tokenizer(models.WordPiece({word: index for index, word in enumerate(words)}, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 0))
    return tokenizer


def reader(*inputs: str) -> Any:
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=piece_tokenizer(), pad_token="[PAD]", model_input_names=["input_ids", *inputs]
    )


def labelled(names: dict[int, str]) -> Json:
    return {"id2label": names, "label2id": {name: index for index, name in names.items()}}


def in_order(names: list[str], scores: dict[str, float]) -> list[float]:
    return numbers(torch.tensor([scores[name] for name in names]))


def scores_of(names: list[str], predictions: list[Json]) -> list[float]:
    return in_order(names, {one["label"]: one["score"] for one in predictions})


def encoder(name: str, family: str, settings: Json) -> Iterator[tuple[str, Json]]:
    model, entry = checkpoint(f"{family}ForSequenceClassification", settings | labelled(VERDICTS))
    has_segments = getattr(model.config, "type_vocab_size", 0) > 1
    tokenizer = reader("attention_mask", *["token_type_ids"] * has_segments)
    states = [model.base_model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0] for text in TEXTS]
    pairs = [model(**tokenizer("a b", text, return_tensors="pt")).logits[0, 0] for text in TEXTS]
    own = transformers.pipeline("text-classification", model, tokenizer=tokenizer)(TEXTS, top_k=None)
    zero_shot = transformers.pipeline("zero-shot-classification", model, tokenizer=tokenizer)
    chosen, alone = (zero_shot(TEXTS[0], LABELS, multi_label=multi_label) for multi_label in (False, True))
    entry |= {
        "tokenizer": "pieces",
        "texts": TEXTS,
        "mean": numbers(torch.stack([each.mean(0) for each in states])),
        "first_logits": numbers(torch.stack(pairs)),
        "own": [score for predictions in own for score in scores_of(list(VERDICTS.values()), predictions)],
        "chosen": in_order(LABELS, dict(zip(chosen["labels"], chosen["scores"], strict=True))),
        "alone": in_order(LABELS, dict(zip(alone["labels"], alone["scores"], strict=True))),
    }
    yield name, entry

    model, entry = checkpoint(f"{family}ForTokenClassification", settings | labelled(TAGS))
    found = transformers.pipeline("ner", model, tokenizer=tokenizer, aggregation_strategy="first")(TEXTS[0])
    entry |= {
        "tokenizer": "pieces",
        "text": TEXTS[0],
        "entities": [[one["entity_group"], one["start"], one["end"]] for one in found],
        "scores": numbers(torch.tensor([one["score"] for one in found])),
    }
    yield f"{name}-tagger", entry


def decoders() -> Iterator[tuple[str, Json]]:
    """As Qwen3-Embedding and EmbeddingGemma are saved: the first pools its last token, the second the mean."""
    for name, architecture, settings in [
        ("qwen3-embedding", "Qwen3Model", SENTENCES),
        ("embedding-gemma", "Gemma3TextModel", TWO_WAY),
    ]:
        model, entry = checkpoint(architecture, settings)
        states = [model(**reader("attention_mask")(text, return_tensors="pt")).last_hidden_state[0] for text in TEXTS]
        last, mean = torch.stack([each[-1] for each in states]), torch.stack([each.mean(0) for each in states])
        dense = mean @ weight("linear.weight", [20, 16]).T @ weight("linear.weight", [6, 20]).T
        unit = torch.nn.functional.normalize(dense)
        yield name, dict(entry, tokenizer="pieces", texts=TEXTS, last=numbers(last), after_dense=numbers(unit))


def image_processor(family: str, settings: Json, entry: Json) -> Any:
    processor = getattr(transformers, f"{family}ImageProcessorPil")(**settings)
    entry["files"]["preprocessor_config.json"] = json.loads(processor.to_json_string())
    return processor


def dual(family: str, settings: Json, preprocessing: Json) -> Json:
    model, entry = checkpoint(f"{family}Model", dict(settings, vision_config=PATCHES))
    processor = image_processor(family, preprocessing, entry)
    entry["files"]["tokenizer_config.json"] = {"pad_token": "[PAD]"}
    # SigLIP was trained on texts of one length, and its tokenizer gives no mask.
    tokenizer, padding = (reader(), "max_length") if family == "Siglip" else (reader("attention_mask"), "longest")
    texts = tokenizer(TEXTS, padding=padding, max_length=64, truncation=True, return_tensors="pt")
    outputs = model(**texts, **processor(IMAGE, return_tensors="pt"))
    choose = transformers.pipeline(
        "zero-shot-image-classification", model, tokenizer=tokenizer, image_processor=processor
    )
    return entry | {
        "tokenizer": "pieces",
        "texts": TEXTS,
        "text_embeds": numbers(outputs.text_embeds),
        "image_embeds": numbers(outputs.image_embeds),
        "chosen": scores_of(LABELS, choose(IMAGE, candidate_labels=LABELS)),
    }


def entries() -> Iterator[tuple[str, Json]]:
    for name, (family, settings) in ENCODERS.items():
        yield from encoder(name, family, settings)
    yield from decoders()
    for name, (architecture, settings, family, preprocessing) in VISION.items():
        model, entry = checkpoint(architecture, settings)
        pixels = image_processor(family, preprocessing, entry)(IMAGE, return_tensors="pt")
        entry["image_embeds"] = numbers(model.base_model(**pixels).pooler_output)
        if "For" in architecture:
            entry["log_probabilities"] = numbers(model(**pixels).logits.log_softmax(-1))
        yield name, entry
    for name, (family, settings, preprocessing) in DUALS.items():
        yield name, dual(family, settings, preprocessing)
    yield "pieces", json.loads(piece_tokenizer().to_str())


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    lines = [f"{json.dumps(name)}: {json.dumps(entry, separators=(',', ':'))}" for name, entry in entries()]
    Path(__file__).with_name("tasks.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
