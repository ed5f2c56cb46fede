"""Checks on the values that callers pass."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

from gibbous.errors import InputError

MAX_COUNT = 10**7


def count(name: str, value: Any, least: int = 1) -> int:
    """A whole number of cores, users or draws."""
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= MAX_COUNT or value % 1:
        raise InputError(f"{name} is {value!r}; it must be a whole number from {least} to {MAX_COUNT:,}")
    return int(float(value))


def amount(name: str, value: Any, *, zero: bool = False, most: float = math.inf) -> float:
    """A finite number above 0, or from 0 on."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (0 <= number <= most and math.isfinite(number)) or (number == 0 and not zero):
        rule = ("0 or more" if zero else "above 0") + (f" and at most {most:g}" if math.isfinite(most) else "")
        raise InputError(f"{name} is {value!r}; it must be a number, {rule}")
    return number


def choice(name: str, value: Any, choices: Sequence[str | None]) -> None:
    """One of some words, or None if that is among them."""
    if not isinstance(value, str | None) or value not in choices:
        raise InputError(f"{name} is {value!r}; it must be one of {', '.join(filter(None, choices))}")
