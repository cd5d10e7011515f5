#!/usr/bin/env python3
"""Time Tallybook beside ccusage, aiburn and agentsview on a generated store, and print the table.

It installs the other tools and writes the store under --work, builds Tallybook, and checks that its
totals are right before it times anything. Linux only; it needs npm, GNU time and unshare.
"""

import argparse
import json
import platform
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FIELDS = ("input", "output", "cache_read", "cache_write", "responses")
AGENTSVIEW = {
    "AGENTSVIEW_NO_DAEMON": "1",
    "AGENTSVIEW_TELEMETRY_ENABLED": "0",
    "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
}
# Each is the other tool's work, and then ours.
RATIOS = [
    ("aiburn", "first cost"),
    ("ccusage", "first cost"),
    ("ccusage", "repeat cost"),
    ("agentsview later report", "repeat cost"),
    ("ccusage", "first absorb all"),
    ("agentsview first import", "first absorb all"),
    ("agentsview repeat import", "repeat absorb all"),
    ("agentsview repeat import", "survey"),
]


@dataclass
class Bench:
    store: Path
    scratch: Path
    seconds: dict[str, list[float]] = field(default_factory=dict)
    peak_mb: dict[str, float] = field(default_factory=dict)

    def run(self, *command: str | Path) -> tuple[str, float]:
        """Runs a command with the store as its home and no network: its output and seconds."""
        environment = {
            "HOME": str(self.store / "home"),
            "TZ": "UTC",
            "TALLYBOOK_DB": str(self.scratch / "book/book.db"),
            "AGENTSVIEW_DATA_DIR": str(self.scratch / "agentsview"),
            **AGENTSVIEW,
        }
        start = time.perf_counter()
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(f"{command} failed: {done.stderr[-500:]}")
        return done.stdout, seconds

    def time(self, name: str, *command: str | Path, brief: bool = False) -> None:
        """Starting GNU time would show in a brief command, so that gets a run of its own."""
        memory = self.scratch / "memory"
        _, seconds = self.run("/usr/bin/time", "-f", "%M", "-o", memory, *command)
        self.seconds.setdefault(name, []).append(self.run(*command)[1] if brief else seconds)
        self.peak_mb[name] = max(int(memory.read_text()) / 1000, self.peak_mb.get(name, 0))

    def start_afresh(self, folder: str) -> None:
        """Removes a tool's data, and has the store in the page cache and nothing left to write."""
        shutil.rmtree(self.scratch / folder, ignore_errors=True)
        subprocess.run(["sync"], check=True)
        read_all = ["find", self.store / "home", "-type", "f", "-exec", "cat", "{}", "+"]
        subprocess.run(read_all, stdout=subprocess.DEVNULL, check=True)


def install(work: Path) -> dict[str, Path]:
    machine = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
    tools = {
        "ccusage": work / f"node_modules/@ccusage/ccusage-linux-{machine}/bin/ccusage",
        "aiburn": work / "venv/bin/aiburn",
        "agentsview": work / "venv/bin/agentsview",
    }
    if not all(path.exists() for path in tools.values()):
        subprocess.run(["npm", "install", "--prefix", work, "ccusage@20.0.24"], check=True)
        subprocess.run([sys.executable, "-m", "venv", work / "venv"], check=True)
        pip = [work / "venv/bin/pip", "install", "-q"]
        subprocess.run([*pip, "aiburn==0.4.5", "agentsview==0.46.1"], check=True)
    tools["ccusage"].chmod(0o755)
    return tools


def check(bench: Bench, tallybook: Path) -> None:
    truth = json.loads((bench.store / "truth.json").read_text())
    bench.start_afresh("book")
    totals = json.loads(bench.run(tallybook, "cost", "--json")[0])["totals"]
    added = json.loads(bench.run(tallybook, "absorb", "all", "--json")[0])["added"]
    for name in (*FIELDS, "cost_usd"):
        if Decimal(totals[name]) != Decimal(truth["totals"][name]):
            sys.exit(f"wrong {name}: {totals[name]}, not {truth['totals'][name]}")
    if added["tool_calls"] != truth["counts"]["tool_calls"]:
        sys.exit(f"wrong tool calls: {added['tool_calls']}, not {truth['counts']['tool_calls']}")


