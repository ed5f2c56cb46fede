"""The two ways in which gibbous declines: bad input, and a question that the data cannot answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple


class InputError(ValueError):
    """A value, option or file is unacceptable. The message names it, with its file and line where it has one."""


class Refused(Exception):
    """The question is sound but cannot be answered honestly.

    The figures behind the refusal are attributes, and are also collected in `figures`. Where a run returns
    nothing, `seen` may hold what it had to go on, which a report draws, and `title` say what the run was.
    """

    seen: Any = None
    title = ""

    def __init__(self, message: str, **figures: Any) -> None:
        super().__init__(message)
        self.figures = figures
        vars(self).update(figures)


@contextmanager
def showing(seen: Any, title: str = "") -> Iterator[None]:
    """Make `seen` and `title` those of any refusal that is raised inside."""
    try:
        yield
    except Refused as refusal:
        refusal.seen, refusal.title = seen, title
        raise


class NotDistributional(Refused):
    """The states came from a search, so they follow no distribution."""


class NotAChain(Refused):
    """The question needs draws in order, and these have none."""


class NotConverged(Refused):
    """The chains disagree, still drift, or are too short for an error bar."""


class Empty(Refused):
    """There are no draws to answer from."""


class TooLarge(Refused):
    """The work would pass a stated limit of size or memory."""


class ModelMismatch(Refused):
    """The data contradict the model that the answer would rest on."""


class Refusal(NamedTuple):
    """A refusal as a value that can be saved. `kind` names its class."""

    kind: str
    message: str
    figures: dict[str, Any]

    @classmethod
    def of(cls, error: Refused) -> "Refusal":
        return cls(type(error).__name__, str(error), error.figures)

    def error(self) -> Refused:
        kinds = {kind.__name__: kind for kind in Refused.__subclasses__()}
        return kinds.get(self.kind, Refused)(self.message, **self.figures)
