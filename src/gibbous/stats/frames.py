"""Estimates as Polars and pandas frames, with a row for each and the same columns in both."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbous.extras import need
from gibbous.text import label_texts

if TYPE_CHECKING:
    import polars as pl

    from gibbous.stats.estimate import Estimate

Columns = dict[str, Any]


class Framed:
    """A result whose estimates export as a frame."""

    def _frame(self) -> Columns:
        raise NotImplementedError

    def to_polars(self) -> "pl.DataFrame":
        """A row for each estimate: what it is of, `value`, `stderr`, `low` and `high` (at 95%) and `ess`."""
        import polars as pl

        return pl.DataFrame(self._frame())

    def to_pandas(self) -> Any:
        """The same as `to_polars`, as a pandas frame."""
        pandas, columns = need("pandas", "pandas"), self._frame()
        # In a plain column, one missing label would turn the whole numbers among them into floats.
        gapped = {name: pandas.array(each) for name, each in columns.items() if isinstance(each, list) and None in each}
        return pandas.DataFrame(columns | gapped)


def figure_columns(estimates: "Sequence[Estimate]") -> Columns:
    """The figures of some estimates, one after another."""
    figures = [(each.value, each.stderr, *each.ci95, each.ess) for each in estimates]
    return {
        name: np.concatenate([np.empty(0), *(np.ravel(row[k]) for row in figures)])
        for k, name in enumerate(("value", "stderr", "low", "high", "ess"))
    }


def label_column(labels: Sequence[Hashable]) -> list[Any]:
    """Labels that are all whole numbers, all floats or all text stay so. Any others become text."""
    kinds = set(map(type, labels))
    if all(issubclass(kind, np.integer) or kind is int for kind in kinds):
        numbers = list(map(int, labels))  # type: ignore[arg-type]
        if -(2**63) <= min(numbers, default=0) <= max(numbers, default=0) < 2**63:
            return numbers
    return list(labels) if kinds == {float} else label_texts(labels)


def stacked(estimates: "Mapping[str, Estimate]", key: str | None = None, labels: Sequence[Hashable] = ()) -> Columns:
    """Named estimates in long form. The column `key` has the `labels` that the arrays among them share."""
    sizes = [np.size(estimate.value) for estimate in estimates.values()]
    columns: Columns = {"quantity": [name for name, size in zip(estimates, sizes, strict=True) for _ in range(size)]}
    if key:
        column = label_column(labels)
        columns[key] = [x for each in estimates.values() for x in (column if np.ndim(each.value) else [None])]
    return columns | figure_columns(list(estimates.values()))