def measure(bench: Bench, tools: dict[str, Path], runs: int, agentsview: bool) -> None:
    tallybook = tools["tallybook"]
    report = [tools["agentsview"], "usage", "daily", "--all", "--json", "--offline", "--no-sync"]
    if agentsview:
        bench.start_afresh("agentsview")
        bench.time("agentsview first import", tools["agentsview"], "sync")
        bench.run(*report)
    for _ in range(runs):
        bench.start_afresh("book")
        bench.time("ccusage", tools["ccusage"], "daily", "--offline", "--json")
        bench.time("aiburn", tools["aiburn"], "--json")
        bench.time("first cost", tallybook, "cost", "--json")
        bench.time("repeat cost", tallybook, "cost", "--json", brief=True)
        if agentsview:
            bench.time("agentsview later report", *report, brief=True)
            bench.time("agentsview repeat import", tools["agentsview"], "sync", brief=True)
        bench.start_afresh("book")
        bench.time("first absorb all", tallybook, "absorb", "all", "--json")
        bench.time("repeat absorb all", tallybook, "absorb", "all", "--json", brief=True)
        bench.time("survey", tallybook, "survey", "--json", brief=True)


def show(bench: Bench) -> None:
    median = {name: statistics.median(times) for name, times in bench.seconds.items()}
    print("| Work | Median s | Fastest s | Slowest s | Peak MB |\n|---|---|---|---|---|")
    for name, times in bench.seconds.items():
        spread = f"{median[name]:.3f} | {min(times):.3f} | {max(times):.3f}"
        print(f"| {name} | {spread} | {bench.peak_mb[name]:.0f} |")
    print("\n| Tallybook's | Against | Times as fast |\n|---|---|---|")
    for theirs, ours in RATIOS:
        if theirs in median:
            print(f"| {ours} | {theirs} | {median[theirs] / median[ours]:.2f} |")
    size = json.loads((bench.store / "truth.json").read_text())["counts"]["bytes"]
    book = (bench.scratch / "book/book.db").stat().st_size
    print(f"\nThe store is {size / 1e6:.0f} MB and the book {book / size:.1%} of that.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mb", default="1000")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--shape", default="typical")
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--no-agentsview", action="store_true", help="its import takes minutes")
    parser.add_argument("--work", type=Path, default=ROOT / "target/compare")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()

    work = args.work.resolve()
    store = work / f"{args.shape}-{args.mb}-{args.seed}"
    (work / "scratch").mkdir(parents=True, exist_ok=True)
    tools = {**install(work), "tallybook": ROOT / "target/release/tallybook"}
    if not args.isolated:
        subprocess.run(
            ["cargo", "build", "-q", "--release", "-p", "tallybook-cli"], cwd=ROOT, check=True
        )
        if not (store / "truth.json").exists():
            shutil.rmtree(store, ignore_errors=True)
            shape = ["--mb", args.mb, "--seed", args.seed, "--shape", args.shape]
            make = [sys.executable, ROOT / "benches/make_store.py", store, *shape]
            subprocess.run(make, stdout=sys.stderr, check=True)
        # The rest runs with no network, so that no tool can look up prices or report home.
        again = ["unshare", "--net", "--map-root-user", sys.executable, *sys.argv, "--isolated"]
        sys.exit(subprocess.run(again).returncode)

    bench = Bench(store, work / "scratch")
    check(bench, tools["tallybook"])
    measure(bench, tools, args.runs, not args.no_agentsview)
    show(bench)


if __name__ == "__main__":
    main()
