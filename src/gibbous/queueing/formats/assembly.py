"""Gather the requests of several files, piece by piece, into one log."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from gibbous.errors import InputError
from gibbous.queueing.formats.classes import Grouping, classes_of
from gibbous.queueing.formats.source import Source
from gibbous.queueing.formats.values import Requests
from gibbous.queueing.log import LATEST_S, Codes, Floats, Log, Mask, resolution, stamp_resolution

ONE_CLOCK = ("jmeter", "gatling", "haproxy")
EITHER_STAMP = ("jmeter", "librede", "line", "table")


@dataclass
class Assembly:
    """Names become numbers as each piece arrives, so that no text is kept."""

    group: Grouping
    formats: dict[str, None] = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)
    classes: dict[str, int] = field(default_factory=dict)
    users: dict[str, int] = field(default_factory=dict)
    parts: list[tuple[Codes, Floats, Floats, Codes, Mask]] = field(default_factory=list)
    other_stamps: set[str] = field(default_factory=set)
    steps_s: tuple[float, float] = (0.0, 0.0)
    left_out: Counter[str] = field(default_factory=Counter)

    def add(self, source: Source, format: str, pieces: Iterable[Requests]) -> None:
        """Take in one file."""
        self.formats[format], first, stamp = None, len(self.parts), source.options.stamp
        self.sources.append(source)
        for piece in pieces:
            frame, stamp = piece.frame, source.options.stamp or piece.stamp
            self.left_out.update(piece.skipped)
            classes = _numbered(frame["name"], self.classes, lambda names: classes_of(names, self.group))
            users = _numbered(frame["user"], self.users, lambda ids: ids.str.strip_chars())
            stamp_s, response_s, failed = (frame[name].to_numpy() for name in ("stamp_s", "response_s", "failed"))
            if (
                format == "jmeter"
                and source.options.stamp is None
                and len(self.parts) == first
                and _ends(users, stamp_s, response_s)
            ):
                source.note(
                    "the stamps mark the end of each request, since a thread's requests would overlap otherwise"
                )
                source.options = replace(source.options, stamp="end")
                stamp = "end"
            self.parts.append((classes, stamp_s - response_s if stamp == "end" else stamp_s, response_s, users, failed))
        if format in EITHER_STAMP or source.options.stamp:
            self.other_stamps.add("start" if stamp == "end" else "end")
        for _, arrival_s, response_s, _, _ in [part for part in self.parts[first : first + 1] if len(part[0]) > 20]:
            steps = stamp_resolution(arrival_s, response_s), resolution(response_s)
            self.steps_s = max(self.steps_s[0], steps[0]), max(self.steps_s[1], steps[1])

    def log(self) -> Log:
        empty = np.zeros(0, np.int32), np.zeros(0), np.zeros(0), np.zeros(0, np.int32), np.zeros(0, bool)
        index, arrival_s, response_s, users, failed = map(np.concatenate, zip(empty, *self.parts, strict=True))
        self.parts.clear()
        if max(arrival_s.max(initial=0), -arrival_s.min(initial=0), response_s.max(initial=0)) > LATEST_S:
            raise InputError(f"a time or a duration passes {LATEST_S:g} s; check --unit and --stamp-unit")
        names = sorted(self.classes)
        index = np.argsort([self.classes[name] for name in names]).astype(np.int32)[index]
        throughput: Counter[Hashable] = Counter()
        for name, rate in (item for source in self.sources for item in source.throughput.items()):
            throughput.update({classes_of(pl.Series([name]), self.group)[0]: rate})
        steps = self.steps_s if any(self.steps_s) else (stamp_resolution(arrival_s, response_s), resolution(response_s))
        alone = len(self.sources) == 1
        return Log(
            tuple(names),
            index,
            arrival_s,
            response_s,
            users if (users >= 0).all() and len(users) else None,
            failed if failed.any() else None,
            *steps,
            one_clock=all(format in ONE_CLOCK for format in self.formats) and steps[0] == steps[1],
            other_stamps=tuple(sorted(self.other_stamps)),
            throughput=dict(throughput) if alone else {},
            window_s=self.sources[0].window_s if alone else None,
            format=", ".join(self.formats),
            notes=tuple(dict.fromkeys(note for source in self.sources for note in source.notes)),
            left_out=dict(+self.left_out),
        )


def _numbered(names: pl.Series, known: dict[str, int], tidy: Callable[[pl.Series], pl.Series]) -> Codes:
    """A number for each name, which is added to `known` if it is new; −1 where `tidy` leaves none."""
    codes = names.cast(pl.Categorical).to_physical().cast(pl.Int32).fill_null(-1).to_numpy() + 1
    places = np.full(codes.max(initial=0) + 1, -1)
    places[codes] = np.arange(len(codes))
    numbers = np.zeros(len(places), np.int32)
    distinct = tidy(names.gather(places[places >= 0]))
    numbers[places >= 0] = [known.setdefault(name, len(known)) if name else -1 for name in distinct]
    numbered: Codes = numbers[codes]
    return numbered


def _ends(users: Codes, stamp_s: Floats, response_s: Floats) -> bool:
    """Whether stamps must mark ends, because a thread sends one request at a time."""
    order = np.lexsort((stamp_s[:50_000], users[:50_000]))
    same = (np.diff(users[order]) == 0) & (users[order][1:] >= 0)
    gaps, durations = np.diff(stamp_s[order]) + 0.0025, response_s[order]
    as_starts, as_ends = (same & (gaps < durations[:-1])).sum(), (same & (gaps < durations[1:])).sum()
    return bool(as_starts >= 10 + 50 * as_ends)
