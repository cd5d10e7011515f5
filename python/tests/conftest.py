import pytest


@pytest.fixture(autouse=True)
def scratch_home(tmp_path_factory, monkeypatch):
    """No test sees the real home folder."""
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
