#!/usr/bin/env python3
"""Time each feature through Rust, C and Python on one store, and print the table.

    benches/make_store.py /tmp/big --mb 1000
    .venv/bin/python benches/bindings.py /tmp/big/home

It builds all three in release mode, and needs Linux and polars. Times are the best of --runs,
taken inside the process. Python's include making its typed results.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
Step = tuple[str, str, dict[str, Any]]


def scenarios(work: Path) -> list[list[Step]]:
    """Each starts from an empty book."""
    ledger = str(work / "books/other.db")
    cheaper = {"json": '{"models": [{"match": "*opus*", "input": 1, "output": 5}]}'}
    return [
        [
            ("first cost", "cost", {}),
            ("repeat cost", "cost", {}),
            ("cost by session", "cost", {"by": ["session"]}),
            ("what-if", "what_if", {"prices": cheaper}),
            ("reprice", "reprice", {}),
            ("verify", "verify", {}),
            ("SQL", "sql", {"query": "SELECT model, decimal_sum(cost_usd) FROM usage GROUP BY 1"}),
            ("export the ledger", "export_ledger", {"path": ledger}),
            ("export Parquet", "export_parquet", {"path": f"{work}/books", "machine": "desk"}),
            ("merge", "merge", {"paths": [ledger]}),
            ("forget a machine", "forget_machine", {"machine": "other"}),
        ],
        [
            ("first absorb", "absorb", {"source": "all"}),
            ("repeat absorb", "absorb", {"source": "all"}),
            ("survey", "survey", {}),
            ("search", "search", {"query": "test"}),
            ("list", "list", {}),
        ],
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
    """One build serves all three, so that they time the same core."""
    library, package = TARGET / "release", work / "site/tallybook"
    crates = ["-p", "tallybook-ffi", "-p", "tallybook-python", "--lib", "--example", "call"]
    variables = os.environ | {"PYO3_BUILD_EXTENSION_MODULE": "1", "PYO3_PYTHON": sys.executable}
    subprocess.run(["cargo", "build", "--release", *crates], cwd=ROOT, env=variables, check=True)
    linking = [f"-L{library}", f"-Wl,-rpath,{library}", "-ltallybook", "-o", f"{work}/call"]
    subprocess.run(["cc", "-Iffi/include", "ffi/examples/call.c", *linking], cwd=ROOT, check=True)
    shutil.copytree(ROOT / "python/tallybook", package)
    shutil.copy(library / "lib_native.so", package / "_native.abi3.so")
    sys.path.insert(0, str(work / "site"))
    python = [sys.executable, __file__, "--call"]
    return {"Rust": [f"{library}/examples/call"], "C": [f"{work}/call"], "Python": python}


def compare(programs: dict[str, list[str]], work: Path, home: Path, runs: int) -> None:
    print("| Work | Rust | C | Python |\n|---|---|---|---|")
    for steps in scenarios(work):
        words = [word for _, name, options in steps for word in (name, json.dumps(options))]
        seconds: dict[str, list[list[float]]] = {language: [] for language in programs}
        for _ in range(runs):
            for language, program in programs.items():
                printed = run([*program, f"{work}/books/book.db", str(home), *words], work)
                seconds[language].append([float(line.split()[0]) for line in printed])
                shutil.rmtree(work / "books")
        for at, (label, _, _) in enumerate(steps):
            best = [min(one[at] for one in times) for times in seconds.values()]
            cells = [f"{one * 1e3:,.1f} ms ({one / best[0] - 1:+.0%})" for one in best[1:]]
            print(f"| {label} | {best[0] * 1e3:,.1f} ms | {' | '.join(cells)} |", flush=True)


def run(command: list[str], work: Path) -> list[str]:
    environment = {"HOME": str(work), "PYTHONPATH": str(work / "site")}
    return subprocess.check_output(command, env=environment, text=True).splitlines()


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
        python_alone(work, arguments.runs)


if __name__ == "__main__":
    main()
