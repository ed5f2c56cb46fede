"""A sample set for ArviZ, which takes whatever it is given for chains of a distribution."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbous.errors import InputError, NotConverged, TooLarge
from gibbous.ising.samples import rows as bits
from gibbous.stats.inference_data import inference_data

if TYPE_CHECKING:
    from gibbous.ising.samples.sample_set import SampleSet

MAX_EXPORTED_BYTES = 1 << 30


def to_arviz(draws: "SampleSet", variables: Iterable[Hashable] | None, as_warmup: bool) -> Any:
    """See `SampleSet.to_arviz`."""
    chains, model, problem = draws.require_chains("ArviZ"), draws.model, None
    try:
        draws.mean_energy()
    except NotConverged as refusal:
        problem = str(refusal)
        if not as_warmup:
            advice = "To look at the chains in ArviZ all the same, pass as_warmup=True"
            raise NotConverged(f"{problem}. {advice}", **refusal.figures) from None
    if isinstance(variables, str) or not isinstance(variables, Iterable | None):
        raise InputError(f"variables is {variables!r}; it must be a list of labels")
    labels = model.variables if variables is None else tuple(dict.fromkeys(variables))
    if (size := len(draws) * len(labels)) > MAX_EXPORTED_BYTES:
        raise TooLarge(
            f"{len(draws):,} states of {len(labels):,} spins take {size / 2**30:,.1f} GiB in ArviZ, past the limit of "
            f"{MAX_EXPORTED_BYTES >> 30} GiB; choose some with variables=, or none with variables=[]",
            bytes=size,
        )
    arrays: dict[str, Any] = {"energy": draws.energies, "magnetization": draws.magnetizations}
    if variables is None:
        arrays["state"] = draws.states
    elif labels:
        columns = bits.in_column_batches(draws._rows, np.array([model.index(label) for label in labels]))
        arrays["state"] = np.concatenate(list(columns)).T
    arrays = {name: array.reshape(chains.chains, -1, *array.shape[1:]) for name, array in arrays.items()}
    # A seed may be too large for netCDF's integers.
    seed = None if draws.seed is None else str(draws.seed)
    facts = {"method": draws.method, "beta": chains.beta, "burn_in": chains.burn_in, "thin": chains.thin, "seed": seed}
    facts |= {"caveat": chains.caveat, "problem": problem}
    return inference_data(arrays, "spin", labels, facts, "warmup_posterior" if as_warmup else "posterior")
