"""The pending events of a compiled machine, and the loop that runs them.

A heap with four children to a node orders (tick, id) pairs, and a hash table holds the events by id. Cancelling takes
an event out of the table alone, and its pair is dropped when it comes up. All of it is reached through addresses in one
`CONTROL` record, so that a handler's context is a single pointer and nothing counts references.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gibbous.events.event import LAST_TICK
from gibbous.runs.kernels.jit import inlined, lean_kernel

_FIELDS = (
    "id tick cause operation drawn running fault culprit shot "  # The current event, and what it did wrong.
    "created committed cancelled max_events max_pending "
    "live capacity free shift heap_size heap rows buckets audit audit_mask"
)
CONTROL = np.dtype([("key", np.uint64), ("digest", np.uint64), *((name, np.int64) for name in _FIELDS.split())])

ID, TICK, CAUSE, OPERATION, NEXT, ROW = range(6)
"""The columns of an event's row in the table, and their number. The audit has the first four."""

SLACK = 32
"""The heap holds at most this many pairs beyond two for each pending event."""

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
def _before(tick: Any, id: Any, other_tick: Any, other_id: Any) -> Any:
    return tick - np.int64(id < other_id) < other_tick


@inlined
def _rise(heap: Any, hole: Any, tick: Any, id: Any) -> None:
    """Put a pair into the heap at `hole` or above. Places count words, two to a pair."""
    while hole:
        parent = (hole - 2) >> 3 << 1
        if not _before(tick, id, heap[parent], heap[parent + 1]):
            break
        heap[hole], heap[hole + 1], hole = heap[parent], heap[parent + 1], parent
    heap[hole], heap[hole + 1] = tick, id


@inlined
def _drop_first(control: Any) -> None:
    heap, end = words(control.heap), 2 * control.heap_size - 2
    tick, id = heap[end], heap[end + 1]
    heap[end] = heap[end + 1] = LAST_TICK  # Unused places lose every comparison.
    control.heap_size -= 1
    # The hole sinks to a leaf without a branch that could be mispredicted, and the last pair rises from there.
    hole, child = 0, 2
    while child < end:
        a = child + 2 * _before(heap[child + 2], heap[child + 3], heap[child], heap[child + 1])
        b = child + 4 + 2 * _before(heap[child + 6], heap[child + 7], heap[child + 4], heap[child + 5])
        least = a + ((b - a) & -np.int64(_before(heap[b], heap[b + 1], heap[a], heap[a + 1])))
        heap[hole], heap[hole + 1] = heap[least], heap[least + 1]
        hole, child = least, 4 * least + 2
    if end:
        _rise(heap, hole, tick, id)


@inlined
def _bucket(control: Any, id: Any) -> Any:
    return words(control.buckets + 8 * np.int64(np.uint64(id) * _GOLDEN >> np.uint64(control.shift)))


@inlined
def _link(control: Any, id: Any) -> Any:
    """The word that holds the address of a pending event's row, or holds 0 if there is no such event."""
    link = _bucket(control, id)
    while link[0] and words(link[0])[ID] != id:
        link = words(link[0] + 8 * NEXT)
    return link


@inlined
def _release(control: Any, link: Any) -> None:
    address = link[0]
    row = words(address)
    link[0], row[ID], row[NEXT] = row[NEXT], -1, control.free
    control.free = address
    control.live -= 1


@inlined
def insert(control: Any, id: Any, tick: Any, cause: Any, operation: Any) -> None:
    """Add an event. There must be room for it."""
    address, bucket = control.free, _bucket(control, id)
    row = words(address)
    control.free = row[NEXT]
    row[ID], row[TICK], row[CAUSE], row[OPERATION], row[NEXT] = id, tick, cause, operation, bucket[0]
    bucket[0] = address
    _rise(words(control.heap), 2 * control.heap_size, tick, id)
    control.heap_size += 1
    control.live += 1


@inlined
def remove(control: Any, id: Any) -> bool:
    """Take an event out, and say whether it was pending."""
    link = _link(control, id)
    if not link[0]:
        return False
    _release(control, link)
    if control.heap_size > 2 * control.live + SLACK:
        heap, kept = words(control.heap), 0
        for place in range(0, 2 * control.heap_size, 2):
            tick, other = heap[place], heap[place + 1]
            heap[place] = heap[place + 1] = LAST_TICK
            if _link(control, other)[0]:
                _rise(heap, 2 * kept, tick, other)
                kept += 1
        control.heap_size = kept
    return True


@lean_kernel
def fill(controls: Any, events: Any) -> None:
    """Put events, as rows, into empty tables."""
    control = controls[0]
    control.live, control.heap_size, control.free = 0, 0, control.rows
    for k in range(control.capacity):
        row = words(control.rows + 8 * ROW * k)
        row[ID], row[NEXT] = -1, control.rows + 8 * ROW * (k + 1)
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
    """Run up to `steps` events, and say whether more are due. Stop early at a fault, or once the table is half full."""
    control = controls[0]
    heap = words(control.heap)
    while control.heap_size and heap[0] <= through:
        link = _link(control, heap[1])
        if not link[0]:
            _drop_first(control)
            continue
        if steps == 0 or 2 * control.live > control.capacity:
            return True
        row = words(link[0])
        id, tick, cause, operation = row[ID], row[TICK], row[CAUSE], row[OPERATION]
        control.id, control.tick, control.cause, control.operation = id, tick, cause, operation
        control.drawn, control.running = 0, 1
        _release(control, link)
        _drop_first(control)
        _call(handler, state, CompiledEvent(id, tick, None if cause < 0 else cause, operation), control)
        if control.fault:
            return True
        _commit(control)
        steps -= 1
    return False
