"""Environment variables on their way to the core, which takes only UTF-8.

`os.environ` holds any other byte as a lone surrogate. It crosses as a private-use character.
"""

from collections.abc import Mapping

_THERE = {0xDC00 + byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}
_BACK = {there: here for here, there in _THERE.items()}


def to_core(variables: Mapping[str, str] | None) -> Mapping[str, str] | None:
    """The same variables, as text that UTF-8 can hold."""
    # The core says what is wrong with any other type.
    return _translated(variables, _THERE) if isinstance(variables, Mapping) else variables


def from_core(variables: Mapping[str, str]) -> dict[str, str]:
    """Undoes `to_core`."""
    return _translated(variables, _BACK)


def _translated(variables: Mapping[str, str], table: dict[int, int]) -> dict[str, str]:
    def one(text: str) -> str:
        return text.translate(table) if isinstance(text, str) and not text.isascii() else text

    return {one(name): one(value) for name, value in variables.items()}
