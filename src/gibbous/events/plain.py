"""The engine of handlers in plain Python, and the `ctx` that they get."""

import zlib
from collections.abc import Callable, Mapping
from functools import cache
from heapq import heapify, heappop, heappush
from itertools import repeat
from numbers import Integral
from types import MappingProxyType
from typing import Any, NoReturn

import msgspec
from numba import njit

from gibbous.errors import InputError
from gibbous.events import values
from gibbous.events.engine import Books, Mark
from gibbous.events.event import LAST_TICK, Event, in_the_past, over_limit, unknown_id
from gibbous.events.job import Job, Limits
from gibbous.events.kernels.draws import INFINITY, Draws, draw, draw_exponential, name_key
from gibbous.events.values import CONSTANT_TYPES
from gibbous.runs.arguments import instance, whole

_MOST_STEPS = 4096
_IDLE = LAST_TICK + 1
_NEVER = _IDLE << 63
"""The last entry of every heap, which spares the loop a test for an empty one."""

_encode = msgspec.msgpack.Encoder(order="deterministic").encode


@cache
def _generators() -> list[Any]:
    """Two draws, compiled. They are called past Numba's dispatcher, which would double their cost."""
    return [njit(cache=True)(each).compile("float64(uint64, int64, int64)") for each in (draw, draw_exponential)]


class Stream(Draws):
    """Random numbers that depend on a key, a subject and how many were drawn before."""

    __slots__ = ("_drawn", "_exponential", "_id", "_key", "_uniform")

    def __init__(self, key: int, subject: int) -> None:
        self._uniform, self._exponential = _generators()
        self._key, self._id, self._drawn = key, subject, 0

    def random(self) -> float:
        self._drawn = number = self._drawn + 1
        generator = self._uniform
        return generator(self._key, self._id, number)  # type: ignore[no-any-return]

    def exponential(self, mean: float = 1.0) -> float:
        # The commonest draw gets a short cut to the same number.
        if not 0.0 <= mean < INFINITY:
            return super().exponential(mean)
        self._drawn = number = self._drawn + 1
        generator = self._exponential
        return mean * generator(self._key, self._id, number)  # type: ignore[no-any-return]


class Context(Stream):
    """A handler's way to emit and cancel events and to draw random numbers. It is good only while the handler runs.

    Attributes:
        params: The job's parameters.
        shot: The number of this shot.
    """

    __slots__ = (
        *("_cancelled", "_ceiling", "_created", "_fault", "_heap", "_limits", "_loose", "_tick", "_waiting"),
        *("params", "shot"),
    )

    def __init__(self, books: Books, job: Job, shot: int, limits: Limits) -> None:
        super().__init__(job.key(shot), -1)
        self.params: Mapping[str, Any] = MappingProxyType(values.detached(job.params, "params"))
        self.shot, self._limits, self._ceiling = shot, limits, 0
        self._created, self._cancelled, self._tick = books.created, books.cancelled, _IDLE
        self._fault: InputError | None = None
        self._waiting = {event.id: event for event in books.pending}
        # One integer orders the heap faster than a pair. Entries of cancelled events stay until they come up.
        self._heap = [event.tick << 63 | event.id for event in books.pending] + [_NEVER]
        # The operations that could change while they wait, by id.
        self._loose = {e.id: e.operation for e in books.pending if not values.is_constant(e.operation)}

    def emit(self, tick: int, operation: Any = None) -> int:
        """Schedule an event at this event's tick or later, and return its id. The operation is not copied."""
        id = self._created
        if type(tick) is not int or tick < self._tick or tick > LAST_TICK:
            tick = self._valid_tick(tick)
        if id >= self._ceiling:
            self._check_limits()
        if type(operation) not in CONSTANT_TYPES and not values.is_constant(operation):
            values.detached(operation, "operation")
            self._loose[id] = operation
        self._waiting[id] = Event(id, tick, self._id, operation)
        heappush(self._heap, tick << 63 | id)
        self._created = id + 1
        return id

    def cancel(self, event_id: int) -> bool:
        """Withdraw an event. Returns False if it has already run or been cancelled."""
        self._require_running()
        if not (_is_whole(event_id) and 0 <= event_id < self._created):
            self._fail(unknown_id(event_id, self._created))
        if self._waiting.pop(event_id, None) is None:
            return False
        self._loose.pop(event_id, None)
        self._cancelled += 1
        if len(self._heap) > 2 * len(self._waiting) + 64:
            self._heap[:] = [entry for entry in self._heap if entry & LAST_TICK in self._waiting or entry == _NEVER]
            heapify(self._heap)
        return True

    def stream(self, name: str, key: Any) -> Stream:
        """Random numbers that depend only on the seed, the shot, `name` and `key`. Each call starts them afresh.

        The key is a whole number, such as a customer's, or else text or a tuple.
        """
        offset = name_key(instance("a stream's name", name, str))
        if _is_whole(key) and -LAST_TICK - 1 <= key <= LAST_TICK:
            return Stream(self._key ^ offset, int(key))
        return Stream(self._key ^ offset ^ name_key(_key_text(key)), 0)

    def _valid_tick(self, tick: Any) -> int:
        self._require_running()
        if _is_whole(tick) and tick < self._tick:
            self._fail(in_the_past(tick, self._tick))
        return whole("the tick of an emitted event", tick, self._tick, LAST_TICK)

    def _check_limits(self) -> None:
        """Fail if one more event is too many. Otherwise note the id below which none can be."""
        limits = self._limits
        if self._created >= limits.max_events:
            self._fail(over_limit("max_events", limits.max_events))
        if len(self._waiting) >= limits.max_pending:
            self._fail(over_limit("max_pending", limits.max_pending))
        self._ceiling = min(limits.max_events, self._created + limits.max_pending - len(self._waiting))

    def _require_running(self) -> None:
        if self._tick == _IDLE:
            raise InputError("a ctx was used after its handler had returned; only a running handler may use it")

    def _fail(self, fault: InputError) -> NoReturn:
        """Raise a fault, and remember it in case the handler catches it."""
        self._fault = self._fault or fault
        raise fault


