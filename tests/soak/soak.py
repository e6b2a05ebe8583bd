"""Loads `marline serve` with many clients at once, through OpenAI's own package, on the loopback address.

Clients chat, stream, embed, rerank, hang up and send rubbish. The run fails on any answer that differs from the one given
alone, on any status of 500 or more, or if the server's memory is not level over the second half.
"""

import argparse
import json
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import openai

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
EMBED = "sentence-transformers/all-MiniLM-L6-v2"
RERANK = "cross-encoder/ms-marco-MiniLM-L6-v2"
TEXTS = ["It rains.", "A rope is made of strands.", "Knots hold by friction. " * 20, "Hi"]
SCHEMA = {
    "type": "object",
    "properties": {"port": {"enum": ["Kiel", "Oslo"]}},
    "required": ["port"],
    "additionalProperties": False,
}
CACHE_MIB = 64
# How much the last quarter's memory may exceed the third's.
GROWTH = 1.05

Task = Callable[[openai.OpenAI], object]


def chat_settings(number: int) -> dict[str, Any]:
    question = "The sea was calm that day. " * (number % 3 * 6) + f"Name {number} knots."
    messages = [{"role": "user", "content": question}]
    return {"model": CHAT, "messages": messages, "temperature": number % 2, "seed": number, "max_tokens": 8 + number}


def chat(number: int, client: openai.OpenAI) -> object:
    reply = client.chat.completions.create(**chat_settings(number), logprobs=True)
    return [(each.token, each.logprob) for each in reply.choices[0].logprobs.content]


def stream(number: int, client: openai.OpenAI) -> object:
    return [
        chunk.choices[0].delta.content for chunk in client.chat.completions.create(**chat_settings(number), stream=True)
    ]


def structured(client: openai.OpenAI) -> object:
    form: Any = {"type": "json_schema", "json_schema": {"name": "trip", "schema": SCHEMA}}
    return json.loads(
        client.chat.completions.create(**chat_settings(9), response_format=form).choices[0].message.content
    )


def tool(client: openai.OpenAI) -> object:
    tools = [{"type": "function", "function": {"name": "sail", "parameters": SCHEMA}}]
    settings: dict[str, Any] = chat_settings(0) | {
        "max_tokens": 60,
        "tools": tools,
        "tool_choice": "required",
        "parallel_tool_calls": False,
    }
    return json.loads(client.chat.completions.create(**settings).choices[0].message.tool_calls[0].function.arguments)


def embed(count: int, client: openai.OpenAI) -> object:
    return [row.embedding for row in client.embeddings.create(model=EMBED, input=TEXTS[:count]).data]


def rerank(client: openai.OpenAI) -> object:
    return client.post("/rerank", cast_to=object, body={"model": RERANK, "query": "What is rope?", "documents": TEXTS})


def refused(settings: dict[str, Any], client: openai.OpenAI) -> object:
    try:
        client.chat.completions.create(**chat_settings(0) | settings)
    except (openai.BadRequestError, openai.NotFoundError) as refusal:
        return refusal.status_code
    raise AssertionError(f"{list(settings)} was not refused")


def hang_up(client: openai.OpenAI) -> object:
    """Asks for an endless text that no other shares, and leaves: in the body, in the queue or in the stream."""
    messages = [{"role": "user", "content": f"{random.random()} " * 4}]
    body = json.dumps({"model": CHAT, "messages": messages, "ignore_eos": True, "stream": random.random() < 0.5})
    request = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
        connection.sendall(request[: random.choice([20, len(request) - 9, len(request), len(request)])].encode())
        time.sleep(random.uniform(0, 2))
    return None


TASKS: dict[str, Task] = {
    **{f"chat {number}": partial(chat, number) for number in range(4)},
    **{f"stream {number}": partial(stream, number) for number in range(4, 6)},
    **{f"embed {count}": partial(embed, count) for count in (1, 4)},
    "structured": structured,
    "tool": tool,
    "rerank": rerank,
    "too long": partial(refused, {"messages": [{"role": "user", "content": "word " * 9000}]}),
    "no model": partial(refused, {"model": "absent"}),
    "bad setting": partial(refused, {"top_p": 7}),
    "hang up": hang_up,
    "hang up again": hang_up,
}


@contextmanager
def serving(binary: str) -> Iterator[tuple[int, str]]:
    """The server's process id and its address. It has to end cleanly when told to."""
    command = [binary, "serve", CHAT, EMBED, RERANK, "--port", "0", "--quantize", "q8", "--cache-mib", str(CACHE_MIB)]
    with tempfile.NamedTemporaryFile("w+") as log, subprocess.Popen(command, stderr=log) as server:
        try:
            while "listening on " not in (text := Path(log.name).read_text()):
                if server.poll() is not None:
                    sys.exit(text)
                time.sleep(0.2)
            yield server.pid, text.split("listening on ")[1].split()[0]
            server.terminate()
            if server.wait(timeout=60):
                sys.exit(f"the server exited with {server.returncode}")
        finally:
            server.kill()


def resident_mib(process: int) -> float:
    return int(Path(f"/proc/{process}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=32)
    arguments = parser.parse_args()
    with serving(arguments.binary) as (process, address):
        connect = partial(openai.OpenAI, base_url=f"{address}/v1", api_key="none", max_retries=0, timeout=300)
        alone = {name: task(connect()) for name, task in TASKS.items()}
        deadline = time.monotonic() + arguments.seconds
        outcomes: list[str] = []

        def client(seed: int) -> None:
            own, pick = connect(), random.Random(seed)
            while time.monotonic() < deadline:
                name = pick.choice(list(TASKS))
                try:
                    outcomes.append("right" if TASKS[name](own) == alone[name] else f"wrong: {name}")
                except Exception as failure:  # noqa: BLE001
                    outcomes.append(f"failed: {name}: {failure}")

        threads = [threading.Thread(target=client, args=[seed]) for seed in range(arguments.clients)]
        for thread in threads:
            thread.start()
        memory = []
        while time.monotonic() < deadline:
            memory.append(resident_mib(process))
            time.sleep(arguments.seconds / 200)
        for thread in threads:
            thread.join()
    quarters = [statistics.median(memory[len(memory) * part // 4 : len(memory) * (part + 1) // 4]) for part in range(4)]
    print(dict(Counter(outcomes)), f"MiB by quarter: {[round(each) for each in quarters]}")
    # In a short run the cache itself is still filling.
    is_level = quarters[3] <= GROWTH * quarters[2] + (CACHE_MIB if arguments.seconds < 300 else 0)
    return int(set(outcomes) != {"right"} or not is_level)


if __name__ == "__main__":
    sys.exit(main())
