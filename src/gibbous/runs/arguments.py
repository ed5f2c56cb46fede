"""Checks on the counts, amounts and choices that callers pass."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import TypeVar

from gibbous.errors import InputError

Kind = TypeVar("Kind")

MAX_COUNT = 10**7


def whole(name: str, value: object, least: int, most: int | None = None) -> int:
    """`value` as an int, if it is a whole number from `least` to `most`."""
    if type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool)):
        number = int(value)
        if least <= number and (most is None or number <= most):
            return number
    allowed = f"{least} or more" if most is None else f"from {least} to {most}"
    raise InputError(f"{name} is {value!r:.80}; it must be a whole number, {allowed}")


def count(name: str, value: object, least: int = 1, most: int | None = MAX_COUNT) -> int:
    """A number of cores, users or draws, which may come as a float such as 4.0."""
    return whole(name, int(value) if isinstance(value, float) and value.is_integer() else value, least, most)


def amount(name: str, value: object, *, zero: bool = False, most: float = math.inf) -> float:
    """A finite number above 0, or from 0 on."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (0 <= number <= most and math.isfinite(number)) or (number == 0 and not zero):
        rule = ("0 or more" if zero else "above 0") + (f" and at most {most:g}" if math.isfinite(most) else "")
        raise InputError(f"{name} is {value!r:.80}; it must be a number, {rule}")
    return number


def choice(name: str, value: object, choices: Sequence[str | None]) -> None:
    """One of some words, or None if that is among them."""
    if not isinstance(value, str | None) or value not in choices:
        raise InputError(f"{name} is {value!r:.80}; it must be one of {', '.join(filter(None, choices))}")


def positive(name: str, value: object) -> float:
    """`value` as a float, if it is above 0. Infinity is allowed."""
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) > 0:
        raise InputError(f"{name} is {value!r:.80}; it must be a number above 0")
    return float(value)


def instance(name: str, value: object, kind: type[Kind]) -> Kind:
    """`value`, if it is of this kind."""
    if not isinstance(value, kind):
        raise InputError(f"{name} is {value!r:.80}; it must be a {kind.__name__}")
    return value