def _is_whole(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def _key_text(key: Any) -> str:
    if isinstance(key, tuple):
        return f"({','.join(map(_key_text, key))})"
    if not (_is_whole(key) or isinstance(key, str)):
        raise InputError(f"a stream's key is {key!r:.80}; it must be a whole number, text or a tuple of those")
    return ascii(str(key) if isinstance(key, str) else int(key))


def _as_bytes(events: list[Event]) -> bytes:
    """The encodings of some events, end to end."""
    try:
        header = 1 if len(events) < 16 else 3 if len(events) < 65536 else 5
        return _encode(events)[header:]
    except (TypeError, ValueError, OverflowError, RecursionError, AttributeError):
        if len(events) > 1:
            return b"".join(_as_bytes([event]) for event in events)
        return values.canonical(events[0], "an event")


class PlainEngine:
    """See `Engine`."""

    def __init__(self, handler: Callable[..., Any], books: Books, job: Job, shot: int, limits: Limits) -> None:
        self.state, self._handler, self._max_audit = books.state, handler, limits.max_audit
        self._ctx = Context(books, job, shot, limits)
        self.current: Event | None = None
        self._log, self._dropped = books.audit, books.committed - len(books.audit)
        self._digest = books.committed, books.digest  # How many events it covers, and its value.

    @property
    def committed(self) -> int:
        return self._dropped + len(self._log)

    @property
    def last_tick(self) -> int:
        return self._log[-1].tick if self._log else 0

    @property
    def mutable(self) -> Any:
        return self.state, *self._ctx._loose.values()

    def run(self, through: int, steps: int) -> bool:
        self._trim()
        ctx, handler, state, commit = self._ctx, self._handler, self.state, self._log.append
        heap, waiting, loose, take = ctx._heap, ctx._waiting, ctx._loose, ctx._waiting.pop
        end, entry = through + 1 << 63, None
        try:
            for _ in repeat(None, min(steps, _MOST_STEPS)):
                if (first := heappop(heap)) >= end:
                    heappush(heap, first)
                    break
                if (event := take(first & LAST_TICK, None)) is None:
                    continue
                entry = event
                ctx._id = event.id
                ctx._tick = event.tick
                ctx._drawn = 0
                if loose and event.id in loose:  # The audit gets the operation as it is now.
                    entry = Event(event.id, event.tick, event.cause, values.detached(loose.pop(event.id), "operation"))
                handler(state, event, ctx)
                if ctx._fault is not None:
                    raise ctx._fault
                commit(entry)
        except BaseException:
            self.current = None if self._log and self._log[-1] is entry else entry
            raise
        finally:
            ctx._tick = _IDLE
        self.digest()  # Now, while these events are in the processor's cache.
        while heap[0] < end and heap[0] & LAST_TICK not in waiting:
            heappop(heap)
        return heap[0] < end

    def _trim(self) -> None:
        """Forget old events. One more than the audit's is kept, because a rollback may commit an event on trial."""
        if (excess := len(self._log) - self._max_audit - 1) > self._max_audit // 32:
            self.digest()
            self._dropped += excess
            del self._log[:excess]

    def mark(self) -> Mark:
        ctx, committed, digest = self._ctx, self.committed, self.digest()
        heap, waiting, loose, counts = ctx._heap.copy(), ctx._waiting.copy(), ctx._loose.copy(), self.counts()

        def rewind() -> None:
            ctx._heap, ctx._waiting, ctx._loose = heap.copy(), waiting.copy(), loose.copy()
            (ctx._created, ctx._cancelled), ctx._fault, ctx._ceiling = counts, None, 0
            # Any audit that was trimmed since is not missed, as the replay writes a whole one.
            self._dropped = min(self._dropped, committed)
            del self._log[committed - self._dropped :]
            self._digest, self.current = (committed, digest), None

        return Mark(rewind, len(heap))

    def digest(self) -> int:
        covered, value = self._digest
        if covered < self.committed:
            self._digest = self.committed, zlib.crc32(_as_bytes(self._log[covered - self._dropped :]), value)
        return self._digest[1]

    def queued(self) -> Any:
        ctx = self._ctx
        constant = [event for event in ctx._waiting.values() if event.id not in ctx._loose]
        return self.counts(), sorted(e for e in ctx._heap if e & LAST_TICK in ctx._waiting), _as_bytes(constant)

    def pending(self) -> list[Event]:
        waiting = self._ctx._waiting
        return [waiting[id] for entry in sorted(self._ctx._heap)[:-1] if (id := entry & LAST_TICK) in waiting]

    def completed(self) -> list[Event]:
        return self._log[-self._max_audit :]

    def counts(self) -> tuple[int, int]:
        return self._ctx._created, self._ctx._cancelled
