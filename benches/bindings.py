#!/usr/bin/env python3
"""Time each feature through Rust, C, Python and the CLI on one store, and print the table.

    benches/make_store.py /tmp/big --mb 1000
    .venv/bin/python benches/bindings.py /tmp/big/home

It builds all four in release mode, and needs Linux and polars. Times are the best of --runs, taken
inside the process but for the CLI's. Python's include making its typed results.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")


class Step(NamedTuple):
    label: str
    operation: str
    options: dict[str, Any]
    command: str | None = None


def ledger_steps(work: Path) -> list[Step]:
    ledger, prices = f"{work}/books/other.db", work / "cheaper.json"
    prices.write_text('{"models": [{"match": "*opus*", "input": 1, "output": 5}]}')
    groupings = ["week", "month", "block", "model", "source", "project", "branch", "session"]
    cheaper = {"prices": {"json": prices.read_text()}}
    return [
        Step("first cost", "cost", {}, "cost"),
        Step("repeat cost", "cost", {}, "cost"),
        *(Step(f"cost by {by}", "cost", {"by": [by]}, f"cost --by {by}") for by in groupings),
        Step("what-if", "what_if", cheaper, f"cost --what-if {prices}"),
        Step("reprice", "reprice", {}, "cost reprice"),
        Step("verify", "verify", {}, "cost verify"),
        Step("SQL", "sql", {"query": "SELECT model, decimal_sum(cost_usd) FROM usage GROUP BY 1"}),
        Step("export the ledger", "export_ledger", {"path": ledger}, f"cost export {ledger}"),
        Step("export Parquet", "export_parquet", {"path": f"{work}/books", "machine": "desk"}),
        Step("merge", "merge", {"paths": [ledger]}, f"merge {ledger}"),
        Step("forget a machine", "forget_machine", {"machine": "other"}, "forget --machine other"),
    ]


def history_steps(work: Path, home: Path) -> list[Step]:
    logs = home.glob(".claude/projects/*/*.jsonl")
    longest = max(logs, key=lambda log: log.stat().st_size).stem
    every, one, copy = {"source": "all"}, {"conversation": longest}, f"{work}/books/copy.db"
    scan = {"query": "test", "tool_output": True}
    return [
        Step("dry run", "absorb", every | {"dry_run": True}, "absorb all --dry-run"),
        Step("first absorb", "absorb", every, "absorb all"),
        Step("repeat absorb", "absorb", every, "absorb all"),
        Step("survey", "survey", {}, "survey"),
        Step("search", "search", {"query": "test"}, "search test"),
        Step("search tool output", "search", scan, "search test --tool-output"),
        Step("list", "list", {}, "list"),
        Step("read a page", "read", one | {"limit": 50}, f"show {longest} --limit 50"),
        Step("export Markdown", "export", one, f"export {longest}"),
        Step("export HTML", "export", one | {"format": "html"}, f"export {longest} --format html"),
        Step("back up", "backup", {"path": copy}, f"backup {copy}"),
        Step("reindex", "reindex", {}, "reindex"),
        Step("rebuild", "absorb", every | {"rebuild": True}, "absorb all --rebuild"),
        Step("forget", "forget", one, f"forget {longest}"),
    ]


def call_from_python(path: str, home: str, *words: str) -> None:
    """Like ffi/examples/call.rs, through the typed methods."""
    import tallybook

    with tallybook.open(path, home=home) as book:
        for name, text in zip(words[::2], words[1::2], strict=True):
            options = json.loads(text)
            if "prices" in options:
                options["prices"] = json.loads(options["prices"]["json"])
            start = time.perf_counter()
            getattr(book, name)(**options)
            print(time.perf_counter() - start)


def build(work: Path) -> dict[str, list[str]]:
    """One build serves Rust, C and Python, so that they time the same core."""
    library, package = TARGET / "release", work / "site/tallybook"
    crates = ["-p", "tallybook-ffi", "-p", "tallybook-python", "--lib", "--example", "call"]
    variables = os.environ | {"PYO3_BUILD_EXTENSION_MODULE": "1", "PYO3_PYTHON": sys.executable}
    subprocess.run(["cargo", "build", "--release", *crates], cwd=ROOT, env=variables, check=True)
    subprocess.run(["cargo", "build", "--release", "-p", "tallybook-cli"], cwd=ROOT, check=True)
    for source in (Path("ffi/examples/call.c"), Path("benches/guards.c")):
        linking = [
            f"-L{library}",
            f"-Wl,-rpath,{library}",
            "-ltallybook",
            f"-o{work / source.stem}",
        ]
        subprocess.run(["cc", "-O2", "-Iffi/include", str(source), *linking], cwd=ROOT, check=True)
    shutil.copytree(ROOT / "python/tallybook", package)
    shutil.copy(library / "lib_native.so", package / "_native.abi3.so")
    sys.path.insert(0, str(work / "site"))
    python = [sys.executable, __file__, "--call"]
    return {"Rust": [f"{library}/examples/call"], "C": [f"{work}/call"], "Python": python}


def time_calls(program: list[str], steps: list[Step], work: Path, home: Path) -> list[float]:
    words = [word for step in steps for word in (step.operation, json.dumps(step.options))]
    printed = run([*program, f"{work}/books/book.db", str(home), *words], work)
    return [float(line.split()[0]) for line in printed]


def time_command(step: Step, work: Path, home: Path) -> float:
    if step.command is None:
        return 0
    places = ["--db", f"{work}/books/book.db", "--home", str(home)]
    start = time.perf_counter()
    run([f"{TARGET}/release/tallybook", *places, *step.command.split()], work)
    return time.perf_counter() - start


def compare(programs: dict[str, list[str]], work: Path, home: Path, runs: int) -> None:
    print("| Work, in ms | Rust | C | Python | CLI |\n|---|---|---|---|---|")
    for steps in (ledger_steps(work), history_steps(work, home)):
        seconds: dict[str, list[list[float]]] = {name: [] for name in [*programs, "CLI"]}
        for _ in range(runs):
            for name, times in seconds.items():
                if name == "CLI":
                    times.append([time_command(step, work, home) for step in steps])
                else:
                    times.append(time_calls(programs[name], steps, work, home))
                shutil.rmtree(work / "books")
        for at, step in enumerate(steps):
            best = [min(one[at] for one in times) for times in seconds.values()]
            cells = [f"{one * 1e3:,.1f}" if one else "" for one in best]
            print(f"| {step.label} | {' | '.join(cells)} |", flush=True)


def guards(work: Path) -> None:
    """The same calls as guards.c. guards.rs has Rust's times."""
    from tallybook import guard

    queue = guard.WriteQueue()
    calls = {
        "a turn": lambda: queue.run("/home/ana/work/staging/shop/src/main.rs", tuple),
        "a path": lambda: guard.inside_workspace(
            "/home/ana/work/staging/../live/shop/", "/home/ana/work"
        ),
        "a pipeline": lambda: guard.command_refusal(
            "cd app && grep -rn 'TODO' src 2>/dev/null | head -20"
        ),
    }
    print("| Guard, in ns | C | Python |\n|---|---|---|")
    for (label, call), in_c in zip(calls.items(), run([f"{work}/guards"], work), strict=True):
        rounds, seconds = timeit.Timer(call).autorange()
        print(f"| {label} | {in_c} | {seconds / rounds * 1e9:.0f} |")


