"""The pending events of a compiled machine, and the loop that runs them.

Ticks only grow, so the queue is a radix of lists and never compares events. Written in base 64, an event's tick first
differs from `now` in some digit; the event is in the list for that place and digit. Lists keep their order, which puts
events of one tick in id order. A hash table by id is kept once an old event has been cancelled. All is reached through
addresses in one `CONTROL` record, so that a handler's context is a single pointer and nothing counts references.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import intrinsic

from gibbous.events.event import LAST_TICK
from gibbous.events.kernels.draws import draw
from gibbous.runs.kernels.jit import inlined, lean_kernel

_FIELDS = (
    "id tick cause operation drawn running fault culprit shot "  # The current event, and what it did wrong.
    "created committed cancelled max_events max_pending audit audit_mask "
    "now live capacity free rows lists places indexed buckets shift"
)
CONTROL = np.dtype([("key", np.uint64), ("digest", np.uint64), *((name, np.int64) for name in _FIELDS.split())])

ID, TICK, CAUSE, OPERATION, NEXT, PREVIOUS, SAME_BUCKET, AHEAD, ROW = range(9)
"""The columns of an event's row, and its length. The audit has the first four. A free row has the id -1."""

PLACES = 11
_DIGITS, _RECENT = 2 * 64 * PLACES, 2 * 64 * PLACES + 16
_EARLY = _RECENT + 16 * 64 * PLACES
_FIT_IN_CACHE = 4096
LIST_WORDS = _EARLY + 3 * _FIT_IN_CACHE
"""Each list is a ring through a pair of links. Then come a bit and 16 recent rows for each, and the early draws."""

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class CompiledEvent(NamedTuple):
    id: int
    tick: int
    cause: int | None
    operation: int


EVENT = types.NamedTuple((types.int64, types.int64, types.Optional(types.int64), types.int64), CompiledEvent)


@intrinsic  # type: ignore[untyped-decorator]
def words(_: Any, address: Any) -> Any:
    """The int64 values from an address on."""
    pointer = types.CPointer(types.int64)
    return pointer(address), lambda context, builder, _, args: builder.inttoptr(
        args[0], context.get_value_type(pointer)
    )


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, address: Any) -> Any:
    """Start to load a cache line for writing. Any address is harmless."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(args[0], cgutils.voidptr_t), *map(cgutils.int32_t, (1, 3, 1))])
        return context.get_dummy_value()

    return types.none(address), lower


@intrinsic  # type: ignore[untyped-decorator]
def _call(_: Any, address: Any, state: Any, event: Any, control: Any) -> Any:
    """Call the compiled handler at an address, and pass on what it raises."""
    arguments = (state, EVENT, control)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        convention = context.call_conv
        handler = builder.inttoptr(args[0], convention.get_function_type(types.none, arguments).as_pointer())
        status, _ = convention.call_function(builder, handler, types.none, arguments, args[1:])
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(address, *arguments), lower


@inlined
def _ring(control: Any, place: Any, digit: Any) -> Any:
    """The address of a row whose `NEXT` and `PREVIOUS` are the ends of a list. It has no other columns."""
    return control.lists + 16 * (64 * place + digit) - 8 * NEXT


@inlined
def _digits(control: Any) -> Any:
    return words(control.lists + 8 * _DIGITS)


@inlined
def _list_of(control: Any, tick: Any) -> Any:
    place = (63 - leading_zeros((tick ^ control.now) | 1)) * 43 >> 8  # This divides by 6.
    return place, tick >> 6 * place & 63


@inlined
def _append(control: Any, address: Any) -> None:
    row = words(address)
    place, digit = _list_of(control, row[TICK])
    ring = _ring(control, place, digit)
    last = words(ring)[PREVIOUS]
    row[NEXT], row[PREVIOUS] = ring, last
    words(last)[NEXT] = words(ring)[PREVIOUS] = address
    _digits(control)[place] |= 1 << digit
    control.places |= 1 << place
    if control.live > _FIT_IN_CACHE:
        # A row some way before this one points to it, so that a walk along the list can fetch it in good time.
        recent = words(control.lists + 8 * (_RECENT + 16 * (64 * place + digit) + (row[ID] & 15)))
        words(control.rows + recent[0])[AHEAD], recent[0] = address, address - control.rows


@inlined
def _note_if_empty(control: Any, place: Any, digit: Any, empty: Any) -> None:
    digits = _digits(control)
    digits[place] ^= np.int64(empty) << digit
    control.places ^= np.int64(digits[place] == 0) << place


@inlined
def _first(control: Any) -> Any:
    """The row of the next event, with its list. There must be one."""
    while True:
        place = trailing_zeros(control.places)
        digit = trailing_zeros(_digits(control)[place])
        ring = _ring(control, place, digit)
        address = words(ring)[NEXT]
        if place == 0 or address == words(ring)[PREVIOUS]:
            return address, place, digit
        # Time moves to the beginning of the earliest list, whose events spread out over the places below.
        control.now = words(address)[TICK] >> 6 * place << 6 * place
        words(ring)[NEXT] = words(ring)[PREVIOUS] = ring
        _note_if_empty(control, place, digit, True)
        while address != ring:
            following = words(address)[NEXT]
            _prefetch(words(address)[AHEAD])
            _append(control, address)
            address = following


@inlined
def next_tick(control: Any) -> Any:
    """The tick of the next event. Unlike `_first` it leaves the lists alone, so earlier events may still be added."""
    if not control.live:
        return LAST_TICK
    place = trailing_zeros(control.places)
    ring = _ring(control, place, trailing_zeros(_digits(control)[place]))
    address = words(ring)[NEXT]
    tick = words(address)[TICK]
    while place and words(address)[NEXT] != ring:
        address = words(address)[NEXT]
        tick = min(tick, words(address)[TICK])
    return tick


@inlined
def _bucket(control: Any, id: Any) -> Any:
    return words(control.buckets + 8 * np.int64(np.uint64(id) * _GOLDEN >> np.uint64(control.shift)))


@inlined
def _index(control: Any, address: Any) -> None:
    bucket = _bucket(control, words(address)[ID])
    words(address)[SAME_BUCKET], bucket[0] = bucket[0], address


@inlined
def _unindex(control: Any, id: Any) -> Any:
    """Take an id out of the hash table, and give the address of its row, or 0 if it is not pending."""
    link = _bucket(control, id)
    while link[0] and words(link[0])[ID] != id:
        link = words(link[0] + 8 * SAME_BUCKET)
    address = link[0]
    if address:
        link[0] = words(address)[SAME_BUCKET]
    return address


@inlined
def _release(control: Any, address: Any, place: Any, digit: Any) -> None:
    row = words(address)
    before, after = row[PREVIOUS], row[NEXT]
    words(before)[NEXT], words(after)[PREVIOUS] = after, before
    _note_if_empty(control, place, digit, before == after)
    row[ID], row[NEXT], control.free = -1, control.free, address
    control.live -= 1


@inlined
def _early_draw(control: Any, id: Any) -> Any:
    """Where a recent event has its inverted id, its first draw and the address of its row."""
    return words(control.lists + 8 * _EARLY + 24 * (id & _FIT_IN_CACHE - 1))


@inlined
def next_draw(control: Any) -> Any:
    """The current event's next uniform number. The first was made when the event was, if it is still there."""
    control.drawn += 1
    early = _early_draw(control, control.id)
    if control.drawn == 1 and early[0] == ~control.id:
        return np.int64(early[1]).view(np.float64)
    return draw(control.key, control.id, control.drawn)


