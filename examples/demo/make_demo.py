"""Writes the demo homes, `home` and `laptop`, beside this file. Every figure in them is made up.

They hold Claude Code and Codex sessions from June 2026, with a fork, a subagent, a meter, and one
session that is on both machines.
"""

import json
import random
import shutil
import uuid
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

Record = dict[str, Any]

# Project, prompt, command, its output, reply.
TASKS = [
    ("shop", "Why does the pager skip a row?", "grep -n limit src/pager.py",
     "41:    return rows[start : start + limit - 1]", "The slice stops one row short."),
    ("shop", "Find the flaky test in checkout.", "pytest -q tests/test_checkout.py",
     "1 failed, 23 passed", "`test_expiry` is a flaky test: it reads the real clock."),
    ("shop", "Add a discount parameter to total().", "git diff --stat",
     " src/cart.py | 6 ++++--", "Added `discount`, which defaults to zero."),
    ("api", "The login route is slow. Profile it.", "python -m cProfile -s time login.py",
     "0.412 seconds in hash_password", "Hashing takes most of it, as it should."),
    ("api", "Write a migration for the orders table.", "ls migrations",
     "0001_users.sql\n0002_carts.sql", "Wrote `0003_orders.sql`, with an index on the user."),
    ("docs", "Fix the broken links in the guide.", "grep -rn http guide",
     "guide/start.md:12: https://example.com/old", "One link had moved. It is fixed."),
]  # fmt: skip
CLAUDE_MODELS = ["claude-opus-4-8", "claude-sonnet-4-6", "claude-sonnet-4-6", "claude-haiku-4-5"]
rng = random.Random(4)


def new_id() -> str:
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))


class Session:
    def __init__(self, day: int) -> None:
        self.id = new_id()
        self.now = datetime(2026, 6, day, rng.randrange(8, 17), tzinfo=timezone.utc)
        self.started = int(self.now.timestamp() * 1000)
        self.task = rng.choice(TASKS)
        self.cwd = f"/work/{self.task[0]}"
        self.context = rng.randrange(40_000, 90_000)
        self.records: list[Record] = []

    def stamp(self) -> str:
        self.now += timedelta(seconds=rng.randrange(5, 200))
        return f"{self.now:%Y-%m-%dT%H:%M:%S}.000Z"

    def tokens(self) -> tuple[int, int, int]:
        """Cached, fresh and output tokens of the next request."""
        cached, fresh = self.context, rng.randrange(4_000, 25_000)
        self.context += fresh
        return cached, fresh, rng.randrange(500, 9_000)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = (json.dumps(record, separators=(",", ":")) + "\n" for record in self.records)
        path.write_text("".join(lines))


class Claude(Session):
    def add(self, kind: str, message: Record) -> None:
        place = {"sessionId": self.id, "cwd": self.cwd, "gitBranch": "main"}
        record = {"type": kind, "uuid": new_id(), "timestamp": self.stamp(), **place}
        self.records.append({**record, "message": {"role": kind, **message}})

    def respond(self, model: str, block: Record) -> None:
        cached, fresh, output = self.tokens()
        usage = {
            "input_tokens": rng.randrange(3, 40),
            "output_tokens": output,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": fresh,
            "cache_creation": {"ephemeral_1h_input_tokens": fresh},
        }
        identity = {"id": f"msg_{uuid.UUID(new_id()).hex}", "model": model}
        self.add(
            "assistant", {**identity, "stop_reason": "end_turn", "content": [block], "usage": usage}
        )

    def converse(self) -> "Claude":
        _, prompt, command, output, reply = self.task
        model, call = rng.choice(CLAUDE_MODELS), f"toolu_{uuid.UUID(new_id()).hex}"
        self.add("user", {"content": prompt})
        self.respond(
            model, {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": command}}
        )
        result = {"type": "tool_result", "tool_use_id": call, "content": output}
        self.add("user", {"content": [{**result, "is_error": "failed" in output}]})
        self.respond(model, {"type": "text", "text": reply})
        return self

    def read_meter(self) -> None:
        """The meter counts the session's records, and a title request that has none."""
        names = {
            "inputTokens": "input_tokens",
            "outputTokens": "output_tokens",
            "cacheReadInputTokens": "cache_read_input_tokens",
            "cacheCreationInputTokens": "cache_creation_input_tokens",
            "cacheCreationEphemeral1hInputTokens": "cache_creation_input_tokens",
        }
        replies = [record["message"] for record in self.records if record["type"] == "assistant"]
        counts = {
            name: sum(reply["usage"][field] for reply in replies) for name, field in names.items()
        }
        counts["inputTokens"] += 9_000
        counts["outputTokens"] += 400
        usage = {replies[0]["model"]: counts}
        self.records.append({"type": "cost-state", "startTime": self.started, "modelUsage": usage})

    def write(self, home: Path, name: str = "") -> None:
        folder = home / ".claude/projects" / self.cwd.replace("/", "-")
        self.save(folder / f"{name or self.id}.jsonl")


class Codex(Session):
    def add(self, kind: str, **payload: Any) -> None:
        self.records.append({"timestamp": self.stamp(), "type": kind, "payload": payload})

    def bill(self, turn: str) -> None:
        cached, fresh, output = self.tokens()
        usage = {
            "input_tokens": cached + fresh,
            "cached_input_tokens": cached,
            "output_tokens": output,
        }
        self.add("token_usage_record", response_id=f"resp_{new_id()}", turn_id=turn, usage=usage)

    def write(self, home: Path) -> None:
        _, prompt, command, output, reply = self.task
        turn, call, start = new_id(), f"call_{new_id()}", self.now
        self.add("session_meta", id=self.id, cwd=self.cwd, git={"branch": "main"})
        self.add("turn_context", turn_id=turn, model="gpt-5.5")
        self.add("event_msg", type="user_message", message=prompt)
        arguments = json.dumps({"cmd": command})
        self.add(
            "response_item",
            type="function_call",
            name="exec_command",
            call_id=call,
            arguments=arguments,
        )
        self.bill(turn)
        self.add("response_item", type="function_call_output", call_id=call, output=output)
        self.add("event_msg", type="agent_message", message=reply)
        self.bill(turn)
        name = f"{start:%Y/%m/%d}/rollout-{start:%Y-%m-%dT%H-%M-%S}-{self.id}.jsonl"
        self.save(home / ".codex/sessions" / name)


def main() -> None:
    home, laptop = (Path(__file__).parent / name for name in ("home", "laptop"))
    for folder in (home, laptop):
        shutil.rmtree(folder, ignore_errors=True)
    for day in (1, 1, 2, 3, 3, 4, 5, 8):
        Claude(day).converse().write(home)
    for day in (2, 4, 5, 8):
        Codex(day).write(home)
    for day in (3, 6):
        Claude(day).converse().write(laptop)

    metered = Claude(2).converse()
    metered.read_meter()
    metered.write(home)

    synced = Claude(4).converse()
    synced.write(home)
    synced.write(laptop)
    helper = Claude(5)
    helper.id, helper.cwd, helper.now = synced.id, synced.cwd, synced.now
    helper.converse().write(home, f"{synced.id}/subagents/agent-a41c9e07")
    fork = Claude(5)
    fork.cwd = synced.cwd
    fork.records = [
        {**record, "sessionId": fork.id, "requestSessionId": synced.id} for record in synced.records
    ]
    fork.converse().write(home)


if __name__ == "__main__":
    main()
