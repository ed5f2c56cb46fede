"""`ctx` and its named streams, as Numba types with the methods that they have in Python."""

import functools
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core.errors import TypingError
from numba.experimental import structref
from numba.extending import intrinsic, models, overload_attribute, overload_method, register_model

from gibbous.events.kernels import queue
from gibbous.events.kernels.draws import Draws, draw, name_key
from gibbous.runs.kernels.jit import inlined

PAST, TOO_MANY_EVENTS, TOO_MANY_PENDING, NO_ROOM, UNKNOWN_ID = range(1, 6)
"""Faults. One is recorded before anything is raised, so a handler that catches the exception fails all the same."""

_INLINE = {"forceinline": True}
_CONTROL = from_dtype(queue.CONTROL)


class ContextType(types.Type):  # type: ignore[misc]
    """A pointer to a machine's control record."""


register_model(ContextType)(models.OpaqueModel)
CONTEXT = ContextType("gibbous.events.Context")


@structref.register
class StreamType(types.StructRef):  # type: ignore[misc]
    """A named stream, and how far it has been read."""


_STREAM = StreamType([("key", types.uint64), ("id", types.int64), ("drawn", types.int64)])


@intrinsic  # type: ignore[untyped-decorator]
def _control(_: Any, ctx: Any) -> Any:
    return _CONTROL(ctx), lambda context, builder, _, args: builder.bitcast(args[0], context.get_value_type(_CONTROL))


@inlined
def _fail(control: Any, fault: int, culprit: Any) -> None:
    if not control.fault:
        control.fault, control.culprit = fault, culprit
    raise RuntimeError("the event is to be rolled back")


def _require_whole(**kinds: Any) -> None:
    for name, kind in kinds.items():
        if not isinstance(kind, int | types.Integer | types.IntEnumMember | types.Omitted):
            raise TypingError(f"in a compiled handler {name} must be a whole number, and here it is {kind}")


@overload_method(ContextType, "emit", jit_options=_INLINE)  # type: ignore[untyped-decorator]
def _emit(ctx: Any, tick: Any, operation: Any = 0) -> Any:
    _require_whole(tick=tick, operation=operation)

    def emit(ctx: Any, tick: Any, operation: Any = 0) -> Any:
        control, when = _control(ctx), np.int64(tick)
        if when < control.tick:
            _fail(control, PAST, when)
        if control.created >= control.max_events:
            _fail(control, TOO_MANY_EVENTS, 0)
        if control.live >= min(control.max_pending, control.capacity):
            _fail(control, TOO_MANY_PENDING if control.live >= control.max_pending else NO_ROOM, 0)
        queue.insert(control, control.created, when, control.id, np.int64(operation + 0))
        control.created += 1
        return control.created - 1

    return emit


@overload_method(ContextType, "cancel", jit_options=_INLINE)  # type: ignore[untyped-decorator]
def _cancel(ctx: Any, event_id: Any) -> Any:
    _require_whole(event_id=event_id)

    def cancel(ctx: Any, event_id: Any) -> Any:
        control, id = _control(ctx), np.int64(event_id)
        if not 0 <= id < control.created:
            _fail(control, UNKNOWN_ID, id)
        was_pending = queue.remove(control, id)
        control.cancelled += was_pending
        return was_pending

    return cancel


@overload_method(ContextType, "next_tick", jit_options=_INLINE)  # type: ignore[untyped-decorator]
def _next_tick(ctx: Any) -> Any:
    def next_tick(ctx: Any) -> Any:
        return queue.next_tick(_control(ctx))

    return next_tick


@overload_attribute(ContextType, "shot")  # type: ignore[untyped-decorator]
def _shot(ctx: Any) -> Any:
    def shot(ctx: Any) -> Any:
        return _control(ctx).shot

    return shot


@overload_method(ContextType, "stream", prefer_literal=True)  # type: ignore[untyped-decorator]
def _stream(ctx: Any, name: Any, key: Any) -> Any:
    _require_whole(key=key)
    if not isinstance(name, types.StringLiteral):
        raise TypingError("in a compiled handler a stream's name must be a constant string")
    offset = np.uint64(name_key(name.literal_value))

    def stream(ctx: Any, name: Any, key: Any) -> Any:
        new = structref.new(_STREAM)
        new.key, new.id, new.drawn = _control(ctx).key ^ offset, np.int64(key + 0), 0
        return new

    return stream


def _next_in_stream(self: Any) -> Any:
    self.drawn += 1
    return draw(self.key, self.id, self.drawn)


def _add_method(kind: type, name: str, method: Any) -> None:
    options = _INLINE if name in ("random", "uniform", "bernoulli", "exponential") else {}
    overload_method(kind, name, jit_options=options)(functools.wraps(method)(lambda *_, **__: method))


_add_method(ContextType, "random", lambda self: queue.next_draw(_control(self)))
_add_method(StreamType, "random", _next_in_stream)
for _name, _method in vars(Draws).items():
    if _name != "random" and not _name.startswith("_"):
        _add_method(ContextType, _name, _method)
        _add_method(StreamType, _name, _method)
