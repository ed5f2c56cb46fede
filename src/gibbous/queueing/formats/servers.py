"""The access logs of nginx, Apache, HAProxy and AWS's application load balancer."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import polars as pl

from gibbous.errors import InputError
from gibbous.queueing.formats import table, values
from gibbous.queueing.formats.delimited import key
from gibbous.queueing.formats.source import Rows, Source
from gibbous.queueing.formats.values import UNREADABLE, Requests
from gibbous.queueing.log import Floats

HAPROXY = (
    r"\[(?<time>\d\d/\w{3}/\d{4}:[\d:.]+)\] \S+ (?<server>\S+) (?<sending>-?\d+)/-?\d+/(?<connecting>-?\d+)/"
    r'(?<answering>-?\d+)/(?<total>\+?\d+) (?<status>-?\d+) [^"]*(?:"[^"]*"[^"]*)*?"(?<request>[^"]*)"?$'
)
ALB = (
    r"^(?:https?|h2|grpcs|wss?) (?<time>\S+Z) \S+ \S+ (?<server>\S+) \S+ (?<target>[-\d.]+) (?<response>[-\d.]+) "
    r'(?<status>\S+) \S+ \d+ \d+ "(?<request>[^"]*)"'
)
COMBINED = r'^\S+ .*?\[(?<time>\d\d/\w{3}/\d{4}:[^\]]+)\] "(?<request>(?:[^"\\]|\\.)*)" (?<status>\d{3}) \S+'
_QUOTED = r'(?: "(?:[^"\\]|\\.)*")*'
NGINX_TAIL = _QUOTED + r' (?:rt=|request_time[=:])?"?(?<duration>\d+\.\d{3})\b'
_APACHE_TAIL = _QUOTED + r" (?<duration>\d+)\b"

# For each of our columns, the variables that give it, best first.
_NGINX = {
    "time": ("msec", "time_iso8601", "time_local", "time", "timestamp", "ts"),
    "duration": ("request_time",),
    "path": ("request_uri", "uri", "document_uri", "path", "url"),
    "request": ("request",),
    "method": ("request_method", "method"),
    "status": ("status", "status_code"),
}
_APACHE = {
    "time": (*(f"{{{end}{unit}}}t" for unit in ("usec", "msec") for end in ("", "begin:", "end:")), "t"),
    "duration": ("D", "{us}T", "{ms}T", "T", "{s}T"),
    "fraction": tuple(f"{{{end}{unit}_frac}}t" for unit in ("usec", "msec") for end in ("", "begin:", "end:")),
    "path": ("U",),
    "request": ("r",),
    "method": ("m",),
    "status": ("s",),
}
_APACHE_UNITS = {"D": "us", "{us}T": "us", "{ms}T": "ms", "T": "s", "{s}T": "s"}


def read_nginx(source: Source) -> Iterator[Requests]:
    """nginx stamps a line as it writes it, which is at the end, and $request_time is in seconds."""
    batches: Iterator[tuple[Rows, int]]
    if source.head.lstrip().startswith(b"{"):
        keys = {key(name): name for name in table.json_keys(source)}
        if "requesttime" not in keys:
            yield from _json_table(source, "end")
            return
        names = _chosen(_NGINX, lambda name: key(name) in keys)
        batches = (
            (rows, 0) for rows in table.json_rows(source, {role: keys[key(name)] for role, name in names.items()})
        )
    elif text := source.options.format_string:
        text = "".join(re.findall(r"'([^']*)'", text)) if re.match(r"\s*(log_format |')", text) else text
        parts = re.split(r"\$\{?(\w+)\}?", text)
        batches = _matching(source, _pattern(parts, _chosen(_NGINX, parts[1::2].__contains__)), "in the format given")
    else:
        source.note("the first number after the combined format is taken for nginx's $request_time")
        batches = _guessed(source, COMBINED + NGINX_TAIL)
    for rows, unread in batches:
        yield _served(rows, "end", source.options.unit or "s", unread)


def read_apache(source: Source) -> Iterator[Requests]:
    """Apache's %t is the start, unless it is written %{end:...}t."""
    unit, stamp = source.options.unit, "start"
    if source.head.lstrip().startswith(b"{"):
        yield from _json_table(source, "start")
        return
    if text := source.options.format_string:
        quoted = re.fullmatch(r'\s*LogFormat\s+"(.*)"(\s+\S+)?\s*', text)
        parts = re.split(
            r"%[<>]?!?[\d,]*((?:\{[^}]*\})?[a-zA-Z])",
            (quoted[1] if quoted else text).replace('\\"', '"').replace("\\t", "\t"),
        )
        clocks = tuple(name for name in parts[1::2] if name.endswith("}t") and "_frac" not in name)
        names = _chosen(_APACHE | {"time": _APACHE["time"] + clocks}, parts[1::2].__contains__)
        unit, stamp = _APACHE_UNITS[names["duration"]], "end" if "{end:" in names["time"] else "start"
        batches = _matching(source, _pattern(parts, names), "in the format given")
    else:
        batches = _guessed(source, COMBINED + _APACHE_TAIL if unit else "")
    for rows, unread in batches:
        yield _served(rows, stamp, unit, unread)


