"""Chains in ArviZ's schema."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gibbous.extras import need
from gibbous.stats.estimate import Estimate
from gibbous.stats.frames import label_column


def widened_draws(draws: NDArray[np.float64], estimate: Estimate) -> NDArray[np.float64]:
    """Draws (chains, draws, labels), moved and stretched so that they spread as the estimate's interval does.

    They keep their ranks. One that would fall outside what the quantity can be is put at that limit.
    """
    spread = (estimate.ci95[1] - estimate.value) / special.ndtri(0.975)
    scores = (draws - draws.mean(axis=(0, 1))) / draws.std(axis=(0, 1))
    return np.asarray(np.clip(estimate.value + spread * scores, estimate.lowest, estimate.highest))


def inference_data(
    arrays: Mapping[str, NDArray[Any]],
    dimension: str,
    labels: Sequence[Hashable],
    facts: Mapping[str, Any],
    group: str = "posterior",
) -> Any:
    """One group of arrays (chains, draws) or (chains, draws, labels), with the `facts` that are known as attributes.

    ArviZ 1 holds its groups in xarray's `DataTree`, and ArviZ 0 in a class of its own.
    """
    arviz, xarray = need("arviz", "arviz"), need("xarray", "arviz")
    chains, draws = next(iter(arrays.values())).shape[:2]
    dataset = xarray.Dataset(
        {name: (("chain", "draw", dimension)[: array.ndim], array) for name, array in arrays.items()},
        {"chain": np.arange(chains), "draw": np.arange(draws), dimension: label_column(labels)},
        {"inference_library": "gibbous"} | {name: fact for name, fact in facts.items() if fact is not None},
    )
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**{group: dataset})
    return xarray.DataTree.from_dict({group: dataset})
