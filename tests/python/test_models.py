import io
import json
import re
import wave

import marline
import numpy as np
import pytest
import tiny
from tiny import LABELS, answers, assert_close

PICTURE = tiny.noise("image", 31 * 45 * 3).reshape(31, 45, 3)


def in_order(predictions, labels):
    return [{own.label: own.score for own in predictions}[label] for label in labels]


def test_embeddings_are_transformers(checkpoint):
    embedder = marline.Embedder(checkpoint("bert"))
    with pytest.warns(marline.ModelWarning, match="cut to the 16 tokens") as warned:
        vectors = embedder.embed(answers()["bert"]["texts"])
    assert warned[0].filename == __file__
    assert (vectors.shape, vectors.dtype) == ((3, embedder.dimensions), np.float32)
    assert_close(vectors, answers()["bert"]["mean"])
    assert np.array_equal(embedder.embed("d"), vectors[1])
    assert np.array_equal(embedder.embed("c", prefix="A b "), vectors[0])
    assert embedder.embed([]).shape == (0, 32)


def test_many_texts_keep_their_order_and_bits(checkpoint):
    embedder = marline.Embedder(checkpoint("bert"), threads=2)
    random = np.random.default_rng(0)
    texts = np.array([" ".join(random.choice(list("abcdef"), random.integers(9))) for _ in range(300)])
    assert np.array_equal(embedder.embed(texts), [embedder.embed(text) for text in texts])


def test_what_is_wrong_is_named(checkpoint):
    with pytest.raises(marline.InputError, match="text 1 is a NoneType"):
        marline.Embedder(checkpoint("bert")).embed(["a", None])
    with pytest.raises(marline.InputError, match="`texts` is .* not a dict"):
        marline.Embedder(checkpoint("bert")).embed({"text": "a"})
    with pytest.raises(AttributeError):
        marline.Embedder(checkpoint("bert")).quantize = "q8"
    with pytest.raises(marline.InputError, match="no prompt `query`"):
        marline.Embedder(checkpoint("bert")).embed("a", prompt_name="query")
    with pytest.raises(marline.InputError, match="q8, bf16 and q4"):
        marline.Embedder(checkpoint("bert"), quantize="q9")
    with pytest.raises(marline.InputError, match="at least 1"):
        marline.Embedder(checkpoint("bert"), threads=0)
    with pytest.raises(marline.Error, match="cannot generate"):
        marline.Generator(checkpoint("bert"))


@pytest.mark.filterwarnings("ignore:a text was cut")
def test_reranking(checkpoint):
    texts, scores = (answers()["cross-encoder"][key] for key in ["texts", "scores"])
    reranker = marline.Reranker(checkpoint("cross-encoder"))
    assert_close(reranker.score(texts[0], texts), scores)
    assert [own.index for own in reranker.rerank(texts[0], texts)] == np.argsort(scores)[::-1].tolist()


def test_classifying_and_tagging_texts(checkpoint):
    entry = answers()["plain-bert"]
    classifier = marline.TextClassifier(checkpoint("plain-bert"))
    own = entry["files"]["config.json"]["id2label"].values()
    assert_close([in_order(row, own) for row in classifier.classify(entry["texts"])], entry["own"])
    assert_close(in_order(classifier.classify(entry["texts"][0], labels=LABELS), LABELS), entry["chosen"])
    alone = classifier.classify(entry["texts"][0], labels=LABELS, multi_label=True)
    assert_close(in_order(alone, LABELS), entry["alone"])

    entry = answers()["plain-bert-tagger"]
    entities = marline.Tagger(checkpoint("plain-bert-tagger")).tag(entry["text"])
    assert [[entity.label, entity.start, entity.end] for entity in entities] == entry["entities"]
    assert all(entry["text"][entity.start : entity.end] == entity.text for entity in entities)


def test_images(checkpoint):
    predictions = marline.ImageClassifier(checkpoint("vit")).classify(PICTURE)
    scores = [own.score for own in sorted(predictions, key=lambda own: own.index)]
    assert_close(np.log(scores), answers()["vit"]["log_probabilities"])
    chosen = marline.ImageClassifier(checkpoint("clip"), labels=LABELS).classify(PICTURE)
    assert_close(in_order(chosen, LABELS), answers()["clip"]["chosen"])
    embedder = marline.ImageEmbedder(checkpoint("clip"))
    assert_close(embedder.embed(np.asfortranarray(PICTURE)), answers()["clip"]["image_embeds"])
    with pytest.raises(marline.InputError, match=r"uint8\[height, width, 3\]"):
        embedder.embed(PICTURE / 255)
    with pytest.raises(marline.Error):
        embedder.embed(b"no picture")


