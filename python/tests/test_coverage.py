"""Whatever the core gains, the Python package and the C manual must gain too."""

import inspect
import re
from dataclasses import fields, is_dataclass

import pytest
from conftest import ROOT

import tallybook
from tallybook._convert import json_name

CORE = ROOT / "core/src"
OPERATIONS = re.findall(r'^ +"(\w+)" =>', (CORE / "operations.rs").read_text(), re.M)
C_MANUAL = (ROOT / "docs/operations.md").read_text()
MODULES = [one for name in tallybook.__all__ if inspect.ismodule(one := getattr(tallybook, name))]
CLASSES = {
    name: kind
    for module in MODULES
    for name, kind in vars(module).items()
    if is_dataclass(kind) and kind.__module__ == module.__name__
}
# A report has these as its methods `to_csv` and `to_line`.
FORMS_OF_COST = {"cost_csv", "cost_line"}
# These take another operation's options as well, or spread them.
OPTIONS_LIKE = {"permit_absorb": set(), "what_if": {"prices"}}


def options_of(book, operation):
    """The core lists an operation's options when it refuses an unknown one."""
    with pytest.raises(tallybook.InvalidArgumentError, match="unknown field") as refusal:
        book._native.call(operation, {"?": 1}, None, None)
    return set(re.findall(r"`(\w+)`", str(refusal.value)))


def row_of(name):
    row = re.search(rf"^\| `{name}` \|.*", C_MANUAL, re.M)
    assert row, f"docs/operations.md has no row for {name}"
    return set(re.findall(r"\w+", row[0]))


def test_the_list_of_operations_was_found():
    assert {"survey", "export_parquet", "mint_token"} <= set(OPERATIONS)


@pytest.mark.parametrize("operation", sorted(set(OPERATIONS) - FORMS_OF_COST))
def test_an_operation_is_a_documented_method_with_all_its_options(book, operation):
    method = getattr(book, operation)
    parameters = set(map(json_name, inspect.signature(method).parameters))
    ignored = {"source"} if operation == "signal" else set()
    assert OPTIONS_LIKE.get(operation, options_of(book, operation) - ignored) <= parameters
    assert method.__doc__
    assert re.search(rf"`{operation}\b", (ROOT / "docs/python.md").read_text())


@pytest.mark.parametrize("operation", OPERATIONS)
def test_an_operation_is_in_the_c_manual_with_all_its_options(book, operation):
    assert options_of(book, operation) <= row_of(operation)


def rust_structs():
    """The fields of each public struct that serde writes, with those of flattened members."""
    pattern = r"Serialize\b[^\n]*\n(?:#\[.*\n)*pub struct (\w+) \{\n((?s:.*?))^\}"
    sources = [path for path in CORE.rglob("*.rs") if "guard" not in path.relative_to(CORE).parts]
    bodies = dict(pair for path in sources for pair in re.findall(pattern, path.read_text(), re.M))

    def names(body):
        for flat, name, kind in re.findall(r"(flatten\)\]\s+)?pub (\w+): (\w+)", body):
            yield from names(bodies.get(kind, "")) if flat else [name]

    return {name: set(names(body)) for name, body in bodies.items()}


@pytest.mark.parametrize("name", sorted(rust_structs().keys() & CLASSES.keys()))
def test_a_class_and_the_c_manual_have_every_field_of_the_cores_struct(name):
    """`conftest` checks the JSON of each call. This also reaches the lists that were empty."""
    expected = rust_structs()[name]
    assert {json_name(field.name) for field in fields(CLASSES[name])} - {"type"} == expected
    assert expected <= row_of(name)
