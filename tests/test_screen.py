"""The 16-bit screen may pass on a decision, but must never get one wrong."""

import numpy as np
import pytest
import twin
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit
from scipy.special import expit

from gibbous.ising import Model, lattice, z1_grid
from gibbous.ising.kernels.paths.dense import Dense
from gibbous.ising.kernels.paths.interface import spread
from gibbous.ising.kernels.paths.lanes import Lanes
from gibbous.ising.kernels.paths.rows import narrow_field
from gibbous.ising.kernels.paths.sites import Sites
from gibbous.ising.kernels.screen import CONSTANTS, chance_against, fill_constants, screen, weakness
from gibbous.ising.kernels.vectors import load, store, to_word
from gibbous.ising.target import Target
from gibbous.runs.kernels.philox import philox

FIELDS = np.arange(-32767, 32769).clip(max=32767).astype(np.int16)


@njit
def screened(beta_unit, error, fields, noise):
    constants = np.empty(CONSTANTS, np.uint32)
    fill_constants(beta_unit, error, constants)
    spins, doubts = np.empty(len(fields), np.int16), np.empty(len(fields) // 32, np.uint32)
    for k in range(len(doubts)):
        field = load(fields, 32 * k, 32)
        new, sure = screen(field, chance_against(weakness(field, constants, 0)), load(noise, 32 * k, 32), constants, 0)
        doubts[k] = ~to_word(sure)
        store(spins, 32 * k, new)
    return spins != 0, doubts


@pytest.mark.parametrize("error", [0.0, 0.25, 1.42, 5.7, 256.0, 16384.0])
def test_the_screen_is_never_sure_of_a_wrong_spin(error):
    # The dangerous noise values are the last that could still go up and the first that could already go down.
    steep_edges = 7.6 / 65536 * np.array([0.999, 1.0, 1.001, 2.0, 2.001, 3.0, 4095.9, 4096.1])
    for beta_unit in [0.0, *np.geomspace(1e-9, 1e3, 120), *steep_edges, 0.0199 / max(error, 0.1), 1e300]:
        most = np.ceil(65536 * expit(-2 * beta_unit * (FIELDS - error))) - 1
        least = np.floor(65536 * expit(-2 * beta_unit * (FIELDS + error)))
        for noise, wrong in ((most, False), (least, True)):
            up, doubts = screened(beta_unit, error, FIELDS, (noise.clip(0, 65535) - 32768).astype(np.int16))
            sure = np.unpackbits(doubts.view(np.uint8), bitorder="little") == 0
            assert not (sure & (up == wrong) & (noise >= 0) & (noise <= 65535)).any(), beta_unit


def test_the_screen_is_nearly_always_sure():
    noise = np.random.default_rng(1).integers(-32768, 32768, len(FIELDS)).astype(np.int16)
    assert np.bitwise_count(screened(1e-4, 1.0, FIELDS, noise)[1]).sum() < 0.002 * len(FIELDS)


@njit
def fields_of_row(path, words, unit, spins, row, out):
    spread(path, words, unit, 0, spins)
    store(out, 0, narrow_field(path, spins, row))


@pytest.mark.parametrize("kind", [Lanes, Dense, Sites])
@given(st.sampled_from([2, 7, 40, 150, 700, 3000, 90_000]), st.integers(0, 14), st.integers(0, 2**32))
@settings(max_examples=40)
def test_the_narrow_field_is_within_its_stated_error(kind, n, decades, seed):
    rng = np.random.default_rng(seed)
    J, h = (rng.normal(size=size) * 10 ** rng.uniform(0, decades, size) for size in (n - 1, n))
    layout = Target(Model.from_edges(n, np.zeros(n - 1), np.arange(1, n), J, h)).layout
    path, out = kind.of(layout), np.empty(32, np.int16)
    assert layout.order[0] == 0  # so the hub is the first row
    unit, error = (values[path.scales.kind[0]] for values in path.scales[1:])
    up = rng.random((n, 32)) < 0.5
    up[1:, 0], up[1:, 1] = J > 0, J < 0  # the strongest fields
    up[1:, 2], up[1:, 3] = 2 * J / unit % 1 < 0.5, 2 * J / unit % 1 > 0.5  # the worst rounding
    words = np.append(np.packbits(up[layout.order], axis=1, bitorder="little").view(np.uint32), np.uint32(0))
    true = (h[0] + J @ (2.0 * up[1:] - 1)) / unit
    for chain in range(5 if kind is Sites else 1):
        fields_of_row(path, words[None, None], chain, path.blank_spins(n), np.uint64(0), out)
        assert np.abs(out[0] - true[chain] if kind is Sites else out - true).max() <= error + 1e-6


@pytest.mark.parametrize(("model", "colours"), [(lattice((6, 8)), 2), (z1_grid(12, 12), 2), (lattice((5, 5)), None)])
def test_no_two_neighbours_share_a_colour(model, colours):
    target = Target(model)
    colour = np.searchsorted(target.layout.colours, target.site_of, side="right")
    assert (colour[model.i] != colour[model.j]).all()
    assert colours in (None, colour.max())


def test_philox_gives_its_authors_known_answer():
    counter, key = (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344), (0xA4093822, 0x299F31D0)
    expected = (0x4DFCCABA, 0x190A87F0, 0xC47362BA, 0xB6B5242A)
    arguments = map(np.uint64, (key[1] << 32 | key[0], *counter[:2], counter[3] << 32 | counter[2]))
    first, second = njit(lambda key, stream, place, tick: philox(key, stream, place, tick))(*arguments)
    assert twin.philox(counter, key) == (first & twin.MASK, first >> 32, second & twin.MASK, second >> 32) == expected
