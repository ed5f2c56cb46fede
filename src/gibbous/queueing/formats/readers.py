"""The reader of each format, and which one a file needs."""

import re
from collections.abc import Iterator

import polars as pl

from gibbous.errors import InputError
from gibbous.queueing.formats import delimited, load_testers, otlp, research, servers, table
from gibbous.queueing.formats.delimited import key
from gibbous.queueing.formats.source import Source
from gibbous.queueing.formats.values import Requests

READERS = {
    "jmeter": load_testers.read_jmeter,
    "k6": load_testers.read_k6,
    "gatling": load_testers.read_gatling,
    "vegeta": load_testers.read_vegeta,
    "nginx": servers.read_nginx,
    "apache": servers.read_apache,
    "haproxy": servers.read_haproxy,
    "alb": servers.read_alb,
    "otlp": otlp.read_otlp,
    "librede": research.read_librede,
    "line": research.read_line,
    "table": table.read_table,
}
_TAKEN_BY = {
    "columns": ("table", "nginx", "apache"),
    "unit": ("table", "nginx", "apache", "jmeter", "librede"),
    "stamp_unit": ("table", "nginx", "apache", "jmeter", "librede", "k6"),
    "service": ("otlp", "haproxy", "alb"),
}


def requests_of(source: Source, format: str | None) -> tuple[str, Iterator[Requests]]:
    """The file's format and its requests."""
    _refuse_summaries(source)
    format = format or _recognise(source)
    for option, formats in _TAKEN_BY.items():
        if getattr(source.options, option) and format not in formats:
            raise InputError(f"{option} does not apply to a log in the format {format}")
    return format, READERS[format](source)


def _refuse_summaries(source: Source) -> None:
    """Name the files that people bring but that hold no requests to read."""
    head = source.head.lstrip()
    if not head:
        raise InputError("the file is empty")
    if head.startswith((b"<?xml", b"<testResults")):
        raise InputError("JMeter's XML is not read; set jmeter.save.saveservice.output_format=csv")
    if head.startswith(b"\0\0\0\0") and head[5:7] == b"3.":
        raise InputError(
            "this is Gatling's binary log; only its text log is read, so convert it to a table of requests"
        )
    if head.startswith((b"PAR1", b"MATLAB")):
        return
    if not head.startswith(b"{") and re.search(rb'(?m)^[\s\[]*\{\s*"', head[:2000]):
        raise InputError("JSON is read as one object a line; remove the brackets or the text around the objects")
    totals = {"requestcount", "totalrequestcount", "samples"}
    if delimited.find(source, lambda cells: totals & set(map(key, cells)) and any("average" in key(c) for c in cells)):
        raise InputError(
            "this file holds only aggregates, and demands need a row for each request; export each request's name, "
            "start time and response time (in Locust, from a listener on events.request; in JMeter, with -l FILE)"
        )


def _recognise(source: Source) -> str:
    head = source.head.lstrip()
    if head.startswith((b"PAR1", b"MATLAB")):
        return "table" if head.startswith(b"PAR1") else "line"
    if head.startswith(b"{"):
        if b'"resourceSpans"' in head:
            return "otlp"
        keys = set(map(key, table.json_keys(source)))
        return "k6" if {"metric", "type", "data"} <= keys else "nginx" if "requesttime" in keys else "table"
    if source.options.columns:
        return "table"
    layouts = {"jmeter": load_testers.jmeter_layout, "k6": load_testers.k6_layout, "vegeta": load_testers.vegeta_layout}
    if name := next((name for name, layout in layouts.items() if layout(source)), None):
        return name
    patterns = {
        "gatling": r"^(RUN|REQUEST|USER)\t.*\d{13}|\tRUN\t\d{13}",
        "haproxy": servers.HAPROXY,
        "alb": servers.ALB,
        "nginx": servers.COMBINED + servers.NGINX_TAIL,
        "apache": servers.COMBINED,
    }
    lines = pl.Series(source.first_lines).str.strip_chars()
    if name := next((name for name, pattern in patterns.items() if lines.str.contains(pattern).any()), None):
        return name
    named = delimited.find(
        source, lambda cells: len(cells) == 2 and key(cells[0]) == "timestamp" and key(cells[1]).startswith("wc")
    )
    return (
        "librede"
        if named or (research.RESPONSE_TIME.search(source.path.name) and not table.header(source))
        else "table"
    )
