"""Writes encoder_decoders.json: tiny encoder-decoders and SentencePiece files, and what Transformers makes of them.

    python tests/suite/pretrained/encoder_decoders.py     (needs torch, transformers, pillow and sentencepiece)

Weights are made from their names, as in answers.py.
"""

import io
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
import torch
import transformers
from answers import DECODERS, PROMPT, Json, byte_tokenizer, checkpoint, noise, numbers
from tokenizers import AddedToken

TOKENS: Json = {"vocab_size": 259, "bos_token_id": 256, "eos_token_id": 257, "pad_token_id": 258}
T5: Json = dict(
    TOKENS, d_model=32, d_kv=6, d_ff=64, num_layers=2, num_heads=4, decoder_start_token_id=258,
    relative_attention_num_buckets=8, relative_attention_max_distance=12,
)  # fmt: skip
LAYERS: Json = {
    "d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_attention_heads": 4, "decoder_attention_heads": 2,
    "encoder_ffn_dim": 64, "decoder_ffn_dim": 32,
}  # fmt: skip
BART: Json = (
    TOKENS | LAYERS | {"max_position_embeddings": 256, "decoder_start_token_id": 257, "forced_eos_token_id": None}
)
MODELS: dict[str, tuple[str, Json]] = {
    "t5": ("T5ForConditionalGeneration", T5),
    "mt5": ("MT5ForConditionalGeneration", dict(T5, num_decoder_layers=1)),
    "bart": ("BartForConditionalGeneration", BART),
    "marian": ("MarianMTModel", dict(BART, activation_function="swish", scale_embedding=True)),
    "gpt2": DECODERS["gpt2"],
}
# Makes the end token likely enough that beams end at different lengths.
ENDS: Json = {"sequence_bias": [[[257], 2.0]], "repetition_penalty": 1.5}
SEARCHES: list[Json] = [
    {"max_new_tokens": 20, "repetition_penalty": 4.0},
    {"max_new_tokens": 20, "num_beams": 3, "no_repeat_ngram_size": 2},
    ENDS | {"max_new_tokens": 22, "num_beams": 4, "length_penalty": 2.0, "early_stopping": True, "min_new_tokens": 3},
    ENDS | {"max_new_tokens": 22, "num_beams": 4, "length_penalty": 0.6, "min_new_tokens": 5},
    ENDS | {"max_new_tokens": 22, "num_beams": 2, "early_stopping": "never", "renormalize_logits": True},
    {"max_length": 34, "num_beams": 2, "forced_bos_token_id": 256, "forced_eos_token_id": 257, "no_repeat_ngram_size": 1},
    {"max_new_tokens": 9, "encoder_repetition_penalty": 9.0, "encoder_no_repeat_ngram_size": 2, "no_repeat_ngram_size": 2},
]  # fmt: skip
WHISPER_TOKENS = [
    "endoftext",
    "startoftranscript",
    "en",
    "de",
    "fr",
    "translate",
    "transcribe",
    "startofprev",
    "nospeech",
    "notimestamps",
]
SENTENCES = [
    "a rope is made of three strands .",
    "the ferry isn't at the old pier , is it ?",
    "ein seil hat drei teile",
]
TEXTS = ["a rope  is Ａ pier .", " the 東京 ferry</s> is", ">>deu<< the old <extra_id_1> seil", ""]


def models() -> Iterator[tuple[str, Json]]:
    source = torch.tensor([byte_tokenizer().encode(PROMPT).ids])
    for name, (architecture, settings) in MODELS.items():
        model, entry = checkpoint(architecture, settings)
        start = 1 if model.config.is_encoder_decoder else source.shape[1]
        entry["searches"] = []
        for search in SEARCHES:
            written = model.generate(source, attention_mask=torch.ones_like(source), **search)[0, start:].tolist()
            entry["searches"].append([search, written[:-1] if written[-1] == 257 else written])
        if model.config.is_encoder_decoder:
            mask = (torch.arange(source.shape[1]) < torch.tensor([[99], [9]])).long()
            logits = model(source.repeat(2, 1), mask, decoder_input_ids=source.repeat(2, 1)).logits
            entry["logits"] = numbers(logits.flatten()[::499])
        yield name, entry

    model, entry = checkpoint("BartForSequenceClassification", dict(BART, num_labels=3))
    ids = torch.tensor([[256, 5, 257, 257, 9, 8, 257], [256, 7, 257, 257, 257, 258, 258]])
    yield (
        "bart-classifier",
        dict(entry, ids=ids.flatten().tolist(), logits=numbers(model(ids, (ids != 258).long()).logits)),
    )


