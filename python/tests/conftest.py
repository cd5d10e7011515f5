from pathlib import Path

import pytest

import tallybook

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "examples/demo"


@pytest.fixture(autouse=True)
def scratch_home(tmp_path_factory, monkeypatch):
    """No test sees the real home folder."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def book(tmp_path):
    with tallybook.open(tmp_path / "book.db", home=DEMO / "home") as book:
        yield book
