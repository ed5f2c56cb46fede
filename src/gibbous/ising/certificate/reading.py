"""From an array or a file of states to packed rows of shape (chains, draws, pieces)."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from gibbous.errors import InputError
from gibbous.ising import checks
from gibbous.ising.certificate.tables import read_table
from gibbous.ising.formats.reading import decoded
from gibbous.ising.model import Model
from gibbous.ising.samples import rows as bits
from gibbous.ising.samples.rows import Rows
from gibbous.tables import LineError

_SPINS_AT_ONCE = 1 << 20


def packed(states: ArrayLike, n: int) -> Rows:
    """Check and pack one chain or several, a batch at a time."""
    array = states if isinstance(states, np.ndarray) and states.size else checks.spins("states", states, n)
    if array.ndim not in (2, 3) or array.shape[-1] != n or array.dtype.kind not in "biufO":
        raise InputError(
            f"states holds {array.dtype} in the shape {array.shape}; it must be numbers, as draws × spins or "
            f"chains × draws × spins, with the model's {n} spins"
        )
    flat = np.asarray(array).reshape(-1, n)
    rows, step, lowest = np.empty((len(flat), bits.pieces(n)), np.uint32), 1 + _SPINS_AT_ONCE // n, set()
    for start in range(0, len(flat), step):
        batch = flat[start : start + step]
        rows[start : start + step] = bits.pack(checks.spins("states", batch, n))
        lowest.add(int(batch.min()))
    checks.spins("states", [*lowest], len(lowest) or 1)  # One batch may be ±1 and another 0/1.
    return rows.reshape(len(array) if array.ndim == 3 else 1, array.shape[-2], bits.pieces(n))


def read_states(path: str | os.PathLike[str], model: Model) -> tuple[Rows, bool]:
    """The states in a .npy or CSV file, and whether the file counts repeats and so has lost their order."""
    try:
        with Path(path).open("rb") as file:
            is_npy = file.peek().startswith(np.lib.format.MAGIC_PREFIX)
            states, aggregated = (_mapped(path), False) if is_npy else read_table(decoded(file.read()), model)
        return packed(states, model.n), aggregated
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except InputError as error:
        raise InputError(f"{path}{',' if isinstance(error, LineError) else ':'} {error}") from None


def _mapped(path: str | os.PathLike[str]) -> ArrayLike:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise InputError(f"the file is not a whole .npy array of numbers ({error})") from None
