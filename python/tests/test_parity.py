"""One scenario gives the same results through Rust, C and Python."""

import json
import shutil
import subprocess

from conftest import BUILT, DEMO, ROOT

import tallybook
from tallybook._convert import load

SESSION = "0dabacd0"


def test_one_scenario_in_three_languages(tmp_path, laptop, compile_c):
    export = laptop.export_ledger(tmp_path / "laptop.db").path
    old_row = {"time": "2026-05-01T10:00:00Z", "model": "gpt-5.5", "input": 1000, "amount": "1"}
    steps = [
        ("survey", {}),
        ("absorb", {"source": "codex", "dry_run": True}),
        ("absorb", {"source": "all"}),
        ("cost", {"by": ["day", "model"], "tz": "Asia/Kolkata"}),
        ("search", {"query": "test"}),
        ("list", {"limit": 5}),
        ("read", {"conversation": SESSION}),
        ("export", {"conversation": SESSION, "format": "html", "tz": "UTC"}),
        ("price", {"model": "claude-sonnet-4-5", "on": "2026-06-01"}),
        ("import_rows", {"rows": [old_row]}),
        ("reprice", {}),
        ("merge", {"paths": [str(export)]}),
        ("cost", {"by": ["block", "machine"], "tz": "UTC"}),
        ("export_parquet", {"path": str(tmp_path / "ledger"), "machine": "desk"}),
        ("forget_machine", {"machine": "laptop"}),
        ("forget", {"conversation": SESSION}),
        ("verify", {}),
    ]
    path = tmp_path / "scenario/book.db"

    def through(program):
        words = [word for name, options in steps for word in (name, json.dumps(options))]
        printed = subprocess.check_output([program, path, DEMO / "home", *words], text=True)
        shutil.rmtree(path.parent)
        return [line.partition("\t")[2] for line in printed.splitlines()]

    rust = through(BUILT / "examples/call")
    assert through(compile_c(ROOT / "ffi/examples/call.c")) == rust
    with tallybook.open(path, home=DEMO / "home") as book:
        for (name, options), expected in zip(steps, rust, strict=True):
            result = getattr(book, name)(**options)
            assert result == load(type(result), json.loads(expected)), name
