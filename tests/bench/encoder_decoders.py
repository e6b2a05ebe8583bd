"""Times whisper-base and t5-small in marline and CTranslate2, from a recording or a text to the whole answer.

Both are loaded and warm. marline is asked over HTTP, and its time includes reading the WAV file and the spectrogram;
CTranslate2's includes Transformers' spectrogram. The recording is spoken by espeak-ng, which has to be installed.
"""

import difflib
import http.client
import json
import os
import re
import shutil
import subprocess
import wave
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from binary import BenchError
from timing import Measurement, Settings, Timer, median_ms, take_turns

SECTION = "Speech and translation"
WHISPER = "openai/whisper-base"
T5 = "google-t5/t5-small"
TEXT = (
    "The bridge was closed on Monday after a storm. The repairs will take three weeks, and until then the bus will "
    "leave from the old station. The council will meet on Friday to decide who pays for the work."
)
# Rounding may change a word or two, and the two engines round differently in eight bits.
LEAST_AGREEMENT = 0.8

# The model, marline's flags, CTranslate2's compute type, and the number of beams.
WORKLOADS: dict[str, tuple[str, list[str], str, int]] = {
    "whisper-base": (WHISPER, [], "float32", 1),
    "whisper-base-q8": (WHISPER, ["--quantize", "q8"], "int8", 1),
    "t5-small": (T5, [], "float32", 1),
    "t5-small-q8": (T5, ["--quantize", "q8"], "int8", 1),
    "t5-small-4-beams": (T5, [], "float32", 4),
    "t5-small-4-beams-q8": (T5, ["--quantize", "q8"], "int8", 4),
}

# Does the work once, and gives the text.
Work = Callable[[], str]
# From a route, a content type and a body to the reply.
Post = Callable[[str, str, bytes], Any]


@contextmanager
def served(*arguments: str) -> Iterator[Post]:
    command = [os.environ["MARLINE"], "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            log = server.stderr or iter([""])
            address = next((line.split("//")[1].strip() for line in log if line.startswith("listening on")), "")
            if not address:
                raise BenchError("the server did not start")

            def post(route: str, kind: str, body: bytes) -> Any:
                connection = http.client.HTTPConnection(address)
                connection.request("POST", route, body, {"Content-Type": kind})
                reply = json.load(connection.getresponse())
                next(log)
                if "error" in reply:
                    raise BenchError(reply["error"]["message"])
                return reply

            yield post
        finally:
            server.kill()


def converted(model: str, cache: Path) -> str:
    import ctranslate2

    path = cache / f"{Path(model).name}-ctranslate2"
    if not path.exists():
        unfinished = path.with_suffix(".part")
        ctranslate2.converters.TransformersConverter(model).convert(str(unfinished), force=True)
        unfinished.rename(path)
    return str(path)


def recording(folder: Path) -> tuple[bytes, Any]:
    """A WAV file at Whisper's own rate, and its samples."""
    if not shutil.which("espeak-ng"):
        raise BenchError("espeak-ng is not installed")
    path = folder / "speech.wav"
    subprocess.run(["espeak-ng", "-s", "130", "-w", path, TEXT], check=True)
    with wave.open(str(path)) as spoken:
        own, step = np.frombuffer(spoken.readframes(spoken.getnframes()), "<i2"), spoken.getframerate() / 16000
    samples = np.interp(np.arange(0, len(own), step), np.arange(len(own)), own).astype("<i2")
    with wave.open(str(path), "wb") as resampled:
        resampled.setparams((1, 2, 16000, 0, "NONE", ""))
        resampled.writeframes(samples.tobytes())
    return path.read_bytes(), samples.astype("f4") / 32768


def transcribing(post: Post, options: dict[str, Any], folder: Path) -> dict[str, Work]:
    """Each detects the language, and writes timestamps."""
    import ctranslate2

    file, samples = recording(folder)
    form = b'--edge\r\nContent-Disposition: form-data; name="file"\r\n\r\n' + file + b"\r\n--edge--\r\n"
    model = ctranslate2.models.Whisper(**options)
    processor: Any = transformers.AutoProcessor.from_pretrained(WHISPER)

    def theirs() -> str:
        features = processor(samples, sampling_rate=16000, return_tensors="np").input_features
        encoded = model.encode(ctranslate2.StorageView.from_array(np.ascontiguousarray(features)))
        opening = ["<|startoftranscript|>", model.detect_language(encoded)[0][0][0], "<|transcribe|>"]
        tokens = model.generate(encoded, [opening], beam_size=1)[0].sequences_ids[0]
        return str(processor.decode(tokens, skip_special_tokens=True))

    def ours() -> str:
        return str(post("/v1/audio/transcriptions", "multipart/form-data; boundary=edge", form)["text"])

    return {"marline": ours, "CTranslate2": theirs}


def translating(post: Post, options: dict[str, Any], beams: int) -> dict[str, Work]:
    import ctranslate2

    source = f"translate English to German: {TEXT}"
    request = json.dumps({"prompt": source, "max_tokens": 200, "beams": beams}).encode()
    model = ctranslate2.Translator(**options)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(T5)

    def theirs() -> str:
        pieces = tokenizer.convert_ids_to_tokens(tokenizer.encode(source))
        best = model.translate_batch([pieces], beam_size=beams, max_decoding_length=200)[0].hypotheses[0]
        return str(tokenizer.convert_tokens_to_string(best))

    def ours() -> str:
        return str(post("/v1/completions", "application/json", request)["choices"][0]["text"])

    return {"marline": ours, "CTranslate2": theirs}


def timer_of(work: Work) -> Timer:
    return lambda: [median_ms(work, 3)]


def measure(name: str, folder: Path, settings: Settings) -> list[Measurement]:
    model, flags, compute_type, beams = WORKLOADS[name]
    path = converted(model, settings.cache)
    options = {"model_path": path, "compute_type": compute_type, "intra_threads": settings.threads}
    with served(model, "--threads", str(settings.threads), *flags) as post:
        engines = transcribing(post, options, folder) if model == WHISPER else translating(post, options, beams)
        ours, theirs = (re.findall(r"\w+", work().lower()) for work in engines.values())
        if not theirs or difflib.SequenceMatcher(None, ours, theirs).ratio() < LEAST_AGREEMENT:
            raise BenchError(f"marline wrote {' '.join(ours)!r}, and CTranslate2 {' '.join(theirs)!r}")
        best = take_turns({engine: timer_of(work) for engine, work in engines.items()}, settings.rounds)
    return [Measurement(name, SECTION, {engine: phases[0] for engine, phases in best.items()})]
