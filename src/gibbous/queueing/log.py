"""A request log: the class, arrival and duration of each request."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gibbous.errors import InputError
from gibbous.runs import arguments
from gibbous.text import counted

Floats = NDArray[np.float64]
Codes = NDArray[np.int32]
Mask = NDArray[np.bool_]

UNREACHED = "that never reached the server"

_CLOCKS_S = (3600.0, 60.0, 10.0, 1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6)
LATEST_S = 1e11


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Requests to one station. Make one with `read` or `from_arrays`.

    Attributes:
        classes: The names of the classes.
        class_index, arrival_s, response_s: For each request, its place in `classes`, its start and its duration.
        user_index: A number for each request's user or thread, if the log names them.
        failed: Which requests reached the server and failed, if any did.
        stamp_resolution_s, duration_resolution_s: The steps in which the two were written; 0 where none shows.
        one_clock: Whether a duration is the difference of two stamps, so that its rounding has no bias.
        other_stamps: What the stamps may mark, if they were misread: the "end", the "start", or neither.
        throughput: Requests a second by class, where the input records that.
        window_s: The times between which the log holds every class, if it does not throughout.
        notes: What the reader assumed.
        left_out: How many rows the reader passed over, by the reason.
    """

    classes: tuple[Hashable, ...]
    class_index: Codes
    arrival_s: Floats
    response_s: Floats
    user_index: Codes | None = None
    failed: Mask | None = None
    stamp_resolution_s: float = 0.0
    duration_resolution_s: float = 0.0
    one_clock: bool = False
    other_stamps: tuple[str, ...] = ("end", "start")
    throughput: Mapping[Hashable, float] = field(default_factory=dict)
    window_s: tuple[float, float] | None = None
    format: str = "arrays"
    notes: tuple[str, ...] = ()
    left_out: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for array in (self.class_index, self.arrival_s, self.response_s, self.user_index, self.failed):
            if array is not None:
                array.flags.writeable = False

    @classmethod
    def from_arrays(
        cls,
        classes: ArrayLike,
        arrival_s: ArrayLike,
        response_s: ArrayLike,
        *,
        users: ArrayLike | None = None,
        failed: ArrayLike | None = None,
        throughput: Mapping[Hashable, float] | None = None,
        resolution_s: float | None = None,
    ) -> "Log":
        """Make a log from one entry a request, in any order.

        Args:
            classes: Each request's class, as a name or a number.
            arrival_s, response_s: When it started, from any origin, and how long it took.
            users: The id of its user or thread.
            failed: Whether it failed.
            throughput: Requests a second by class, where they were recorded.
            resolution_s: The step of the stamps. It is found from them if left out.

        >>> Log.from_arrays(["a", "b", "a"], [0.0, 0.25, 2.0], [1.0, 0.5, 0.125])
        Log(3 requests of 2 classes)
        """
        arrivals, responses = _times("arrival_s", arrival_s, -LATEST_S), _times("response_s", response_s, 0.0)
        names, index = _coded("classes", classes)
        ids = None if users is None else _coded("users", users)[1]
        flags = None if failed is None else np.array(failed)
        if flags is not None and (flags.ndim != 1 or not np.isin(flags, (0, 1)).all()):
            raise InputError("failed must hold True or False for each request")
        given: dict[str, Any] = {"classes": index, "response_s": responses, "users": ids, "failed": flags}
        for name, array in given.items():
            if array is not None and len(array) != len(arrivals):
                raise InputError(f"{name} has {len(array):,} entries and arrival_s {len(arrivals):,}; they must match")
        if unknown := [name for name in throughput or {} if name not in names]:
            raise InputError(f"throughput names {unknown[0]!r}, which is no class of the log")
        rates = {name: arguments.amount(f"the throughput of {name!r}", x) for name, x in (throughput or {}).items()}
        if resolution_s is None:
            resolution_s = stamp_resolution(arrivals, responses)
        steps = arguments.amount("resolution_s", resolution_s, zero=True), resolution(responses)
        flags = None if flags is None else flags.astype(bool)
        return cls(names, index, arrivals, responses, ids, flags, *steps, throughput=rates)

    def __len__(self) -> int:
        return len(self.arrival_s)

    def __repr__(self) -> str:
        return f"Log({counted(len(self), 'request')} of {counted(len(self.classes), 'class')})"


def resolution(times: Floats) -> float:
    """The largest usual step of a clock that divides all the differences between `times`, or 0."""
    if len(times) == 0:
        return 0.0
    some = times[:: 1 + len(times) // 500]
    rounding = 2 * np.spacing(np.abs(some).max())
    steps = np.array([step for step in _CLOCKS_S if step > 8 * rounding])[:, None]
    ticks = (some - (some[0] if np.ptp(some) > rounding else 0.0)) / steps
    fits = (np.abs(ticks - np.rint(ticks)) <= 1e-6 + rounding / steps).all(axis=1) & np.rint(ticks).any(axis=1)
    return float(steps[fits].max(initial=0.0))


def stamp_resolution(arrival_s: Floats, response_s: Floats) -> float:
    """The step of the stamps, whether they marked the start or the end."""
    stride = 1 + len(arrival_s) // 500
    step = max(resolution(arrival_s[::stride]), resolution(arrival_s[::stride] + response_s[::stride]))
    # Arrivals that keep a timetable lie on a grid too, but never share a stamp.
    gaps = np.diff(np.sort(arrival_s)) if step else arrival_s[:0]
    return 0.0 if len(gaps) > 1 and np.ptp(gaps) < 1e-3 * min(step, gaps[0]) else step


def _times(name: str, values: ArrayLike, least: float) -> Floats:
    try:
        given = np.asarray(values)
        if given.dtype.kind in "mM":
            given = (given - np.zeros((), given.dtype if given.dtype.kind == "M" else "m8[s]")) / np.timedelta64(1, "s")
        times = np.array(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers of seconds ({error})") from None
    if times.ndim != 1:
        raise InputError(f"{name} has shape {times.shape}; it must have one entry a request")
    if (bad := ~((times >= least) & (times <= LATEST_S))).any():
        k = bad.argmax()
        raise InputError(f"{name}[{k}] is {times[k]}; it must be a number of seconds from {least:g} to {LATEST_S:g}")
    return times


def _coded(name: str, values: Any) -> tuple[tuple[Hashable, ...], Codes]:
    """The distinct labels, sorted where they can be, and each entry's place among them."""
    if isinstance(values, str) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) != 1:
        raise InputError(f"{name} must have one entry a request")
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu":
        numbers = np.unique(values)
        return tuple(numbers.tolist()), np.searchsorted(numbers, values).astype(np.int32)
    items = values.tolist() if hasattr(values, "tolist") else list(values)
    try:
        labels = sorted(set(items), key=lambda label: (0, label) if isinstance(label, int | float) else (1, str(label)))
    except TypeError as error:
        raise InputError(f"{name} must hold names or numbers ({error})") from None
    if any(label is None or label != label for label in labels):
        raise InputError(f"{name} has a missing entry; every request needs one")
    places = {label: k for k, label in enumerate(labels)}
    plain = tuple(label.item() if isinstance(label, np.generic) else label for label in labels)
    return plain, np.fromiter(map(places.__getitem__, items), np.int32, len(items))
