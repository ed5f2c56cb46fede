"""OpenTelemetry traces in OTLP's JSON, as one object or one a line."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import polars as pl

from gibbous.errors import InputError
from gibbous.queueing.formats import values
from gibbous.queueing.formats.source import Source
from gibbous.queueing.formats.values import Requests


class _Attribute(msgspec.Struct):
    key: str
    value: dict[str, Any] = {}


class _Span(msgspec.Struct, rename="camel"):
    start_time_unix_nano: int
    end_time_unix_nano: int
    name: str = ""
    span_id: str = ""
    trace_id: str = ""
    parent_span_id: str | None = None
    kind: int | str = 0
    status: dict[str, Any] = {}


class _Scope(msgspec.Struct):
    spans: list[_Span] = []


class _Resource(msgspec.Struct):
    attributes: list[_Attribute] = []


class _Batch(msgspec.Struct, rename="camel"):
    resource: _Resource = msgspec.field(default_factory=_Resource)
    scope_spans: list[_Scope] = []
    instrumentation_library_spans: list[_Scope] = []


class _Export(msgspec.Struct, rename="camel"):
    resource_spans: list[_Batch]


def read_otlp(source: Source) -> Iterator[Requests]:
    """A request is a server span, or a span with no parent where there are none of those."""
    services = _services(source)
    served = {
        name: [span for span in spans if span.kind in (2, "SPAN_KIND_SERVER")] for name, spans in services.items()
    }
    names = sorted([name for name, spans in served.items() if spans] or services)
    name = source.options.service or (names[0] if len(names) == 1 else None)
    if name not in services:
        raise InputError(f"the trace's services are {', '.join(names[:30]) or 'none'}; give --service to pick one")
    known = {(span.trace_id, span.span_id) for span in served[name] or services[name]}
    spans = [
        s for s in served[name] or services[name] if not s.parent_span_id or (s.trace_id, s.parent_span_id) not in known
    ]
    start = np.array([span.start_time_unix_nano / 1e9 for span in spans])
    response = np.array([(span.end_time_unix_nano - span.start_time_unix_nano) / 1e9 for span in spans])
    if (response < 0).any():
        raise InputError(f"the span {spans[int(response.argmin())].span_id!r} ends before it starts")
    failed = pl.Series([span.status.get("code") in (2, "STATUS_CODE_ERROR") for span in spans], dtype=pl.Boolean)
    skipped = {"spans inside a request or of another service": sum(map(len, services.values())) - len(spans)}
    source.note("every request is taken to have been traced; give --sampled if it was not")
    yield values.requests(
        pl.Series([span.name for span in spans]), start, response, "start", failed=failed, skipped=skipped
    )


def _services(source: Source) -> dict[str, list[_Span]]:
    text = b"".join(data for _, data in source.pieces())
    try:
        exports = msgspec.json.Decoder(_Export, strict=False).decode_lines(text)
    except msgspec.DecodeError as error:
        raise InputError(f"this is not OTLP's JSON for traces ({error})") from None
    services: dict[str, list[_Span]] = {}
    for batch in (batch for export in exports for batch in export.resource_spans):
        names = [each.value.get("stringValue") for each in batch.resource.attributes if each.key == "service.name"]
        for scope in batch.scope_spans + batch.instrumentation_library_spans:
            services.setdefault(str(names[0]) if names else "unknown", []).extend(scope.spans)
    return services
