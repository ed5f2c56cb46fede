"""JMeter, k6, Gatling and vegeta."""

import re
from collections.abc import Iterator

import polars as pl

from gibbous.errors import InputError
from gibbous.queueing.formats import delimited, table, values
from gibbous.queueing.formats.delimited import Layout, key
from gibbous.queueing.formats.source import Rows, Source
from gibbous.queueing.formats.values import UNREADABLE, Requests
from gibbous.queueing.log import UNREACHED

_JMETER = {"stamp": "timeStamp", "elapsed": "elapsed", "label": "label", "code": "responseCode"}
_JMETER |= {"message": "responseMessage", "thread": "threadName", "type": "dataType", "success": "success"}
_NO_CONNECTION = "Connect|UnknownHost|NoRoute|BindException|URISyntax"
_K6 = {"metric": "metric_name", "time": "timestamp", "value": "metric_value", "extra": "extra_tags"}
_K6_TAGS = ("name", "url", "method", "status", "expected_response", "vu")
# The columns before the name differ between versions; a user's number, where there is one, comes before the groups.
_GATLING = (
    r"^(?:[^\t]*\t(?<old_user>[^\t]+)\tREQUEST|REQUEST(?:\t[^\t]*)??(?:\t(?<user>\d+))?)\t[^\t]*\t(?<name>[^\t]*)"
    r"\t(?<start>\d{10,})(?:\t\d+\t\d+)?\t(?<end>\d{10,})\t(?<status>OK|KO)(?:\t(?<message>.*))?$"
)


def jmeter_layout(source: Source) -> Layout | None:
    """A header, or the default columns without one."""
    if layout := delimited.find(source, lambda cells: {"timestamp", "elapsed", "label"} <= set(map(key, cells))):
        return layout
    row = delimited.find(
        source,
        lambda cells: re.fullmatch(r"\d{13}\t\d+(\t[^\t]*){5}\t(true|false)\t.*", "\t".join(cells)),
        header=False,
    )
    return row and Layout(row.separator, list(_JMETER.values()), row.skip)


def read_jmeter(source: Source) -> Iterator[Requests]:
    layout = jmeter_layout(source) or delimited.find(
        source, lambda cells: {"timestamp", "elapsed"} <= set(map(key, cells))
    )
    if layout is None:
        raise InputError("no header names JMeter's columns timeStamp and elapsed; save the results as CSV")
    for rows in delimited.read(source, layout, layout.places(_JMETER | {"host": "Hostname"}), ("stamp", "elapsed")):
        reasons = {
            "transaction rows, which repeat their children's time": _parents(rows),
            UNREACHED: values.containing(rows["code"], f"^Non HTTP.*({_NO_CONNECTION})"),
        }
        rows, skipped = values.without(rows, reasons)
        times = (
            values.stamps(rows, "stamp", source.options.stamp_unit, otherwise="ms"),
            values.durations(rows, "elapsed", source.options.unit or "ms"),
        )
        user = rows["host"].fill_null("") + rows["thread"] if "host" in rows else rows["thread"]
        failed = ~values.flags(rows, "success") if "success" in rows else values.bad_status(rows["code"])
        yield values.requests(rows["label"], *times, "start", user=user, failed=failed, skipped=skipped)


def _parents(rows: Rows) -> pl.Series:
    """Transaction controllers say what they are. A sample with sub-results is followed by its own label and "-0"."""
    label, thread, parents = (
        rows["label"],
        rows["thread"],
        rows["message"].str.starts_with("Number of samples in trans"),
    )
    if label.str.ends_with("-0").any():
        followed = (label + "-0" == label.shift(-1)) & thread.eq_missing(thread.shift(-1))
        if "message" not in rows:
            followed |= (label + "-0").is_in(label.unique().implode())
        parents = parents.fill_null(False) | followed
    return parents


def k6_layout(source: Source) -> Layout | None:
    return delimited.find(source, lambda cells: {"metricname", "metricvalue"} <= set(map(key, cells)))


