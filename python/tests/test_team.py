"""Merging machines, and the query in the manual that must agree with it."""

import json
import random
import re
import shutil

import duckdb
import pytest
from conftest import DEMO, ROOT

import tallybook

QUERY = re.search(r"```sql\n(.*?)```", (ROOT / "docs/parquet.md").read_text(), re.S)[1]
SONNET = "claude-sonnet-4-5"
SUMS = ["input", "output", "cache_read", "cache_write", "cost_usd"]


def assert_query_matches_merge(machines, folder):
    """Every request has the same session, time, counts and amount either way."""
    merged = tallybook.open(folder / "merged/book.db", home=folder / "nowhere")
    for name, book in machines.items():
        book.export_parquet(folder / "ledger", name)
        assert not merged.merge(book.export_ledger(folder / f"{name}.db").path).problems
    warehouse = duckdb.connect()
    warehouse.read_parquet(f"{folder}/ledger/*/*.parquet").create_view("ledger")
    warehouse.execute(QUERY)
    columns = ["key", "session_id", "project", "time", "model", "machine", *SUMS]
    queried = warehouse.sql("FROM requests").pl().select(columns).sort("key")
    assert queried.rows() == merged.usage().to_polars().select(columns).sort("key").rows()
    return merged


def test_the_query_matches_merge_on_the_demo(book, laptop, tmp_path):
    merged = assert_query_matches_merge({"desk": book, "laptop": laptop}, tmp_path)
    alone = [one.cost().totals.cost_usd for one in (book, laptop)]
    assert max(alone) < merged.cost().totals.cost_usd < sum(alone)
    assert merged.forget_machine("laptop").after == alone[0]


@pytest.mark.parametrize("seed", range(6))
def test_the_query_matches_merge_on_partial_copies_under_other_prices(tmp_path, seed):
    chance, machines = random.Random(seed), {}
    for name in "abc":
        home = shutil.copytree(DEMO / "home", tmp_path / name)
        for log in sorted(home.rglob("*.jsonl")):
            lines = log.read_text().splitlines(keepends=True)
            kept = "".join(lines[: chance.choice([0, chance.randrange(len(lines)), None])])
            if chance.random() < 0.3 and "cost-state" not in "".join(lines):
                kept = re.sub(r'"output_tokens": ?\d+', '"output_tokens":1', kept)
            log.write_text(kept)
        machines[name] = tallybook.open(home / "book.db", home=home)
        machines[name].refresh()
    cheaper = {"models": [{"match": "claude-*", "input": 1, "output": 2}]}
    (tmp_path / "b/pricing.json").write_text(json.dumps(cheaper))
    assert machines["b"].reprice().changed.entries > 0
    assert_query_matches_merge(machines, tmp_path)


def test_a_machine_that_has_the_requests_outweighs_one_that_has_only_the_meter(tmp_path):
    def reply(n):
        usage = {"input_tokens": 1000, "output_tokens": 100}
        message = {"id": f"msg_01AbCdEfGhIjKlMnOpQrStU{n}", "model": SONNET, "usage": usage}
        time = f"2026-06-01T10:00:0{n}Z"
        return {"type": "assistant", "uuid": str(n), "timestamp": time, "message": message}

    counts = {SONNET: {"inputTokens": 2000, "outputTokens": 200}}
    meter = {"type": "cost-state", "startTime": 1_780_308_000_000, "modelUsage": counts}
    main, helper = {"s1": [reply(2), meter]}, {"s1/subagents/agent-a": [reply(1)]}
    machines = {}
    for name, logs in {"partial": main, "whole": main | helper}.items():
        for session, records in logs.items():
            log = tmp_path / name / f".claude/projects/app/{session}.jsonl"
            log.parent.mkdir(parents=True, exist_ok=True)
            log.write_text("".join(json.dumps(record) + "\n" for record in records))
        machines[name] = tallybook.open(tmp_path / name / "book.db", home=tmp_path / name)
    assert machines["partial"].cost().totals.unitemised_usd > 0
    assert assert_query_matches_merge(machines, tmp_path).cost().totals.unitemised_usd == 0


def test_an_export_replaces_its_own_files_only(book, laptop, tmp_path):
    folder = tmp_path / "ledger"
    (theirs,) = laptop.export_parquet(folder, "laptop").files
    stale = folder / "month=2020-01/tallybook-desk.parquet"
    stale.parent.mkdir()
    stale.touch()
    book.absorb("all")
    (ours,) = book.export_parquet(folder, "desk").files
    assert sorted(folder.rglob("*.*")) == [ours, theirs]
    assert ours == folder / "month=2026-06/tallybook-desk.parquet"
    assert ours.stat().st_mode & 0o777 == 0o600
    for label in ("../up", "", "local"):
        with pytest.raises(tallybook.InvalidArgumentError):
            book.export_parquet(folder, label)


def test_a_month_longer_than_a_row_group_is_written_whole(tmp_path):
    months = [6] * (2**15 + 1) + [7]
    rows = [
        f"{n},claude,s,2026-0{month}-01T10:00:00Z,gpt-5,{n},1" for n, month in enumerate(months)
    ]
    header = "request_id,source,session_id,time,model,input,output"
    (tmp_path / "rows.csv").write_text("\n".join([header, *rows]))
    with tallybook.open(tmp_path / "book.db", home=tmp_path) as book:
        book.import_rows(tmp_path / "rows.csv")
        files = book.export_parquet(tmp_path / "ledger", "desk").files
    inputs = [duckdb.read_parquet(str(file)).pl()["input"].sort().to_list() for file in files]
    assert inputs == [list(range(2**15 + 1)), [2**15 + 1]]
