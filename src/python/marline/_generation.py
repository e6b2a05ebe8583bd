"""Language models."""

from __future__ import annotations

import contextlib
import json
import operator
import queue
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias, TypedDict, Unpack

from . import _native
from ._diagram import Quantization
from ._errors import error
from ._options import options_text, value_text
from ._published import Published, located
from ._types import Path

Prompt: TypeAlias = str | Sequence[int] | Sequence[Mapping[str, Any]]


class Sampling(TypedDict, total=False):
    """How to generate. What is not given follows the model's own settings."""

    max_tokens: int | None
    ignore_eos: bool
    beams: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    seed: int | None
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float
    logit_bias: Mapping[int, float] | Mapping[str, float]
    stop: str | Sequence[str]
    logprobs: int
    json_schema: Mapping[str, Any]
    regex: str
    grammar: str
    tools: Sequence[Mapping[str, Any]]
    tool_choice: str | Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """An object, as JSON text."""


@dataclass(frozen=True, kw_only=True)
class TopLogprob:
    token: int
    logprob: float


@dataclass(frozen=True, kw_only=True)
class Logprob:
    token: int
    logprob: float
    top: list[TopLogprob]


@dataclass(frozen=True, kw_only=True)
class Completion:
    text: str
    """All the new text."""
    content: str
    """The text without its reasoning and its calls of tools."""
    reasoning: str
    tool_calls: list[ToolCall]
    tokens: list[int]
    logprobs: list[Logprob]
    prompt_tokens: list[int]
    cached_tokens: int
    finish: str
    """Why it stopped: `stop`, `length`, `context` or `cancelled`."""

    def __str__(self) -> str:
        return self.text


class Stream:
    """A text as it is written, in whole characters. Closing or dropping it frees its place in the engine."""

    def __init__(self, native: _native.Generation) -> None:
        self._native = native
        self._has_begun = False
        self._completion: Completion | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        try:
            while self._completion is None:
                text = self._native.next() if self._has_begun else self._first_piece()
                if text is None:
                    self._completion = _completion(*self._native.finish())
                elif text:
                    return text
        except BaseException:
            self.close()
            raise
        raise StopIteration

    def _first_piece(self) -> str | None:
        """It comes after the whole prompt and any search by beams, so this thread waits where Ctrl-C reaches it."""
        self._has_begun = True
        if threading.current_thread() is not threading.main_thread():
            return self._native.next()
        outcomes: queue.SimpleQueue[str | Exception | None] = queue.SimpleQueue()

        def wait() -> None:
            try:
                outcomes.put(self._native.next())
            except Exception as failure:  # noqa: BLE001, the caller raises it
                outcomes.put(failure)

        threading.Thread(target=wait, daemon=True).start()
        outcome = outcomes.get()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def finish(self) -> Completion:
        """Waits for the rest, and gives the whole."""
        while self._completion is None:
            next(self, None)
        return self._completion

    def close(self) -> None:
        """Stops the text, from any thread. `finish` then gives what had been written."""
        self._native.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _completion(text: str, logprobs: list[tuple[int, float, list[tuple[int, float]]]]) -> Completion:
    fields = json.loads(text)
    fields["tool_calls"] = [ToolCall(**call) for call in fields["tool_calls"]]
    return Completion(**fields, logprobs=[_logprob(*entry) for entry in logprobs])


def _logprob(token: int, logprob: float, top: list[tuple[int, float]]) -> Logprob:
    return Logprob(token=token, logprob=logprob, top=[TopLogprob(token=other, logprob=own) for other, own in top])


