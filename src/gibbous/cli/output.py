"""Results as JSON, or as text for a terminal."""

import dataclasses
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from gibbous.ising import Ledger, Model
    from gibbous.stats import Estimate

SHOWN_MARGINALS = 6


def print_json(result: dict[str, Any]) -> None:
    """Print one strict JSON object. Estimates and NumPy values may stand in its dicts and lists."""
    import msgspec  # It writes null for what is not finite.

    typer.echo(msgspec.json.encode(_plain(result)).decode())


def _plain(thing: Any) -> Any:
    if isinstance(thing, dict):
        return {f"{key:g}" if isinstance(key, float) else key: _plain(value) for key, value in thing.items()}
    if isinstance(thing, list | tuple):
        return [_plain(item) for item in thing]
    if hasattr(thing, "tolist"):
        return thing.tolist()
    if not hasattr(thing, "ci95"):
        return _plain(vars(thing)) if dataclasses.is_dataclass(thing) else thing
    columns = (thing.value, thing.stderr, thing.ess, *thing.ci95)
    if isinstance(thing.value, float):
        return _entry(*columns)
    entries = [_entry(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
    return entries if thing.labels is None else dict(zip(label_texts(thing.labels), entries, strict=True))


def _entry(value: float, stderr: float, ess: float, low: float, high: float) -> dict[str, Any]:
    return {"value": value, "stderr": stderr, "ess": ess, "ci95": [low, high]}


def label_texts(labels: Sequence[Any]) -> list[str]:
    """Labels as text, quoted only where two, such as 1 and "1", would otherwise read the same."""
    texts = [str(label) for label in labels]
    return texts if len(set(texts)) == len(texts) else [repr(label) for label in labels]


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so that a label cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_rows(rows: Iterable[Sequence[str]]) -> None:
    """Print rows in aligned columns. A row's last cell may run past its column, and an empty row is a blank line."""
    cells = [[printable(cell) for cell in row] for row in rows]
    columns = range(max(map(len, cells), default=0))
    widths = [max((len(row[k]) for row in cells if k < len(row) - 1), default=0) for k in columns]
    for row in cells:
        typer.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False)).rstrip())


def print_lists(lists: Mapping[str, Sequence[str]]) -> None:
    """Print each list of sentences beside its title."""
    print_rows(
        [title if k == j == 0 else "", "  " * bool(j) + line]
        for title, texts in lists.items()
        for k, text in enumerate(texts)
        for j, line in enumerate(textwrap.wrap(text, 100))
    )


def estimate_row(name: str, estimate: "Estimate") -> list[str]:
    """An estimate and its interval, rounded to two digits of its standard error."""
    if estimate.stderr == 0:
        return [name, f"{estimate.value:.10g}", "exact"]
    if not math.isfinite(estimate.stderr):
        return [name, "undefined"]
    decimals = max(0, 1 - math.floor(math.log10(estimate.stderr)))
    spec, error_spec = (f"z.{decimals}f",) * 2 if decimals < 10 else ("z.10g", ".1g")
    low, high = estimate.ci95
    return [name, f"{estimate.value:{spec}} ± {estimate.stderr:{error_spec}}", f"95%: {low:{spec}} to {high:{spec}}"]


def marginal_rows(model: "Model", marginals: "Estimate") -> list[list[str]]:
    """The first few marginals, and where to find the others."""
    up = "+1" if model.vartype == "spin" else "1"
    shown = enumerate(model.variables[:SHOWN_MARGINALS])
    rows = [estimate_row(f"P({label} = {up})", marginals.at(k)) for k, label in shown]
    if model.n > SHOWN_MARGINALS:
        rows.append(["", f"and {model.n - SHOWN_MARGINALS:,} more, which --json lists"])
    return rows


def model_row(model: "Model") -> list[str]:
    """What was read."""
    kind = "spins" if model.vartype == "spin" else "binary variables"
    return ["Model", f"{model.n:,} {kind}, {len(model.J):,} couplings, read as {model.format}"]


def ledger_rows(ledger: "Ledger") -> list[list[str]]:
    """The counts, and their price on the Z1."""
    from gibbous.ising import Z1

    counts = f"{ledger.updates:,} updates, {ledger.reads:,} reads, {ledger.writes:,} writes"
    return [["Ledger", counts], ["", f"{ledger.joules(Z1):.3g} J on {Z1.name}"]]


def ledger_json(ledger: "Ledger") -> dict[str, Any]:
    from gibbous.ising import Z1

    return {**vars(ledger), "joules": ledger.joules(Z1), "prices": Z1.name}


def state_json(model: "Model", state: Any) -> dict[str, int]:
    """A state by label: ±1, or 0/1 for a binary model."""
    values = state if model.vartype == "spin" else (state + 1) // 2
    return dict(zip(label_texts(model.variables), values.tolist(), strict=True))


def model_json(model: "Model") -> dict[str, Any]:
    """What was read."""
    return {"format": model.format, "spins": model.n, "couplings": len(model.J), "vartype": model.vartype}
