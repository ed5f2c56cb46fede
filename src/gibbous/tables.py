"""Cells of delimited text as people save them, and errors that point at a line."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import InputError

if TYPE_CHECKING:
    import polars as pl

SEPARATORS = "\t;,| "

_NUMBER = re.compile(r"[-+−]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]+)?|nan|inf|infinity)", re.IGNORECASE)
_GROUPED = r"^[-+]?[1-9][0-9]{0,2},[0-9]{3}$"


class LineError(InputError):
    """A fault on one line. `read` puts the file's name before it."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")


def shown(text: str) -> str:
    """A piece of the file, quoted and short enough for a message."""
    text = text.strip()
    return repr(text if len(text) <= 50 else text[:50] + "…")


def is_number(cell: str) -> bool:
    """Whether a cell is written as a number, finite or not."""
    return _NUMBER.fullmatch(cell) is not None


def cells_of(line: str, separator: str) -> list[str]:
    """One line's cells, unquoted and trimmed, without the empty ones at its end."""
    if separator == " ":
        line = line.replace("\t", " ").strip()
    if '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(None if separator == " " else separator)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


@dataclass(frozen=True)
class Cells:
    """Cells as text, with the line of each."""

    cells: "pl.Series"
    lines: NDArray[np.int64]

    def refuse(self, bad: NDArray[np.bool_], message: str) -> None:
        """Raise at the first bad cell, which replaces {} in the message."""
        if bad.any():
            k = int(bad.argmax())
            raise LineError(self.lines[k], message.replace("{}", shown(self.cells[k]) if self.cells[k] else "empty"))

    def floats(self) -> NDArray[np.float64]:
        """The cells as numbers, with NaN for those that are none. A comma is a decimal mark only if it must be."""
        cells = self.cells
        values = cells.cast(float, strict=False)
        if values.has_nulls():
            cells = cells.str.replace("−", "-", literal=True)
            decimal = cells.str.contains(",", literal=True) & ~cells.str.contains(_GROUPED)
            if decimal.any() and not cells.str.contains(".", literal=True).any():
                cells = cells.str.replace(",", ".", literal=True)
            values = cells.cast(float, strict=False)
            self.refuse(
                (values.is_null() & cells.str.contains(r"^[-+]?[0-9.]+,[0-9,.]+$")).to_numpy(),
                "the comma in {} may mark decimals or thousands; write every number like 1234.5",
            )
        return values.to_numpy()


def files_in(path: Path) -> list[Path]:
    """A file, or those in a folder that are not hidden."""
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if file.is_file() and not file.name.startswith("."))
