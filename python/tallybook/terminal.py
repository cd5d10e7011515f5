"""Text from logs, made safe to print."""

from tallybook import _native


def printable(text: str, *, one_line: bool = False) -> str:
    """Spells out control characters, and with `one_line` also line ends and tabs."""
    return _native.printable(text, one_line)
