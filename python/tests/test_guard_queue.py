import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tallybook
from tallybook import guard


def until_waiting(queue, key, count):
    deadline = time.monotonic() + 30
    while queue.waiting(key) < count:
        assert time.monotonic() < deadline
        time.sleep(0.001)


def edit_together(path, edits):
    """Holds the file until every edit is waiting, which they could not do if they kept the GIL."""
    queue, key = guard.WriteQueue(), guard.file_key(path)
    with ThreadPoolExecutor(len(edits)) as pool, queue.turn(key):
        futures = [pool.submit(queue.edit_file, path, *edit) for edit in edits]
        until_waiting(queue, key, len(edits))
    assert queue.active_keys() == 0
    return [future.exception() or future.result() for future in futures]


def test_four_independent_edits_all_apply(tmp_path):
    path = tmp_path / "new" / "page.txt"
    guard.WriteQueue().write_file(path, "a b c d")
    assert edit_together(path, list(zip("abcd", "1234", strict=True))) == [1, 1, 1, 1]
    assert path.read_text() == "1 2 3 4"


def test_of_two_clashing_edits_one_applies_and_one_fails(tmp_path):
    path = tmp_path / "page.txt"
    path.write_text("old")
    results = edit_together(path, [("old", "0"), ("old", "1")])
    winner = int(path.read_text())
    assert results[winner] == 1
    assert isinstance(results[1 - winner], tallybook.ConflictError)


def test_results_and_exceptions_pass_through():
    queue = guard.WriteQueue()
    with pytest.raises(ZeroDivisionError):
        queue.run("key", lambda: 1 / 0)
    assert queue.run("key", lambda: 7, timeout=0) == 7


def test_each_failure_has_its_class(tmp_path):
    queue = guard.WriteQueue()
    with ThreadPoolExecutor(1) as pool, queue.turn("key"):
        with pytest.raises(tallybook.ConflictError):
            queue.run("key", list)
        with pytest.raises(TimeoutError):
            pool.submit(queue.run, "key", list, timeout=0.01).result()
    with pytest.raises(tallybook.InvalidArgumentError):
        queue.run("key", list, timeout=-1)
    with pytest.raises(tallybook.NotFoundError, match="missing"):
        queue.edit_file(tmp_path / "missing", "a", "b")


def test_ctrl_c_ends_a_wait_and_leaves_the_line():
    queue = guard.WriteQueue()

    def interrupt():
        until_waiting(queue, "key", 1)
        signal.raise_signal(signal.SIGINT)

    # A test run that was started in the background ignores the signal.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    held = queue.turn("key")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(held.__enter__).result()
        pool.submit(interrupt)
        with pytest.raises(KeyboardInterrupt):
            queue.run("key", list)
    signal.signal(signal.SIGINT, previous)
    assert queue.waiting("key") == 0
    held.__exit__(None, None, None)
    assert queue.active_keys() == 0