def run(command: list[str], work: Path) -> list[str]:
    environment = {"HOME": str(work), "PYTHONPATH": str(work / "site")}
    return subprocess.check_output(command, env=environment, text=True).split("\n")[:-1]


def python_alone(work: Path, runs: int) -> None:
    for code in ("import tallybook", "import tallybook; tallybook.Book"):
        timed = f"import time; t = time.perf_counter(); {code}; print(time.perf_counter() - t)"
        best = min(float(run([sys.executable, "-c", timed], work)[0]) for _ in range(runs + 1))
        print(f"`{code}`: {best * 1e3:.1f} ms")

    import polars  # noqa: F401  Its own import is not what is timed.

    import tallybook

    with (work / "rows.csv").open("w") as rows:
        rows.write("request_id,source,session_id,project,time,model,input,output\n")
        for n in range(1_000_000):
            when = f"2026-06-{n // 40_000 + 1:02}T10:00:00Z"
            session = f"{n // 100:036},/work/app"
            rows.write(f"{n},claude,{session},{when},claude-sonnet-4-5,{n % 9973},{n % 997 + 1}\n")
    with tallybook.open(work / "million/book.db", home=work) as book:
        book.import_rows(work / "rows.csv")
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            height = book.usage().to_polars().height
            times.append(time.perf_counter() - start)
    print(f"{height:,} usage rows to polars: {min(times):.2f} s")


def main() -> None:
    if sys.argv[1:2] == ["--call"]:
        return call_from_python(*sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("home", type=Path, help="the home folder of a generated store")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        compare(build(work), work, arguments.home.resolve(), arguments.runs)
        print()
        guards(work)
        print()
        python_alone(work, arguments.runs)


if __name__ == "__main__":
    main()