def test_generating(checkpoint):
    entry = answers()["llama"]
    generator = marline.Generator(checkpoint("llama"))
    whole = generator.generate(entry["text"], max_tokens=12, logprobs=2)
    assert (whole.prompt_tokens, whole.tokens, whole.finish) == (entry["prompt"], entry["greedy"], "length")
    assert [own.top[0].token for own in whole.logprobs] == whole.tokens
    pieces = list(generator.stream(np.array(entry["prompt"]), max_tokens=12))
    assert len(pieces) > 1
    assert "".join(pieces) == whole.text
    assert generator.generate_many(["a", entry["text"]], max_tokens=12)[1].tokens == whole.tokens


def test_sampling_options_reach_the_engine(checkpoint):
    generator = marline.Generator(checkpoint("llama"))

    def write(**options):
        return generator.generate("a", max_tokens=30, **options)

    assert write(temperature=1.0, seed=1).tokens == write(temperature=1.0, seed=1).tokens != write(seed=2).tokens
    assert write().tokens[0] not in write(logit_bias={write().tokens[0]: -np.inf}).tokens
    assert re.fullmatch("[0-9]{3}", write(regex="[0-9]{3}").text)
    assert json.loads(write(json_schema={"enum": ["yes", "no"]}).text) in ["yes", "no"]
    assert write(regex="abcdef", stop="de").text == "abc"
    assert write(grammar='start: "ab"').finish == "stop"
    assert write(logit_bias={"7": 1e4}).tokens == [7] * 30
    for name, value in [("top_k", "3"), ("top_p", np.nan), ("logit_bias", [1]), ("tools", [1]), ("tool_choice", {})]:
        with pytest.raises(marline.InputError, match=f"`{name}`"):
            write(**{name: value})
    with pytest.raises(marline.InputError, match="unknown field `temprature`"):
        write(temprature=1)
    with pytest.raises(marline.InputError, match="a prompt is"):
        generator.generate(["one", "two"])


def test_a_chat_goes_through_the_template(tmp_path):
    folder = tiny.write("llama", tmp_path)
    (folder / "chat_template.jinja").write_text("<s>{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}")
    generator = marline.Generator(folder)
    reply = generator.generate([{"role": "user", "content": "hi"}], max_tokens=3)
    assert reply.prompt_tokens == generator.generate("user:hi;", max_tokens=1).prompt_tokens


def test_openais_tool_choice_names_a_tool(tmp_path):
    folder = tiny.write("llama", tmp_path)
    (folder / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    generator = marline.Generator(folder)
    chat = [{"role": "user", "content": "hi"}]
    with pytest.raises(marline.Error, match="not among"):
        generator.generate(chat, tools=[{"name": "f"}], tool_choice={"type": "function", "function": {"name": "g"}})


def test_a_stream_that_is_left_frees_its_place(checkpoint):
    generator = marline.Generator(checkpoint("llama"))
    with generator.stream("a", ignore_eos=True) as stream:
        first = next(stream)
        assert generator._native.active() == 1
    assert generator._native.active() == 0
    assert (stream.finish().finish, stream.finish().text[: len(first)]) == ("cancelled", first)
    for _ in generator.stream("a", ignore_eos=True):
        break
    assert generator._native.active() == 0


def test_transcribing(checkpoint, tmp_path):
    samples = (tiny.noise("sound", 64_000) - 128.0) / 256 * (np.arange(64_000) % 8000 / 8000)
    whole_numbers = np.round(samples * 32768).astype("<i2")
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 16_000, 0, "NONE", ""))
        writer.writeframes(whole_numbers.tobytes())
    (tmp_path / "sound.wav").write_bytes(file.getvalue())

    transcriber = marline.Transcriber(checkpoint("whisper"))
    heard = transcriber.transcribe(whole_numbers / 32768, rate=16_000, fallback=False)
    assert (heard.language, heard.duration) == (answers()["whisper"]["language"], 4)
    assert heard.segments
    assert all(segment.text == segment.text.strip() and segment.text in heard.text for segment in heard.segments)
    assert transcriber.transcribe(file.getvalue(), fallback=False) == heard
    assert list(transcriber.stream(tmp_path / "sound.wav", fallback=False)) == heard.segments
    with pytest.raises(marline.FileError):
        next(transcriber.stream(tmp_path / "absent.wav"))
    with pytest.raises(marline.InputError, match="needs its `rate`"):
        transcriber.transcribe(samples)
