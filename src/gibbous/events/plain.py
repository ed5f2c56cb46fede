"""The engine of handlers in plain Python, and the `ctx` that they get."""

import zlib
from collections.abc import Callable, Mapping
from functools import cache
from heapq import heappop, heappush
from itertools import repeat
from numbers import Integral
from types import MappingProxyType
from typing import Any, NoReturn

import msgspec
from numba import njit

from gibbous.errors import InputError
from gibbous.events import values
from gibbous.events.agenda import NEVER, Agenda
from gibbous.events.engine import Books, Mark
from gibbous.events.event import LAST_TICK, Event, in_the_past, over_limit, unknown_id
from gibbous.events.job import Job, Limits
from gibbous.events.kernels.draws import INFINITY, Draws, draw, draw_exponential, name_key
from gibbous.events.values import CONSTANT_TYPES
from gibbous.runs.arguments import instance, whole
from gibbous.runs.kernels.jit import cached

_MOST_STEPS = 4096
_encode = msgspec.msgpack.Encoder(enc_hook=lambda array: array.tolist(), order="deterministic").encode


@cache
def _generators() -> list[Any]:
    """Two draws, compiled. They are called past Numba's dispatcher, which would double their cost."""
    return [cached(njit(each)).compile("float64(uint64, int64, int64)") for each in (draw, draw_exponential)]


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
        "_agenda",
        "_cancelled",
        "_ceiling",
        "_created",
        "_fault",
        "_limits",
        "_loose",
        "_tick",
        "params",
        "shot",
    )

    def __init__(self, books: Books, job: Job, shot: int, limits: Limits) -> None:
        super().__init__(job.key(shot), -1)
        self.params: Mapping[str, Any] = MappingProxyType(values.detached(job.params, "params"))
        self.shot, self._limits, self._ceiling = shot, limits, 0
        self._created, self._cancelled, self._tick = books.created, books.cancelled, NEVER
        self._fault: InputError | None = None
        self._agenda = Agenda(books.pending)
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
        agenda, event = self._agenda, Event(id, tick, self._id, operation)
        if agenda.slots.setdefault(tick, event) is event:
            heappush(agenda.heap, tick)
        else:
            agenda.join(event)
        if agenda.index is not None:
            agenda.index[id] = tick
        self._created = id + 1
        return id

    def cancel(self, event_id: int) -> bool:
        """Withdraw an event. Returns False if it has already run or been cancelled."""
        self._require_running()
        if not (_is_whole(event_id) and 0 <= event_id < self._created):
            self._fail(unknown_id(event_id, self._created))
        if not self._agenda.remove(event_id):
            return False
        self._loose.pop(event_id, None)
        self._cancelled += 1
        return True

    def next_tick(self) -> int:
        """The tick of the earliest pending event, or 2⁶³ − 1 if there is none."""
        self._require_running()
        return min(self._agenda.next_tick(), LAST_TICK)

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
        if len(self._agenda) >= limits.max_pending:
            self._fail(over_limit("max_pending", limits.max_pending))
        self._ceiling = min(limits.max_events, self._created + limits.max_pending - len(self._agenda))

    def _require_running(self) -> None:
        if self._tick == NEVER:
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
        self.params = dict(self._ctx.params)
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
        return self.state, self.params, *self._ctx._loose.values()

    def run(self, through: int, steps: int) -> bool:
        self._trim()
        ctx, handler, state, commit = self._ctx, self._handler, self.state, self._log.append
        agenda, loose, entry = ctx._agenda, ctx._loose, None
        heap, take = agenda.heap, agenda.slots.pop
        try:
            for _ in repeat(None, min(steps, _MOST_STEPS)):
                if (tick := heappop(heap)) > through:
                    heappush(heap, tick)
                    break
                if type(event := take(tick, None)) is not Event:
                    if event is None:
                        continue
                    event = agenda.lead(event)
                if agenda.index is not None:
                    del agenda.index[event.id]
                entry = event
                ctx._id = event.id
                ctx._tick = tick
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
            ctx._tick = NEVER
        self.digest()  # Now, while these events are in the processor's cache.
        return agenda.next_tick() <= through

    def _trim(self) -> None:
        """Forget old events. One more than the audit's is kept, because a rollback may commit an event on trial."""
        if (excess := len(self._log) - self._max_audit - 1) > self._max_audit // 32:
            self.digest()
            self._dropped += excess
            del self._log[:excess]

    def mark(self) -> Mark:
        ctx, committed, digest = self._ctx, self.committed, self.digest()
        agenda, loose, counts = ctx._agenda.copy(), ctx._loose.copy(), self.counts()

        def rewind() -> None:
            ctx._agenda, ctx._loose = agenda.copy(), loose.copy()
            (ctx._created, ctx._cancelled), ctx._fault, ctx._ceiling = counts, None, 0
            # Any audit that was trimmed since is not missed, as the replay writes a whole one.
            self._dropped = min(self._dropped, committed)
            del self._log[committed - self._dropped :]
            self._digest, self.current = (committed, digest), None

        return Mark(rewind, len(agenda))

    def digest(self) -> int:
        covered, value = self._digest
        if covered < self.committed:
            self._digest = self.committed, zlib.crc32(_as_bytes(self._log[covered - self._dropped :]), value)
        return self._digest[1]

    def queued(self) -> Any:
        pending, loose = self.pending(), self._ctx._loose
        return self.counts(), _as_bytes([Event(e.id, e.tick, e.cause, None) if e.id in loose else e for e in pending])

    def pending(self) -> list[Event]:
        return self._ctx._agenda.events()

    def completed(self) -> list[Event]:
        return self._log[-self._max_audit :]

    def counts(self) -> tuple[int, int]:
        return self._ctx._created, self._ctx._cancelled
