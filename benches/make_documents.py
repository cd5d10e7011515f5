#!/usr/bin/env python3
"""Writes a large input for one of the sources whose logs are JSON documents, to time its import.

    benches/make_documents.py chatgpt /tmp/input --mb 1000
    tallybook --db /tmp/scratch.db absorb chatgpt /tmp/input --project /tmp/input

`cline-tasks` is Cline's older format, which the source `cline` reads.
"""

import argparse
import json
import random
import uuid
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from pathlib import Path

Json = dict[str, object]
# A file's name, and text to add to it.
Piece = tuple[str, str]

MODEL = "claude-sonnet-4-5-20250929"
START_MS = 1_780_308_000_000
RANDOM = random.Random(1)
WORDS = ["".join(RANDOM.choices("etaoinshrdlucmfw", k=RANDOM.randint(2, 9))) for _ in range(20_000)]
WEIGHTS = [1 / rank for rank in range(1, len(WORDS) + 1)]
PROSE = " ".join(RANDOM.choices([*WORDS, '"it"\n'], [*WEIGHTS, 0.8], k=1_000_000))


def words(length: int) -> str:
    start = RANDOM.randrange(len(PROSE) - 2 * length)
    return PROSE[start : start + RANDOM.randint(length // 2, length * 3 // 2)]


def text(length: int) -> Json:
    return {"type": "text", "text": words(length)}


def new_id() -> str:
    return str(uuid.UUID(int=RANDOM.getrandbits(128)))


def iso(ms: int) -> str:
    return datetime.fromtimestamp(ms / 1000, timezone.utc).isoformat()


def turns(began: int) -> Iterator[tuple[int, str, list[Json]]]:
    """An agent's session: a prompt, then replies that each run a command."""
    yield began, "user", [text(200)]
    for time in range(began + 1000, began + 81_000, 2000):
        call = new_id()
        use: Json = {"type": "tool_use", "id": call, "name": "Bash", "input": {"cmd": words(60)}}
        yield time, "assistant", [text(300), use]
        yield (
            time + 1000,
            "user",
            [{"type": "tool_result", "tool_use_id": call, "content": words(4000)}],
        )


def amp(began: int) -> Iterator[Piece]:
    messages: list[Json] = []
    for number, (time, role, content) in enumerate(turns(began)):
        message: Json = {"role": role, "messageId": number, "content": content}
        if role == "assistant":
            message["usage"] = {
                "model": MODEL,
                "inputTokens": 900,
                "outputTokens": 90,
                "timestamp": iso(time),
            }
        elif number > 0:
            run = {"status": "done", "result": {"output": content[0]["content"], "exitCode": 0}}
            message["content"] = [
                {"type": "tool_result", "toolUseID": content[0]["tool_use_id"], "run": run}
            ]
        messages.append(message)
    name = f"T-{new_id()}"
    yield f"{name}.json", json.dumps({"id": name, "created": began, "messages": messages})


def cline(began: int) -> Iterator[Piece]:
    billed = {"modelInfo": {"id": MODEL}, "metrics": {"inputTokens": 900, "outputTokens": 90}}
    messages = [
        {
            "id": new_id(),
            "ts": time,
            "role": role,
            "content": content,
            **(billed if role == "assistant" else {}),
        }
        for time, role, content in turns(began)
    ]
    yield f"{began}/{began}.json", json.dumps({"started_at": iso(began), "cwd": "/work/app"})
    yield (
        f"{began}/{began}.messages.json",
        json.dumps({"agent": "lead", "messages": messages}, indent=2),
    )


def cline_tasks(began: int) -> Iterator[Piece]:
    said = [("task", words(200))]
    for _ in range(40):
        output = words(2000)
        request = json.dumps({"request": output, "tokensIn": 900, "tokensOut": 90, "cost": 0.004})
        said += [
            ("text", words(300)),
            ("command", words(60)),
            ("command_output", output),
            ("api_req_started", request),
        ]
    entries = [
        {"ts": began + at, "type": "say", "say": kind, "text": body}
        for at, (kind, body) in enumerate(said)
    ]
    yield f"tasks/{began}/ui_messages.json", json.dumps(entries)


def claude_desktop(began: int) -> Iterator[Piece]:
    task, run = f"org/account/local_{new_id()}", new_id()
    transcript, audit = "", ""
    for time, role, content in turns(began):
        message: Json = {"role": role, "content": content}
        if role == "assistant":
            message |= {
                "id": new_id(),
                "model": MODEL,
                "usage": {"input_tokens": 900, "output_tokens": 90},
            }
        record = {"type": role, "uuid": new_id(), "message": message}
        transcript += json.dumps({**record, "sessionId": run, "timestamp": iso(time)}) + "\n"
        audit += json.dumps({**record, "session_id": run, "_audit_timestamp": iso(time)}) + "\n"
    yield f"{task}.json", json.dumps({"cliSessionId": run, "title": words(30), "cwd": "/work/app"})
    yield f"{task}/.claude/projects/-work-app/{run}.jsonl", transcript
    yield f"{task}/audit.jsonl", audit


def chat(began: int) -> Iterator[tuple[int, str, str | None, bool, str]]:
    """Each message of a chat with retries: time, id, parent, whether typed, and words."""
    line: list[str] = []
    for turn in range(RANDOM.randint(2, 40)):
        if line and RANDOM.random() < 0.05:
            line.pop()
        line.append(new_id())
        is_person = len(line) % 2 == 1
        parent = line[-2] if len(line) > 1 else None
        yield began + turn * 1000, line[-1], parent, is_person, words(300 if is_person else 2000)


def chatgpt(began: int) -> Iterator[Piece]:
    mapping: Json = {}
    for time, name, parent, is_person, body in chat(began):
        message = {
            "id": name,
            "author": {"role": "user" if is_person else "assistant", "name": None, "metadata": {}},
            "create_time": time / 1000,
            "content": {"content_type": "text", "parts": [body]},
            "status": "finished_successfully",
            "metadata": {"model_slug": "gpt-4o", "request_id": new_id(), "citations": []},
            "recipient": "all",
        }
        mapping[name] = {"id": name, "message": message, "parent": parent}
    conversation = {
        "title": words(30),
        "create_time": began / 1000,
        "mapping": mapping,
        "id": new_id(),
    }
    yield "conversations.json", ("[" if began == START_MS else ",") + json.dumps(conversation)


def claude_ai(began: int) -> Iterator[Piece]:
    messages = [
        {
            "uuid": name,
            "parent_message_uuid": parent or "00000000-0000-4000-8000-000000000000",
            "sender": "human" if is_person else "assistant",
            "created_at": iso(time),
            "text": body,
            "content": [{"type": "text", "text": body}],
        }
        for time, name, parent, is_person, body in chat(began)
    ]
    conversation = {
        "uuid": new_id(),
        "name": words(30),
        "created_at": iso(began),
        "chat_messages": messages,
    }
    yield "conversations.json", ("[" if began == START_MS else ",") + json.dumps(conversation)


SOURCES: dict[str, Callable[[int], Iterator[Piece]]] = {
    session.__name__.replace("_", "-"): session
    for session in (amp, cline, cline_tasks, claude_desktop, chatgpt, claude_ai)
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", choices=SOURCES)
    parser.add_argument("folder", type=Path, help="a folder to create")
    parser.add_argument("--mb", type=float, default=200)
    arguments = parser.parse_args()
    folder: Path = arguments.folder
    folder.mkdir(parents=True)

    def add(name: str, content: str) -> int:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("a", encoding="utf-8") as file:
            return file.write(content)

    written, sessions = 0, 0
    while written < arguments.mb * 1e6:
        written += sum(
            add(*piece) for piece in SOURCES[arguments.source](START_MS + sessions * 100_000)
        )
        sessions += 1
    if (folder / "conversations.json").exists():
        add("conversations.json", "]")
    print(f"{sessions} sessions, {written / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
