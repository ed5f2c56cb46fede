"""`--report`: the page that a command writes beside its usual output."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from gibbous.cli.outcomes import BAD_INPUT
from gibbous.errors import InputError, Refused
from gibbous.text import Description, printable

_NAMED_SOURCES = 3


@dataclass
class Page:
    """Where a command leaves its result, and the text of it if that says more than the result's own."""

    result: Any = None
    description: Description | None = None


@contextmanager
def reporting(path: Path | None, *sources: Path) -> Iterator[Page]:
    """Check now that the page can be written, and write it once the command has printed its answer or has refused."""
    page = Page()
    if path is not None:
        _check(path)
    try:
        yield page
    except Refused as refusal:
        if page.result is None:
            page.result = refusal
        raise
    finally:
        written = path is None or page.result is None or _written(page, path, sources)
    if not written:
        raise typer.Exit(BAD_INPUT)


def _check(path: Path) -> None:
    """Raise now what would stop the page from being written later. The suffix keeps a slip from replacing an input."""
    from gibbous.report.page import require_libraries

    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report is to be {str(path)!r}; its name must end in .html")
    require_libraries()
    try:
        with path.open("a") if path.exists() else tempfile.TemporaryFile(dir=path.resolve().parent):
            pass
    except OSError as error:
        raise InputError(f"the report cannot be written to {path}: {error.strerror or error}") from None


def _written(page: Page, path: Path, sources: tuple[Path, ...]) -> bool:
    from gibbous.report.page import html, save

    names = ", ".join(os.path.basename(os.path.abspath(source)) for source in sources[:_NAMED_SOURCES])
    names += ", …" * (len(sources) > _NAMED_SOURCES)
    try:
        save(html(page.result, source=names, description=page.description), path)
    except InputError as error:
        # The answer is already on stdout, which must not get a second JSON object.
        typer.echo(f"error: {printable(str(error))}", err=True)
        return False
    typer.echo(f"The report is in {printable(str(path))}", err=True)
    return True
