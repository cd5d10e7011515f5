"""Runs the table that the Rust and C tests also run."""

import json
from pathlib import Path

import pytest

from tallybook import RefusedError, guard

TABLE = Path(__file__).parents[2] / "core/tests/guard/cases.tsv"
HOME = "/data/people/ana"


def cases():
    device = None
    for number, line in enumerate(TABLE.read_text(encoding="utf-8").splitlines(), start=1):
        if not line or line.startswith("#"):
            continue
        check, *fields = line.replace("∅", "").replace("␤", "\n").split("\t")
        if check == "device":
            kind, id, name, transport, alone = fields
            transport_id = int(transport) if transport else None
            device = guard.Device(kind, id, name or None, transport_id, alone == "true")
        else:
            yield pytest.param(check, fields[0], fields[1:], device, id=f"line{number}")


def activity(what, root):
    kind, *flags = what.split()
    if kind == "console":
        return guard.Activity(consoles=[guard.Console(root, **dict.fromkeys(flags, True))])
    return guard.Activity(tasks=[guard.Task(root, kind)])


def answer(check, args, device):
    match check, args:
        case "command", [command]:
            refusal = guard.command_refusal(command, device=device, home=HOME, prefix="ACME")
            search = guard.search_refusal(command, home=HOME)
            assert refusal == (search or guard.device_refusal(command, device, prefix="ACME"))
            return refusal
        case "registration", [path, home, client]:
            return guard.registration_refusal(path, home, local=client == "local")
        case "environment_for_url", [url, known]:
            only = guard.Environment("id", "Name", known)
            return guard.environment_for_url(url, [only]) == only
        case "forget_environment", [id, *now]:
            return guard.forget_environment_refusal(id, "/work", activity(*now))
        case "delete_copy" | "edit_file" | "move_workspace", [target, *now]:
            return getattr(guard, f"{check}_refusal")(target, activity(*now))
        case "settings", [text]:
            saved = guard.parse_settings(text).settings.to_json()
            return json.dumps(json.loads(saved), separators=(",", ":"))
        case "segment" | "workspace" | "remote_server" | "environment_name", _:
            return getattr(guard, f"{check}_refusal")(*args)
        case _:
            return getattr(guard, check)(*args)


@pytest.mark.parametrize(("check", "expected", "args", "device"), list(cases()))
def test_case(check, expected, args, device):
    try:
        got = answer(check, args, device)
    except RefusedError as error:
        got = error.code
    if isinstance(got, guard.Refusal):
        got = got.code
    assert {None: "ok", True: "true", False: "false"}.get(got, got) == expected
