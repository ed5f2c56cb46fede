"""A digest that tells one handler from another."""

import dis
import functools
import hashlib
import inspect
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType
from typing import Any

from gibbous.events import values


class Identity:
    """What a handler is made of.

    Attributes:
        digest: Of its source, that of the functions of its module which it names, and the constants bound to it by a
            closure, a default or `functools.partial`.
        classes: The classes that those functions name.
    """

    def __init__(self, handler: Any) -> None:
        self.classes: list[type] = []
        self._seen: set[int] = set()
        self.digest = hashlib.sha256("\0".join(self._texts(handler, is_handler=True)).encode()).digest()

    def _texts(self, thing: Any, is_handler: bool = False) -> Iterator[str]:
        thing = inspect.getattr_static(thing, "py_func", thing)  # Compiled code is known by its Python source.
        if values.is_constant(thing):
            yield values.rank(thing)
        elif id(thing) not in self._seen:
            self._seen.add(id(thing))
            if isinstance(thing, FunctionType):
                yield _source(thing.__code__)
            elif isinstance(thing, type):
                self.classes.append(thing)
            for member in _members(thing, is_handler):
                yield from self._texts(member, is_handler and isinstance(thing, functools.partial | MethodType))


def _members(thing: Any, is_handler: bool) -> list[Any]:
    if isinstance(thing, functools.partial):
        return [thing.func, *thing.args, *(item for pair in sorted(thing.keywords.items()) for item in pair)]
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, FunctionType):
        return _named_by(thing)
    if type(thing) in (dict, list, tuple):  # A table of functions to dispatch on.
        members = thing.values() if isinstance(thing, dict) else thing
        return list(members) if all(map(callable, members)) else []
    if is_handler:
        methods = [member for base in type(thing).__mro__ for member in vars(base).values()]
        return [type(thing).__qualname__, *(member for member in methods if isinstance(member, FunctionType))]
    return []


def _named_by(function: FunctionType) -> list[Any]:
    code = function.__code__
    names, assigned = _names(code)
    members = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is empty.
            members += [] if name in assigned else [cell.cell_contents]
    for name in names:
        found = function.__globals__.get(name)
        if isinstance(found, type | dict) or (
            callable(found) and getattr(found, "__module__", 0) == function.__module__
        ):
            members.append(found)
    return members


def _nested(code: CodeType) -> list[CodeType]:
    return [code, *(inner for each in code.co_consts if isinstance(each, CodeType) for inner in _nested(each))]


@functools.lru_cache(1024)
def _names(code: CodeType) -> tuple[list[str], set[str]]:
    """The globals that some code reads, and the variables of its closure that it assigns."""
    steps = [step for each in _nested(code) for step in dis.get_instructions(each)]
    read = [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
    return list(dict.fromkeys(read)), {step.argval for step in steps if step.opname == "STORE_DEREF"}


@functools.lru_cache(1024)
def _source(code: CodeType) -> str:
    """The source, or else the bytecode. A lambda's source is its whole line, which may hold other things too."""
    if code.co_name != "<lambda>":
        with suppress(OSError, SyntaxError, TypeError):
            if f"def {code.co_name}" in (source := inspect.getsource(code)):
                return textwrap.dedent(source).strip()
    parts = [
        (each.co_code, each.co_names, [values.rank(c) for c in each.co_consts if not isinstance(c, CodeType)])
        for each in _nested(code)
    ]
    return repr(parts)