def whisper() -> Json:
    """Its window is two seconds long."""
    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens([f"<|{name}|>" for name in WHISPER_TOKENS])
    ids = {name: tokenizer.token_to_id(f"<|{name}|>") for name in WHISPER_TOKENS}
    tokenizer.add_tokens([AddedToken(f"<|{step / 50:.2f}|>") for step in range(2)])
    end, first_time = ids["endoftext"], ids["notimestamps"] + 1
    tokens = {"eos_token_id": end, "pad_token_id": end, "decoder_start_token_id": ids["startoftranscript"]}
    sizes = {
        "vocab_size": first_time + 101,
        "num_mel_bins": 20,
        "max_source_positions": 100,
        "max_target_positions": 48,
    }
    model, entry = checkpoint(
        "WhisperForConditionalGeneration", LAYERS | sizes | tokens | {"begin_suppress_tokens": None}
    )
    generation = tokens | {
        "is_multilingual": True,
        "no_timestamps_token_id": ids["notimestamps"],
        "max_initial_timestamp_index": 10,
        "suppress_tokens": [*range(94, end), *range(end + 1, first_time - 1)],
    }
    entry["files"] |= {"generation_config.json": generation, "tokenizer.json": json.loads(tokenizer.to_str())}

    samples = (np.array(list(noise("sound", 32000)), "f4") - 128) / 256 * (np.arange(32000, dtype="f4") % 8000 / 8000)
    extractor = transformers.WhisperFeatureExtractor(feature_size=20, chunk_length=2)
    features = extractor(samples, sampling_rate=16000, return_tensors="pt").input_features
    first = model(features, decoder_input_ids=torch.tensor([[ids["startoftranscript"]]])).logits[0, 0]
    entry["language"] = max(["en", "de", "fr"], key=lambda code: float(first[ids[code]]))
    rules = transformers.WhisperTimeStampLogitsProcessor(transformers.GenerationConfig(**generation), 3)
    for task in ["transcribe", "translate"]:
        text, total = [ids["startoftranscript"], ids[entry["language"]], ids[task]], 0.0
        while len(text) < 3 + 24:
            logits = model(features, decoder_input_ids=torch.tensor([text])).logits[:, -1]
            allowed = logits.index_fill(1, torch.tensor(generation["suppress_tokens"]), -torch.inf)
            if (token := int(rules(torch.tensor([text]), allowed).argmax())) == end:
                break
            text.append(token)
            total += float(logits.log_softmax(-1)[0, token])
        entry[task] = {"tokens": text[3:], "mean_logprob": total / (len(text) - 2)}
    return dict(entry, first_time=first_time)


def pieces(sentences: list[str], **settings: Any) -> bytes:
    with tempfile.NamedTemporaryFile("w") as rules, io.BytesIO() as model:
        rules.write("FF21\t61\n")
        rules.flush()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences * 3), model_writer=model, vocab_size=40, hard_vocab_limit=False,
            normalization_rule_tsv=rules.name, minloglevel=2, **settings,
        )  # fmt: skip
        return model.getvalue()


def tokenizers() -> Iterator[Json]:
    english, german = pieces(SENTENCES[:2]), pieces(SENTENCES[2:])
    readers = [sentencepiece.SentencePieceProcessor(model_proto=model) for model in (english, german)]
    words = {reader.id_to_piece(index) for reader in readers for index in range(3, len(reader))} - {"▁the"}
    vocabulary = {word: index for index, word in enumerate(["</s>", "<unk>", ">>deu<<", *sorted(words), "<pad>"])}
    deberta = {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]", "unk_id": 3}
    files: dict[str, dict[str, bytes]] = {
        "T5": {"spiece.model": pieces(SENTENCES, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)},
        "XLMRoberta": {"sentencepiece.bpe.model": english},
        "DebertaV2": {"spm.model": pieces(SENTENCES, pad_id=0, **deberta)},
        "Marian": {"source.spm": english, "target.spm": german, "vocab.json": json.dumps(vocabulary).encode()},
    }
    for family, own in files.items():
        config = {"tokenizer_class": f"{family}Tokenizer", "clean_up_tokenization_spaces": family != "XLMRoberta"}
        own["tokenizer_config.json"] = json.dumps(config).encode()
        with tempfile.TemporaryDirectory() as folder:
            for name, contents in own.items():
                Path(folder, name).write_bytes(contents)
            tokenizer = getattr(transformers, f"{family}Tokenizer").from_pretrained(folder)
            encoded = [(text, tokenizer(text).input_ids) for text in [*TEXTS, SENTENCES[1]]]
            cases = [[text, ids, tokenizer.decode(ids, skip_special_tokens=True)] for text, ids in encoded]
        yield {"files": {name: contents.hex() for name, contents in own.items()}, "cases": cases}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    entries: list[tuple[str, Any]] = [*models(), ("whisper", whisper()), ("tokenizers", list(tokenizers()))]
    lines = [f"{json.dumps(name)}: {json.dumps(entry, separators=(',', ':'))}" for name, entry in entries]
    Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