class Generator(Published[_native.Generator]):
    """A language model with its KV cache. Texts are batched together, and each has the bits that it has alone."""

    def __init__(
        self,
        model: Path,
        *,
        revision: str | None = None,
        quantize: Quantization | None = None,
        threads: int | None = None,
        cache_bytes: int | None = None,
        cache_dtype: Literal["f32", "f16"] | None = None,
        max_batch: int | None = None,
        prompt_lookup: bool = False,
        draft: Path | None = None,
    ) -> None:
        """`draft` names a smaller model with the same tokenizer, whose guesses make the same text come sooner."""
        self._draft = None if draft is None else located(draft)
        self._engine = {
            "cache_bytes": cache_bytes,
            "cache_dtype": cache_dtype,
            "max_batch": max_batch,
            "prompt_lookup": prompt_lookup,
        }
        super().__init__(model, revision=revision, quantize=quantize, threads=threads)

    def _load(self, model: _native.Model, pool: _native.Backend) -> _native.Generator:
        draft = None if self._draft is None else _native.Model(self._draft, None, self.quantize)
        return _native.Generator(model, pool, options_text(self._engine), draft)

    @property
    def context_length(self) -> int:
        return self._native.context_length()

    def stream(self, prompt: Prompt, **sampling: Unpack[Sampling]) -> Stream:
        """Queues a prompt: a text to carry on, its tokens, or messages with a `role` and a `content` to answer."""
        return Stream(self._native.start(options_text(_prompt(prompt)), options_text(_options(sampling))))

    def generate(self, prompt: Prompt, **sampling: Unpack[Sampling]) -> Completion:
        """The whole continuation or reply."""
        with self.stream(prompt, **sampling) as stream:
            return stream.finish()

    def generate_many(self, prompts: Iterable[Prompt], **sampling: Unpack[Sampling]) -> list[Completion]:
        """The same for many prompts, which advance together."""
        if isinstance(prompts, str):
            raise error("input", "`generate_many` takes a list of prompts; `generate` takes one")
        with contextlib.ExitStack() as stack:
            streams = [stack.enter_context(self.stream(prompt, **sampling)) for prompt in prompts]
            return [stream.finish() for stream in streams]


def _prompt(prompt: Any) -> dict[str, object]:
    if isinstance(prompt, str):
        return {"text": prompt}
    try:
        if len(prompt) > 0 and isinstance(prompt[0], Mapping):
            return {"chat": [_turn(message) for message in prompt]}
        return {"tokens": [operator.index(token) for token in prompt]}
    except (KeyError, TypeError, AttributeError) as cause:
        wanted = "a string, a list of tokens, or a list of messages with a `role` and a `content`"
        raise error("input", f"a prompt is {wanted}") from cause


def _turn(message: Mapping[str, Any]) -> dict[str, object]:
    calls = [_call(call) for call in message.get("tool_calls") or []]
    content = message.get("content") if calls else message["content"]
    turn = {"role": message["role"], "content": content or "", "tool_calls": calls}
    return turn | {"tool_call_id": message.get("tool_call_id")}


def _call(call: ToolCall | Mapping[str, Any]) -> tuple[str, str, str]:
    """The id, name and arguments of one of marline's own, or of one as OpenAI or Transformers spells it."""
    if isinstance(call, ToolCall):
        return call.id, call.name, call.arguments
    function = call.get("function", call)
    arguments = function["arguments"]
    text = arguments if isinstance(arguments, str) else value_text("arguments", arguments)
    return call.get("id", ""), function["name"], text


def _options(sampling: Sampling) -> dict[str, object]:
    options: dict[str, Any] = {key: value for key, value in sampling.items() if value is not None}
    if len(options.keys() & {"json_schema", "regex", "grammar"}) > 1:
        raise error("attribute", "give only one of `json_schema`, `regex` and `grammar`")
    if isinstance(options.get("stop"), str):
        options["stop"] = [options["stop"]]
    options["logit_bias"] = _biases(options.get("logit_bias", {}))
    options["tools"] = _tools(options.get("tools", []))
    if isinstance(options.get("tool_choice"), Mapping):
        options["tool_choice"] = _chosen_tool(options["tool_choice"])
    return options


def _biases(given: Any) -> list[tuple[int, float]]:
    try:
        tokens = [int(token) if isinstance(token, str) else operator.index(token) for token in given]
        # JSON has no infinity, but this becomes one as an f32.
        amounts = [max(float(amount), -1e300) for amount in given.values()]
    except (AttributeError, TypeError, ValueError):
        raise error("attribute", "`logit_bias` is a dict from the numbers of tokens to amounts") from None
    return list(zip(tokens, amounts, strict=True))


def _tools(given: Any) -> list[tuple[str, str, object]]:
    try:
        functions = [tool.get("function", tool) for tool in given]
        return [(own["name"], own.get("description", ""), own.get("parameters", {})) for own in functions]
    except (AttributeError, KeyError, TypeError):
        raise error("attribute", "`tools` is a list of dicts, and each tool needs a `name`") from None


def _chosen_tool(choice: Mapping[str, Any]) -> object:
    try:
        return choice["function"]["name"]
    except (KeyError, TypeError):
        wanted = '{"type": "function", "function": {"name": ...}}'
        raise error("attribute", f"as a dict, `tool_choice` is {wanted}") from None
