"""From a log to a table that `read` gives back."""

import math

import numpy as np
import polars as pl

from gibbous.errors import InputError
from gibbous.queueing.log import Log
from gibbous.text import inert


def table(log: Log) -> bytes:
    """CSV with times to a microsecond, or to a ten-thousandth of the quickest class's mean duration."""
    names = [str(name) for name in log.classes]
    if odd := [name for name in names if inert(name) != name]:
        raise InputError(f"the class {odd[0]!r} would not stay plain text in a spreadsheet; give it another name")
    counts = np.bincount(log.class_index)
    quickest_s = (np.bincount(log.class_index, log.response_s)[counts > 0] / counts[counts > 0]).min()
    decimals = max(6, 3 - math.floor(math.log10(quickest_s)))
    start, end = np.round(log.arrival_s, decimals), np.round(log.arrival_s + log.response_s, decimals)
    frame = pl.DataFrame(
        {"class": pl.Series(names).gather(log.class_index), "start_s": start, "duration_s": end - start}
    )
    frame = frame if log.user_index is None else frame.with_columns(user=log.user_index)
    return frame.write_csv(float_precision=decimals).encode()
