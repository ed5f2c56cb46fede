"""Find the header of a CSV file, whatever its separator and whatever stands above it, and read some columns."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from gibbous.errors import InputError
from gibbous.queueing.formats.source import Rows, Source
from gibbous.tables import SEPARATORS, LineError, cells_of


def key(name: str) -> str:
    """A column's name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", name.lower().replace("µ", "u").replace("μ", "u"))


@dataclass(frozen=True)
class Layout:
    """The separator, the cells of the row that was looked for, and the number of lines above the first request."""

    separator: str
    cells: list[str]
    skip: int

    def places(self, names: Mapping[str, str]) -> dict[str, int]:
        """From our names for columns and their headers, to the places of those that are present."""
        keys = [key(cell) for cell in self.cells]
        for header in names.values():
            if keys.count(key(header)) > 1 and self.cells.count(header) != 1:
                raise LineError(self.skip, f"two columns are named {header!r}; rename one")
        found = {name: header for name, header in names.items() if key(header) in keys}
        return {name: self.cells.index(h) if h in self.cells else keys.index(key(h)) for name, h in found.items()}


def find(source: Source, fits: Callable[[list[str]], object], *, header: bool = True) -> Layout | None:
    """The first line whose cells fit, under any separator."""
    for number, line in enumerate(source.first_lines[:50]):
        for separator in SEPARATORS:
            if separator in line and len(cells := cells_of(line[:20_000], separator)) > 1 and fits(cells):
                # A row above that starts with a time is a damaged request, and no title.
                rows = [k for k, text in enumerate(source.first_lines[:number]) if re.match(r'"?\d{9}', text)]
                return Layout(separator, cells, number + 1 if header else min([number, *rows]))
    return None


def read(source: Source, layout: Layout, places: Mapping[str, int], numbers: Collection[str] = ()) -> Iterator[Rows]:
    """The columns at these places, without empty rows, comments and repeats of the header.

    They come as text. Those named in `numbers` may come as floats in a long file, where that is the quicker way.
    """
    width, (some, place) = max(len(layout.cells), *places.values()) + 1, next(iter(places.items()))
    for k, (number, data) in enumerate(source.pieces(layout.skip, quoted=True)):
        floats = [places[name] for name in numbers if name in places and k]
        frame = _split(data, layout.separator, width, sorted({0, *places.values()}), floats, number)
        rows = Rows.numbered(frame.select(**{name: pl.col(f"c{k}") for name, k in places.items()}), number)
        if frame["c0"].dtype == pl.String:
            rows = rows.where(~frame["c0"].str.starts_with("#").fill_null(False))
        text = rows[some].dtype == pl.String
        if rows[some].has_nulls() or (text and (rows[some] < "!").any()):
            empty = pl.col(list(places)).cast(pl.String).str.strip_chars().fill_null("") == ""
            rows = rows.where(~rows.frame.select(pl.all_horizontal(empty)).to_series())
        if text and layout.skip and place < len(layout.cells) and not layout.cells[place][:1].isdigit():
            rows = rows.where(rows[some].ne_missing(layout.cells[place]))
        yield rows


def _split(data: bytes, separator: str, width: int, columns: list[int], floats: list[int], line: int) -> pl.DataFrame:
    if separator == " ":
        data = re.sub(rb"(?m)^ +|(?<= ) +", b"", data)
    elif (separator + ' "').encode() in data[:100_000]:
        data = data.replace((separator + ' "').encode(), (separator + '"').encode())
    header = separator.join(f"c{k}" for k in range(width)) + "\n"
    try:
        return pl.read_csv(
            header.encode() + data,
            separator=separator,
            columns=columns,
            schema_overrides={f"c{k}": pl.Float64 for k in floats},
            infer_schema=False,
            truncate_ragged_lines=True,
            encoding="utf8" if data.isascii() else "utf8-lossy",
        )
    except pl.exceptions.PolarsError:
        if floats:
            return _split(data, separator, width, columns, [], line)
        raise InputError(f"the rows from line {line} on cannot be split; look for a quote that is not closed") from None
