"""Monte Carlo whose error bars hold."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gibbous.errors import (
    Empty,
    InputError,
    ModelMismatch,
    NotAChain,
    NotConverged,
    NotDistributional,
    Refused,
    TooLarge,
)

if TYPE_CHECKING:
    from gibbous import events, ising, queueing, report
    from gibbous.saved import load, resume
    from gibbous.stats import Estimate

__all__ = [
    "Empty",
    "Estimate",
    "InputError",
    "ModelMismatch",
    "NotAChain",
    "NotConverged",
    "NotDistributional",
    "Refused",
    "TooLarge",
    "events",
    "ising",
    "load",
    "queueing",
    "report",
    "resume",
]


def __getattr__(name: str) -> Any:
    """Load the numerical parts on first use, which keeps `gibbous --help` quick."""
    if name in ("events", "ising", "queueing", "report"):
        return import_module(f"gibbous.{name}")
    if name in ("load", "resume"):
        return getattr(import_module("gibbous.saved"), name)
    if name == "Estimate":
        return import_module("gibbous.stats").Estimate
    raise AttributeError(f"module 'gibbous' has no attribute {name!r}")
