"""Optional libraries, which are imported on first use."""

from importlib import import_module
from typing import Any

from gibbous.errors import InputError


def need(module: str, extra: str) -> Any:
    """The module, or one line that says how to install the extra that brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        message = f'this needs {error.name}; in your clone of gibbous, run: pip install ".[{extra}]"'
        raise InputError(message) from None
