"""A result in words and rows of text, which the terminal, a notebook and a report all show."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby
from typing import Literal, NamedTuple

from gibbous.errors import Refused

NOTEBOOK_ROWS = 20
_NOTEBOOK_STYLE = "<style>div.gibbous table :is(th, td) { text-align: left; white-space: pre-wrap; }</style>"


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so that a label can neither drive a terminal nor hide."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def inert(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell, or what follows a semicolon, as a formula."""
    return re.sub(r"""(^|;)(?=[ "]*[=+@-])""", r"\1'", printable(text))


def label_texts(labels: Sequence[Hashable]) -> list[str]:
    """Labels as text, quoted only where two, such as 1 and "1", would otherwise read the same."""
    texts = [str(label) for label in labels]
    return texts if len(set(texts)) == len(texts) else [repr(label) for label in labels]


def counted(count: int, noun: str) -> str:
    """Such as "1 class" or "2,000 classes"."""
    return f"{count:,} {noun}" + ("es" if noun.endswith("s") else "s") * (count != 1)


def more_rows(count: int, hint: str = "") -> list[list[str]]:
    """The row that stands for `count` others, if there are any. `hint` says where to find them."""
    return [["", f"and {count:,} more" + f", {hint}" * bool(hint)]] if count > 0 else []


def titled_rows(title: str, lines: Iterable[str]) -> list[list[str]]:
    """Lines under one title."""
    return [["" if k else title, line] for k, line in enumerate(lines)]


class Table(NamedTuple):
    """Rows of plain text, each named by its first cell. An empty row parts groups, and a last cell may run on."""

    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()
    title: str = ""
    notes: bool = False  # Each row is a title and a sentence.

    def html(self) -> str:
        """A table in which every cell is escaped."""
        width = max(map(len, [self.header, *self.rows]))

        def line(row: Sequence[str], tag: str) -> str:
            cells = [(tag if k else "th", _escaped(cell)) for k, cell in enumerate(row)]
            spans = [""] * (len(row) - 1) + [f' colspan="{width - len(row) + 1}"' * (len(row) < width)]
            return (
                "<tr>"
                + "".join(f"<{t}{span}>{text}</{t}>" for (t, text), span in zip(cells, spans, strict=True))
                + "</tr>"
            )

        head = f"<thead>{line(self.header, 'th')}</thead>" if self.header else ""
        groups = ("\n".join(line(row, "td") for row in rows) for filled, rows in groupby(self.rows, bool) if filled)
        return f"<table>{head}{''.join(f'<tbody>{group}</tbody>' for group in groups)}</table>"


class Verdict(NamedTuple):
    """How far a result can be relied on, in a few words and then with the reason."""

    tone: Literal["sound", "caution", "refused"]
    headline: str
    reason: str

    @classmethod
    def refusing(cls, refusal: Refused) -> "Verdict":
        return cls("refused", "Refused", str(refusal))

    @property
    def sentence(self) -> str:
        """The reason, to stand alone. A first word that is not plain letters may be a symbol, and keeps its case."""
        first = self.reason.partition(" ")[0]
        capital = first.isascii() and first.isalpha()
        return (self.reason[0].upper() + self.reason[1:] if capital else self.reason).removesuffix(".") + "."


@dataclass(frozen=True)
class Description:
    """All that is said of a result. One that was refused holds no estimate."""

    title: str
    verdict: Verdict | None
    tables: Sequence[Table]

    def html(self) -> str:
        """A fragment for a notebook. Its classes keep MathJax away from a label with dollar signs."""
        parts = [f"<p><b>{_escaped(self.title)}</b></p>"]
        if self.verdict:
            parts.append(f"<p><b>{_escaped(self.verdict.headline)}:</b> {_escaped(self.verdict.reason)}</p>")
        parts += [table.html() for table in self.tables]
        return f'<div class="gibbous tex2jax_ignore mathjax_ignore">{_NOTEBOOK_STYLE}{"".join(parts)}</div>'


class Described:
    """A result that can say what it holds, and so shows as a table in a notebook."""

    def describe(self, most: int = NOTEBOOK_ROWS) -> Description:
        """The result as text, with at most `most` rows for any list."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return self.describe().html()


def _escaped(text: str) -> str:
    return escape(printable(text))