def read_k6(source: Source) -> Iterator[Requests]:
    for rows in _k6_json(source) if source.head.lstrip().startswith(b"{") else _k6_csv(source):
        # A request that got no answer has the status 0, and one that was never sent took no time.
        unsent = (rows["status"].cast(float, strict=False) == 0) & (rows["value"].cast(float, strict=False) == 0)
        rows, skipped = values.without(rows, {UNREACHED: unsent})
        name = values.with_method(rows["method"], rows["name"].fill_null(rows["url"]))
        times = (
            values.stamps(rows, "time", source.options.stamp_unit, otherwise="s"),
            values.durations(rows, "value", "ms"),
        )
        failed = (~values.flags(rows, "expected_response")).fill_null(values.bad_status(rows["status"]))
        yield values.requests(name, *times, "end", user=rows["vu"], failed=failed, skipped=skipped)


def _k6_json(source: Source) -> Iterator[Rows]:
    tags, metadata = (pl.Struct(dict.fromkeys(names, pl.String)) for names in (_K6_TAGS, ["vu"]))
    data = pl.Struct({"time": pl.String, "value": pl.Float64, "tags": tags, "metadata": metadata})
    for lines in source.lines():
        lines = lines.where(lines["text"].str.contains(r'"metric"\s*:\s*"http_req_duration"'))
        lines = lines.where(lines["text"].str.contains(r'"type"\s*:\s*"Point"'))
        points = table.decoded(lines, pl.Struct({"data": data})).unnest("data").unnest("tags")
        yield Rows(points.with_columns(lines["line"], vu=pl.coalesce("vu", pl.col("metadata").struct["vu"])))


def _k6_csv(source: Source) -> Iterator[Rows]:
    if (layout := k6_layout(source)) is None:
        raise InputError("no header names k6's columns metric_name, timestamp and metric_value")
    names = _K6 | {tag: tag for tag in (*_K6_TAGS, "metadata")}
    for rows in delimited.read(source, layout, layout.places(names)):
        rows = rows.where(rows["metric"].str.strip_chars() == "http_req_duration")
        others = [rows[name].str.extract(r"(?:^|&)vu=(\d+)") for name in ("extra", "metadata")]
        yield Rows(rows.frame.with_columns(vu=pl.coalesce(rows["vu"], *others)))


def read_gatling(source: Source) -> Iterator[Requests]:
    for lines in source.lines():
        rows, unread = lines.where(lines["text"].str.contains(r"(^|\t)REQUEST\t")).matching(
            _GATLING, "a Gatling request"
        )
        refused = (rows["status"] == "KO") & rows["message"].str.contains(_NO_CONNECTION)
        rows, skipped = values.without(rows, {UNREACHED: refused})
        start, end = rows["start"].cast(float).to_numpy(), rows["end"].cast(float).to_numpy()
        rows.cells("end").refuse(end < start, "the end {} comes before the start")
        user, failed = rows["user"].fill_null(rows["old_user"]), rows["status"] == "KO"
        skipped[UNREADABLE] = unread
        yield values.requests(
            rows["name"], start / 1e3, (end - start) / 1e3, "start", user=user, failed=failed, skipped=skipped
        )


def vegeta_layout(source: Source) -> Layout | None:
    return delimited.find(
        source, lambda cells: re.match(r"\d{19}\t\d{1,3}\t\d+\t\d+\t\d+", "\t".join(cells)), header=False
    )


def read_vegeta(source: Source) -> Iterator[Requests]:
    if (layout := vegeta_layout(source)) is None:
        raise InputError("no row starts with a time in ns, a status and a latency; run vegeta encode --to csv")
    places = {"time": 0, "status": 1, "latency": 2, "error": 5, "method": 9, "url": 10}
    for rows in delimited.read(source, layout, places, ("time", "latency")):
        rows, skipped = values.without(rows, {UNREACHED: rows["error"].str.contains("dial tcp|no such host")})
        name = values.with_method(rows["method"], rows["url"].fill_null("all"))
        times = values.stamps(rows, "time", "ns"), values.durations(rows, "latency", "ns")
        failed = ~rows["status"].cast(float, strict=False).is_between(200, 399)
        yield values.requests(name, *times, "start", failed=failed, skipped=skipped)
