"""Checks on the counts and limits that a run is given."""

from numbers import Integral, Real
from typing import TypeVar

from gibbous.errors import InputError

Kind = TypeVar("Kind")


def whole(name: str, value: object, least: int, most: int | None = None) -> int:
    """`value` as an int, if it is a whole number from `least` to `most`."""
    if type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool)):
        number = int(value)
        if least <= number and (most is None or number <= most):
            return number
    allowed = f"{least} or more" if most is None else f"from {least} to {most}"
    raise InputError(f"{name} is {value!r:.80}; it must be a whole number, {allowed}")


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
