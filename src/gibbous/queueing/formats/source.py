"""A log file, gzipped or not, a piece at a time so that memory stays small."""

import gzip
import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, cast

import numpy as np
import polars as pl

from gibbous.tables import Cells, LineError

PIECE_BYTES = 1 << 23
_HEAD_BYTES = 1 << 17
_BOM, _GZIP = b"\xef\xbb\xbf", b"\x1f\x8b"


@dataclass(frozen=True)
class Options:
    """What the caller said about a log, as in `read`."""

    format_string: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    unit: str | None = None
    stamp: str | None = None
    stamp_unit: str | None = None
    service: str | None = None


@dataclass(eq=False)
class Source:
    """A file to read, and what its reader learns of it beside the requests."""

    path: Path
    options: Options
    notes: list[str] = field(default_factory=list)
    throughput: dict[str, float] = field(default_factory=dict)
    window_s: tuple[float, float] | None = None

    def open(self) -> IO[bytes]:
        if not self.path.is_file():
            return io.BytesIO(self._piped)
        with self.path.open("rb") as file:
            packed = file.read(2) == _GZIP
        return cast(IO[bytes], gzip.open(self.path) if packed else self.path.open("rb"))

    @cached_property
    def _piped(self) -> bytes:
        """A pipe can be read only once."""
        data = self.path.read_bytes()
        return gzip.decompress(data) if data.startswith(_GZIP) else data

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    @cached_property
    def head(self) -> bytes:
        with self.open() as file:
            return file.read(_HEAD_BYTES).removeprefix(_BOM)

    @cached_property
    def first_lines(self) -> list[str]:
        """The first lines, empty ones included."""
        return _unix(self.head).decode(errors="replace").split("\n")[:200]

    def pieces(self, skip: int = 0, *, quoted: bool = False) -> Iterator[tuple[int, bytes]]:
        """Runs of whole lines after the first `skip`, each with its first line's number."""
        number = skip + 1
        with self.open() as file:
            while data := file.read(PIECE_BYTES) + file.readline(PIECE_BYTES):
                # A quoted cell may hold line ends.
                odd, more = quoted and b'"' in data and data.count(b'"') % 2, [data]
                while odd and len(more) < 10_000 and (line := file.readline(PIECE_BYTES)):
                    more.append(line)
                    odd = not line.count(b'"') % 2
                data = _unix(b"".join(more).removeprefix(_BOM))
                data, skip = b"".join(data.split(b"\n", skip)[skip:]) if skip else data, 0
                if data and not data.isspace():
                    yield number, data
                number += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))

    def lines(self) -> Iterator["Rows"]:
        """The lines that are not empty, in a column named "text"."""
        for number, data in self.pieces():
            text = pl.Series("text", data.decode(errors="replace").split("\n")).str.strip_chars()
            yield Rows.numbered(text.to_frame(), number).where(text != "")


@dataclass(frozen=True)
class Rows:
    """Some rows of a log. The column "line" says where each stands in its file."""

    frame: pl.DataFrame

    @classmethod
    def numbered(cls, frame: pl.DataFrame, first: int) -> "Rows":
        return cls(frame.with_columns(line=pl.int_range(first, first + len(frame))))

    def __getitem__(self, name: str) -> pl.Series:
        """A column; all null if there is none of that name."""
        return self.frame.get_column(name, default=None) if name in self else self.blank()

    def __contains__(self, name: str) -> bool:
        return name in self.frame.columns

    def __len__(self) -> int:
        return len(self.frame)

    def blank(self) -> pl.Series:
        return pl.repeat(None, len(self), dtype=pl.String, eager=True)

    def where(self, kept: pl.Series) -> "Rows":
        return self if kept.all(ignore_nulls=False) else Rows(self.frame.filter(kept))

    def cells(self, name: str) -> Cells:
        return Cells(self[name].cast(pl.String).fill_null(""), self["line"].to_numpy())

    def matching(self, pattern: str, what: str) -> tuple["Rows", int]:
        """The named groups of the lines that match, and how many do not. It is an error if most do not."""
        groups = self["text"].str.extract_groups(pattern).struct.unnest()
        matched = groups.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        if matched.sum() < len(self) / 2 and len(self) - matched.sum() > 3 * matched.any():
            self.cells("text").refuse(~matched.to_numpy(), f"{{}} is not {what}")
        return Rows(groups.with_columns(self["line"])).where(matched), int(len(self) - matched.sum())


def _unix(data: bytes) -> bytes:
    if b"\0" in data[:4096]:
        raise LineError(1, "the file is not UTF-8 text; save it as that, or unpack it if it is not gzipped")
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
