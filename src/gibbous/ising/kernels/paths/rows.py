"""What the paths with 16-bit fields share. They update a row at a time: 32 spins that do not depend on each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.ising.kernels.heat_bath import happens, heat_bath
from gibbous.ising.kernels.layout import ONE, Layout, entries_of
from gibbous.ising.kernels.moves import LANES
from gibbous.ising.kernels.paths.interface import RUN, Path, Scratch
from gibbous.ising.kernels.screen import CONSTANTS, chance_against, fill_constants, screen, weakness
from gibbous.ising.kernels.streams import next_row, open_stream, park, resume
from gibbous.ising.kernels.vectors import (
    Vector,
    convert,
    from_word,
    keep_loops_rolled,
    load,
    lowest_bit,
    store,
    to_word,
    view,
)
from gibbous.runs.kernels.jit import inlined

_RUN = np.uint64(RUN)
_CHANCE, _NOISE, _NOTES = (np.uint64(k * LANES) for k in (1, 2, 3))  # A row's notes start with its field.


def narrow_field(path: Path, spins: NDArray[Any], row: Any) -> Vector:
    """A row's local fields as int16, in the unit and with the error that `path.scales` gives for the row."""


def exact_field(path: Path, layout: Layout, spins: NDArray[Any], row: Any, lane: Any) -> Any:
    """One of them in float64."""


def get_row(path: Path, spins: NDArray[Any], row: Any) -> Vector:
    """A row's spins as int16, with all bits set for +1."""


def put_row(path: Path, spins: NDArray[Any], row: Any, new: Vector) -> None:
    """The reverse."""


def prepare_screen(path: Path, beta: float, constants: NDArray[np.uint32]) -> None:
    scales = path.scales
    for kind in range(len(scales.units)):
        fill_constants(beta * scales.units[kind], scales.errors[kind], constants[kind * CONSTANTS :])


@inlined
def local_field(layout: Layout, spins: NDArray[Any], site: Any, column: Any, width: int) -> Any:
    """A site's field in float64, for spins that lie as [site, column]."""
    field = layout.h[site]
    for entry in entries_of(layout.starts, site):
        up = spins.flat[np.int64(layout.neighbour[entry]) * width + np.int64(column)]
        field += layout.weight[entry] * np.float64((np.int64(up) & 2) - 1)
    return field


@inlined
def _settle(path: Path, layout: Layout, scratch: Scratch, row: Any, lanes: Any, beta: float, noise: Any) -> None:
    """Decide some lanes of a row by the float64 rule."""
    (key, unit, tick), word = noise, np.uint32(to_word(get_row(path, scratch.spins, row) < 0) & ~lanes)
    while lanes:
        lane = lowest_bit(lanes)
        chance = heat_bath(beta * (2.0 * exact_field(path, layout, scratch.spins, row, lane)))
        up = happens(chance, scratch.notes[row % _RUN, _NOISE + lane], key, unit, lane, row, tick)
        word, lanes = np.uint32(word | np.int64(up) << np.int64(lane)), np.uint32(lanes & (lanes - np.uint32(1)))
    put_row(path, scratch.spins, row, convert(from_word(word), np.int16))


@inlined
def _note_fields(path: Path, scratch: Scratch, first: Any, last: Any, constants: Any) -> None:
    at = first % _RUN * _NOTES
    for row in range(first, last):
        field = narrow_field(path, scratch.spins, row)
        store(scratch.notes, at, field)
        store(scratch.notes, at + _CHANCE, view(weakness(field, constants, path.scales.kind[row]), np.int16))
        at += _NOTES


@inlined
def _note_chances_and_noise(scratch: Scratch, first: Any, last: Any) -> None:
    notes, stream, at = scratch.notes, resume(scratch.stream), first % _RUN * _NOTES
    for _ in range(first, last):
        store(notes, at + _CHANCE, view(chance_against(view(load(notes, at + _CHANCE, LANES), np.uint16)), np.int16))
        bits, stream = next_row(stream)
        store(notes, at + _NOISE, view(bits, np.int16))
        at += _NOTES
    park(scratch.stream, stream)


@inlined
def _screen_rows(path: Path, scratch: Scratch, first: Any, last: Any, constants: Any) -> tuple[Any, Any]:
    """Finish rows until one has lanes in doubt, and return it and them. Else return `last`."""
    (spins, notes, _), at = scratch, first % _RUN * _NOTES
    for row in range(first, last):
        field, against = load(notes, at, LANES), view(load(notes, at + _CHANCE, LANES), np.uint16)
        new, sure = screen(field, against, load(notes, at + _NOISE, LANES), constants, path.scales.kind[row])
        put_row(path, spins, row, new)
        doubts, at = np.uint32(~to_word(sure)), at + _NOTES
        if doubts:
            return row, doubts
    return last, np.uint32(0)


def update_rows(
    path: Path, layout: Layout, scratch: Scratch, runs: range, beta: float, constants: Any, noise: tuple[Any, Any, Any]
) -> None:
    keep_loops_rolled()
    # An update is one long chain of dependent steps. Cut into short passes, several rows are under way at once.
    for run in runs:
        first, last = np.uint64(path.runs[run]), np.uint64(path.runs[run + 1])
        origin = first - first % _RUN
        if first == origin or run == runs.start:
            stream = open_stream(noise[0], noise[1], origin, noise[2])
            for _ in range(origin, first):
                stream = next_row(stream)[1]
            park(scratch.stream, stream)
        _note_fields(path, scratch, first, last, constants)
        _note_chances_and_noise(scratch, first, last)
        while first < last:
            row, doubts = _screen_rows(path, scratch, first, last, constants)
            if doubts:
                _settle(path, layout, scratch, row, doubts, beta, noise)
            first = row + ONE
