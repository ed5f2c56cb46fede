"""One HTML file that needs nothing else: no script, no font and no picture from anywhere."""

import io
import re
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import replace
from importlib import metadata, resources
from itertools import chain
from typing import Any

from gibbous.errors import InputError, Refused
from gibbous.extras import need
from gibbous.queueing import Log
from gibbous.queueing.describing import log_row
from gibbous.queueing.load import Load
from gibbous.queueing.planning.describing import back_check_table
from gibbous.report.contents import Panel, panels
from gibbous.runs.archive import File, as_path, replacing
from gibbous.text import Described, Description, Table, Verdict, printable

PAGE_ROWS = 512

STYLE: dict[str, Any] = {
    "axes.prop_cycle": "cycler(color=['#2a6fa8', '#d55e00', '#009e73', '#cc79a7', '#e69f00'])",
    "axes.edgecolor": "0.55",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.titlepad": 9,
    "axes.formatter.limits": (-5, 8),
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "legend.framealpha": 0.85,
    "legend.edgecolor": "none",
    "xtick.color": "0.3",
    "ytick.color": "0.3",
    "svg.fonttype": "none",  # Text stays text, which the browser can draw in any script.
    "svg.hashsalt": "gibbous",
}
_WIDTH, _HEIGHT, _ROW_HEIGHT = 5.6, 3.0, 0.2


def check(path: File) -> None:
    """Raise now what would stop a page from being written later."""
    _require_libraries()
    place = as_path(path)
    try:
        if place.exists() and not place.is_file():
            raise InputError(f"the report cannot be written to {path}, which is not a plain file")
        tempfile.TemporaryFile(dir=place.parent).close()
    except OSError as error:
        raise InputError(f"the report cannot be written to {path}: {error.strerror or error}") from None


def _require_libraries() -> None:
    for module in ("matplotlib", "jinja2"):
        need(module, "report")


def write(result: Described | Refused, path: File, *, source: str = "", description: Description | None = None) -> None:
    """Write the page that `html` makes. An earlier file is replaced only once the new one is complete."""
    check(path)
    page = html(result, source=source, description=description)
    with replacing(as_path(path)) as file:
        file.write(page.encode())


def html(result: Described | Refused, *, source: str = "", description: Description | None = None) -> str:
    """A page with the verdict first, then the figures and the plots.

    Args:
        result: A sample set, scan, fit or other result, or the refusal that a run raised in place of one.
        source: What the result is of, such as a file's name, for the heading.
        description: The text, in place of the result's own.
    """
    _require_libraries()
    if isinstance(result, Refused):
        subjects, description = _refused(result)
    elif isinstance(result, Described):
        subjects, description = [result], description or result.describe(PAGE_ROWS)
    else:
        raise InputError(f"a {type(result).__name__} has no report; give a sample set, a scan, a fit or replications")
    sections: dict[str, list[tuple[Panel, str]]] = {}
    for panel, svg in _drawn(subjects):
        sections.setdefault(panel.section, []).append((panel, svg))
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    environment = need("jinja2", "report").Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["printable"] = printable
    facts = {"source": source, "sections": sections, "version": metadata.version("gibbous")}
    return str(environment.from_string(template).render(**vars(description), **facts))


def _refused(refusal: Refused) -> tuple[list[object], Description]:
    """What can be drawn of a run that returned nothing, and what is said of it."""
    seen, verdict = Load.of(refusal.seen) if isinstance(refusal.seen, Log) else refusal.seen, Verdict.refusing(refusal)
    if isinstance(seen, Described):
        description = seen.describe(PAGE_ROWS)
        return [seen], replace(description, title=refusal.title or description.title, verdict=verdict)
    tables = [Table([log_row(seen)] if isinstance(seen, Load) else [])]
    if check := refusal.figures.get("back_check"):
        tables.append(back_check_table(check, PAGE_ROWS))
    return [check, seen], Description("No answer", verdict, tables)


def _drawn(subjects: list[object]) -> Iterator[tuple[Panel, str]]:
    from matplotlib import style

    for panel in chain.from_iterable(map(panels, subjects)):
        with style.context(["default", STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(Glyph|Matplotlib currently does not support) ")
            try:
                svg = _svg(panel)
            except Refused:
                continue
        yield panel, svg


def _svg(panel: Panel) -> str:
    from matplotlib.figure import Figure

    height = max(2.0, 1 + _ROW_HEIGHT * len(panel.labels)) if panel.labels else _HEIGHT
    figure, file = Figure((_WIDTH * (2.06 if panel.wide else 1), height), layout="constrained"), io.StringIO()
    panel.draw(figure.add_subplot())
    figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    # Inside HTML, a drawing needs no prologue and no namespaces, and it takes its size from the page.
    return re.sub(r"(?s)^.*?<svg[^>]*(viewBox=\"[^\"]*\")[^>]*>", r'<svg role="img" \1>', file.getvalue(), count=1)