@inlined
def insert(control: Any, id: Any, tick: Any, cause: Any, operation: Any) -> None:
    """Add an event whose id is the highest at its tick. There must be room for it."""
    address = control.free
    row = words(address)
    control.free = row[NEXT]
    row[ID], row[TICK], row[CAUSE], row[OPERATION] = id, tick, cause, operation
    _append(control, address)
    if control.indexed:
        _index(control, address)
    if control.live < _FIT_IN_CACHE // 2:
        # Each event waits for the draws of the one before. Made now, this draw overlaps with that wait.
        early = _early_draw(control, id)
        early[0], early[1], early[2] = ~id, np.float64(draw(control.key, id, 1)).view(np.int64), address
    control.live += 1


@inlined
def remove(control: Any, id: Any) -> bool:
    """Take an event out, and say whether it was pending."""
    early = _early_draw(control, id)
    if not control.indexed and early[0] == ~id:
        address = early[2] if words(early[2])[ID] == id else 0
    else:
        if not control.indexed:
            control.indexed = 1
            for row in range(control.rows, control.rows + 8 * ROW * control.capacity, 8 * ROW):
                if words(row)[ID] >= 0:
                    _index(control, row)
        address = _unindex(control, id)
    if address:
        place, digit = _list_of(control, words(address)[TICK])
        _release(control, address, place, digit)
    return bool(address)


@lean_kernel
def fill(controls: Any, events: Any) -> None:
    """Put events, as rows in (tick, id) order, into tables whose lists and buckets are zero."""
    control = controls[0]
    control.now, control.live, control.places, control.indexed, control.free = 0, 0, 0, 0, control.rows
    for k in range(64 * PLACES):
        ring = _ring(control, 0, k)
        words(ring)[NEXT] = words(ring)[PREVIOUS] = ring
    for address in range(control.rows, control.rows + 8 * ROW * control.capacity, 8 * ROW):
        words(address)[ID], words(address)[NEXT] = -1, address + 8 * ROW
    for k in range(len(events)):
        insert(control, events[k, ID], events[k, TICK], events[k, CAUSE], events[k, OPERATION])


@inlined
def _commit(control: Any) -> None:
    entry = words(control.audit + 32 * (control.committed & control.audit_mask))
    entry[ID], entry[TICK], entry[CAUSE], entry[OPERATION] = control.id, control.tick, control.cause, control.operation
    digest = control.digest
    for column in range(4):
        digest = (digest ^ digest >> np.uint64(29) ^ np.uint64(entry[column])) * _GOLDEN
    control.digest, control.running = digest, 0
    control.committed += 1


@lean_kernel
def run(controls: Any, handler: int, state: Any, through: int, steps: int) -> bool:
    """Run up to `steps` events, and say whether more are due. Stop early at a fault, or when rows run short."""
    control = controls[0]
    while control.live:
        address, place, digit = _first(control)
        row = words(address)
        id, tick, cause, operation = row[ID], row[TICK], row[CAUSE], row[OPERATION]
        if tick > through:
            break
        if steps == 0 or 4 * control.live > 3 * control.capacity:
            return True
        control.id, control.tick, control.cause, control.operation = id, tick, cause, operation
        control.now, control.drawn, control.running = tick, 0, 1
        if control.indexed:
            _unindex(control, id)
        _release(control, address, place, digit)
        _call(handler, state, CompiledEvent(id, tick, None if cause < 0 else cause, operation), control)
        if control.fault:
            return True
        _commit(control)
        steps -= 1
    return False