def read_haproxy(source: Source) -> Iterator[Requests]:
    """The date is the start. The first timer is the client's time to send, which is no part of the stay."""
    for rows, unread in _matching(source, HAPROXY, "a line of HAProxy's option httplog"):
        rows.cells("total").refuse(rows["total"].str.starts_with("+").to_numpy(), "the time {} is cut short by logasap")
        aborted = (rows["sending"] == "-1") | (rows["connecting"] == "-1") | (rows["answering"] == "-1")
        rows, skipped = values.without(rows, {"aborted, or answered by the proxy itself": aborted})
        sending, total = values.durations(rows, "sending", "ms"), values.durations(rows, "total", "ms")
        times = values.stamps(rows, "time") + sending, (total - sending).clip(0)
        yield _proxied(source, rows, *times, "start", skipped | {UNREADABLE: unread})


def read_alb(source: Source) -> Iterator[Requests]:
    """The time is when the balancer answered. The stay is the target's own time, which ended a little before."""
    for rows, unread in _matching(source, ALB, "a line of an application load balancer's log"):
        failed = rows["target"].str.starts_with("-") | rows["response"].str.starts_with("-")
        rows, skipped = values.without(rows, {"that got no answer from a target": failed})
        times = (
            values.stamps(rows, "time") - values.durations(rows, "response", "s"),
            values.durations(rows, "target", "s"),
        )
        yield _proxied(source, rows, *times, "end", skipped | {UNREADABLE: unread})


def _proxied(
    source: Source, rows: Rows, stamp_s: Floats, response_s: Floats, stamp: str, skipped: dict[str, int]
) -> Requests:
    if service := source.options.service:
        kept = (rows["server"] == service) | rows["server"].str.starts_with(f"{service}/")
        skipped["for other servers"] = int((~kept).sum())
        rows, stamp_s, response_s = rows.where(kept), stamp_s[kept.to_numpy()], response_s[kept.to_numpy()]
    if rows["server"].n_unique() > 1:
        some = rows["server"].min()
        source.note(f"the requests went to several servers, which count as one station; --service {some!s} picks one")
    failed = values.bad_status(rows["status"])
    return values.requests(values.named(rows["request"]), stamp_s, response_s, stamp, failed=failed, skipped=skipped)


def _json_table(source: Source, stamp: str) -> Iterator[Requests]:
    """JSON with the operator's own keys, which must state the duration's unit."""
    source.options = replace(source.options, stamp=source.options.stamp or stamp)
    yield from table.read_table(source)


def _chosen(variables: dict[str, tuple[str, ...]], present: Callable[[str], bool]) -> dict[str, str]:
    names = {role: found[0] for role, choices in variables.items() if (found := list(filter(present, choices)))}
    for role in ("time", "duration"):
        if role not in names:
            wanted = f"${variables[role][0]}" if variables is _NGINX else f"%{variables[role][0]}"
            raise InputError(f"the log's format has no {role}; add {wanted} to it")
    return names


def _pattern(parts: list[str], names: dict[str, str]) -> str:
    """A regular expression for literal text and variables in turn, with a group for the first of each that we want."""
    roles, pattern = {name: role for role, name in names.items()}, "^"
    for k, part in enumerate(parts):
        if k % 2 == 0:
            pattern += re.sub(
                r"[^\w\s<>]", r"\\\g<0>", part.lstrip() if k == 0 else part.rstrip() if k == len(parts) - 1 else part
            )
            continue
        role = roles.pop(part, None)
        shape = _SHAPES.get(part) or (_SHAPES[role] if role in ("duration", "fraction") else r'(?:[^"\\]|\\.)*?')
        pattern += f"(?<{role}>{shape})" if role else shape
    return pattern + "$"


_SHAPES = {
    "t": r"\[[^\]]+\]",
    "time_local": r"\S+ [-+]\d{4}",
    "duration": r"[\d.]+",
    "fraction": r"\d+",
    "msec": r"[\d.]+",
    "status": r"\d+",
    "s": r"\d+",
}


def _matching(source: Source, pattern: str, what: str) -> Iterator[tuple[Rows, int]]:
    return (lines.matching(pattern, what) for lines in source.lines())


def _guessed(source: Source, pattern: str) -> Iterator[tuple[Rows, int]]:
    if not pattern or not pl.Series(source.first_lines).str.contains(pattern).any():
        raise InputError(
            "this access log does not say which field is the duration, or its unit; give the server's own format "
            "string as --format, such as '%h %l %u %t \"%r\" %>s %b %D', which must hold %D or $request_time"
        )
    return _matching(source, pattern, "in the combined format with a duration after it")


def _served(rows: Rows, stamp: str, unit: str | None, unread: int) -> Requests:
    stamp_s = values.stamps(rows, "time", otherwise="s")
    if "fraction" in rows:
        stamp_s = stamp_s // 1 + ("0." + rows["fraction"]).cast(float).to_numpy()
    name = (
        values.named(rows["request"])
        if "request" in rows
        else values.with_method(rows["method"], rows["path"].fill_null("all"))
    )
    response_s, failed = values.durations(rows, "duration", unit), values.bad_status(rows["status"])
    return values.requests(name, stamp_s, response_s, stamp, failed=failed, skipped={UNREADABLE: unread})
