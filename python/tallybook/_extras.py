from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """Imports an optional dependency, or says how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}: pip install 'tallybook[{extra}]'") from error
