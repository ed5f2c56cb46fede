"""`--report`: the page that a command writes beside its usual output."""

import os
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
    from gibbous.report.page import check

    if path.suffix.lower() not in (".html", ".htm"):  # This keeps a slip from replacing an input.
        raise InputError(f"the report is to be {str(path)!r}; its name must end in .html")
    check(path)


def _written(page: Page, path: Path, sources: tuple[Path, ...]) -> bool:
    from gibbous import report

    names = ", ".join(os.path.basename(os.path.abspath(source)) for source in sources[:_NAMED_SOURCES])
    names += ", …" * (len(sources) > _NAMED_SOURCES)
    try:
        report.write(page.result, path, source=names, description=page.description)
    except (InputError, OSError) as error:
        # The answer is already on stdout, which must not get a second JSON object.
        typer.echo(f"error: {printable(str(error))}", err=True)
        return False
    typer.echo(f"The report is in {printable(str(path))}", err=True)
    return True
